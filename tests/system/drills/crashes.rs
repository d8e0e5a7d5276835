//! `kill -9` of the console, while several clients write.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use rand::RngExt;
use serde_json::{Value, json};
use sqlx::Connection;

use super::site::Site;
use super::{Drill, assert_intact, inspect};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{TOKEN, client, signal, wait_for};

/// The rules of one file, which are stored together or not at all.
const FILED: [&str; 3] = ["filed-a", "filed-b", "filed-c"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Submit,
    Switch,
    Behavior,
    File,
}

/// Makes numbered writes to something of its own, one at a time.
struct Writer {
    kind: Kind,
    /// The rule that it writes to, if that is a single one.
    stored: Value,
    /// The number of the last write that is known to be stored.
    confirmed: u64,
}

fn numbered(name: &str, number: u64) -> Value {
    let mut rule = named(name, blocking("place"));
    rule["description"] = number.to_string().into();
    rule
}

impl Writer {
    async fn new(shop: &Shop, kind: Kind) -> Self {
        let mut writer = Self { kind, stored: Value::Null, confirmed: 0 };
        match kind {
            Kind::Submit | Kind::Switch => {
                writer.stored = shop.add(numbered(writer.subjects()[0], 1)).await;
                writer.confirmed = 1;
            }
            Kind::Behavior | Kind::File => writer.write(&client(), &shop.url).await.unwrap(),
        }
        writer
    }

    fn subjects(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Submit => &["submitted"],
            Kind::Switch => &["switched"],
            Kind::Behavior => &["behavior"],
            Kind::File => &FILED,
        }
    }

    /// An error means that no answer came, so the write may or may not be stored.
    async fn write(&mut self, client: &reqwest::Client, console: &str) -> reqwest::Result<()> {
        let (number, url) = (self.confirmed + 1, |path: &str| format!("{console}/api/v1{path}"));
        let request = match self.kind {
            Kind::Submit => client.put(url(&path(&self.stored, ""))).json(
                &json!({"rule": numbered("submitted", number), "revision": self.stored["revision"]}),
            ),
            Kind::Switch => {
                let verb = if number % 2 == 1 { "/enable" } else { "/disable" };
                client.post(url(&path(&self.stored, verb))).json(&json!({}))
            }
            Kind::Behavior => (client.put(url("/apps/shop/behaviors/behavior")))
                .json(&json!({"action": {"kind": "text", "body": number.to_string()}})),
            Kind::File => {
                let rules = FILED.map(|name| json!({"rule": numbered(name, number)}));
                client.post(url("/apps/shop/apply")).json(&json!({"version": 1, "rules": rules}))
            }
        };
        let answer = request.bearer_auth(TOKEN).send().await?;
        assert_eq!(answer.status(), 200, "{:?}: {:?}", self.kind, answer.text().await);
        self.confirmed = number;
        self.stored = answer.json().await?;
        Ok(())
    }

    /// Checks what a restarted console holds. Says whether the unanswered write was stored too.
    async fn verify(&mut self, shop: &Shop) -> bool {
        let (kind, mut db) = (self.kind, inspect(&shop.database()).await);
        let mut count = async |sql: &'static str, subject: &str| -> u64 {
            sqlx::query_scalar(sql).bind(subject).fetch_one(&mut db).await.unwrap()
        };
        let events = "SELECT count(*) FROM audit WHERE subject = $1";
        let revisions = "SELECT count(*) FROM revisions WHERE content ->> 'name' = $1";
        let (number, confirmed) = (count(events, self.subjects()[0]).await, self.confirmed);
        assert!((confirmed..=confirmed + 1).contains(&number), "{kind:?}: {number} of {confirmed}");

        let rules = shop.get("/apps/shop/rules").await.ok();
        for subject in self.subjects() {
            assert_eq!(count(events, subject).await, number, "the events of {subject}");
            let stored =
                rules["rules"].as_array().unwrap().iter().find(|it| it["name"] == *subject);
            self.stored = stored.cloned().unwrap_or_default();
            match kind {
                Kind::Switch => assert_eq!(self.stored["enabled"], number % 2 == 1),
                Kind::Behavior => {
                    let saved = shop.get("/apps/shop/behaviors/behavior").await.ok();
                    assert_eq!(saved["action"]["body"], number.to_string());
                }
                Kind::Submit | Kind::File => {
                    assert_eq!(self.stored["rule"], numbered(subject, number));
                    assert_eq!(count(revisions, subject).await, number, "revisions of {subject}");
                }
            }
        }
        db.close().await.unwrap();
        self.confirmed = number;
        number > confirmed
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_killed_console_loses_no_confirmed_write() {
    let mut drill = Drill::new("crashes");
    let (shop, dir) = (Shop::start().await, tempfile::tempdir().unwrap());
    let mut site = Site::start(shop, dir.path()).await;
    let (load, mut writers) = (site.load(), Vec::new());
    for kind in [Kind::Submit, Kind::Switch, Kind::Behavior, Kind::File] {
        writers.push(Writer::new(&site.shop, kind).await);
    }
    let (kills, confirmed, mut unanswered) = (drill.size(5, 200), AtomicU64::new(0), 0);
    for _ in 0..kills {
        let (client, shop) = (client(), &site.shop);
        let enough = confirmed.load(Relaxed) + drill.random.random_range(1..20);
        let moment = Duration::from_micros(drill.random.random_range(0..50_000));
        let writing = join_all(writers.iter_mut().map(async |writer| {
            while writer.write(&client, &shop.url).await.is_ok() {
                confirmed.fetch_add(1, Relaxed);
            }
        }));
        let killing = async {
            wait_for("writes", async || (confirmed.load(Relaxed) >= enough).then_some(())).await;
            // On another thread, so that the writers do not pause for it.
            let pid = shop.pid();
            let kill = move || {
                std::thread::sleep(moment);
                signal(pid, "KILL");
            };
            tokio::task::spawn_blocking(kill).await.unwrap();
        };
        tokio::join!(writing, killing);

        site.shop.restart().await;
        assert_intact(&site.shop.database()).await;
        for writer in &mut writers {
            unanswered += u32::from(writer.verify(&site.shop).await);
        }
    }
    site.edit().await;
    site.catch_up().await;
    let (confirmed, requests) = (confirmed.into_inner(), load.finish().await);
    drill.report(format!(
        "{kills} kills among 4 writers; {confirmed} confirmed writes, 0 lost; {unanswered} more \
         stored whole but unanswered; {kills} integrity checks passed; {requests} requests, 0 failed"
    ));
}
