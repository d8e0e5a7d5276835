//! The push channel is cut, torn, delayed and stalled, while a rule changes.

use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::Drill;
use super::site::{MACHINE, Site};
use super::wire::Fault;
use crate::support::shop::{Shop, path};
use crate::support::wait_for;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_request_fails_while_the_push_channel_does() {
    let mut drill = Drill::new("channel");
    let (shop, dir) = (Shop::start().await, tempfile::tempdir().unwrap());
    let mut site = Site::start(shop, dir.path()).await;
    let (load, rounds, mut timeouts) = (site.load(), drill.size(1, 10), 0);
    for round in 0..rounds {
        let delay = Duration::from_millis(drill.random.random_range(100..drill.size(300, 2_000)));
        let stalled = |to_agent, to_console| Fault::Stalled { to_agent, to_console };
        let mut faults = vec![Fault::Cut, Fault::Torn, Fault::Delayed(delay)];
        faults.extend([stalled(true, false), stalled(false, true), stalled(true, true)]);
        faults.shuffle(&mut drill.random);
        for fault in faults {
            // Long enough for the console to give the connection up.
            let is_lasting = round % 2 == 1 && matches!(fault, Fault::Stalled { .. });
            let requests = drill.random.random_range(10..drill.size(40, 400));
            site.wire.suffer(fault);
            let outage = async {
                wait_for("the edit to be stored", async || {
                    let stored = site.shop.get(&path(&site.stored, "")).await.ok();
                    (stored["revision"] != site.stored["revision"]).then_some(())
                })
                .await;
                site.wire.bitten().await;
                if is_lasting {
                    site.shop.offline(MACHINE).await;
                }
                load.pass(requests).await;
                site.wire.mend();
            };
            let (answer, ()) = tokio::join!(site.submit_next(), outage);
            site.note(answer);
            site.catch_up().await;
            timeouts += u32::from(is_lasting);
        }
        site.shop.signal("STOP");
        load.pass(drill.size(20, 400)).await;
        site.shop.signal("CONT");
        site.edit().await;
        site.catch_up().await;
    }
    let (faults, requests) = (site.version, load.finish().await);
    drill.report(format!(
        "{faults} cuts, tears, delays, stalls and freezes ({timeouts} until the connection timed \
         out), each with an edit that arrived; {requests} requests, 0 failed"
    ));
}
