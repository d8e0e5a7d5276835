//! An agent starts from a damaged cache, with the console out of reach.

use rand::RngExt;
use rand::rngs::StdRng;

use super::Drill;
use super::load::Load;
use super::site::{MACHINE, Site};
use super::wire::Fault;
use crate::support::shop::Shop;

type Damage = fn(String, &mut StdRng) -> Vec<u8>;

const DAMAGES: [(&str, Damage); 8] = [
    ("emptied", |_, _| Vec::new()),
    ("cut short", |text, random| text.as_bytes()[..random.random_range(1..text.len())].to_vec()),
    ("zeroed", |text, _| vec![0; text.len()]),
    ("noise", |text, random| text.bytes().map(|_| random.random()).collect()),
    ("nested without end", |_, _| format!("{{\"rules\":[{{\"rule\":{}", "[".repeat(99_999)).into()),
    ("from a later release", |text, _| text.replacen("\"version\":1", "\"version\":99", 1).into()),
    ("one bit flipped", |text, random| {
        let (at, mut bytes) = (random.random_range(0..text.len()), text.into_bytes());
        bytes[at] ^= 1 << random.random_range(0..8);
        bytes
    }),
    // Still a valid rule of the current revision, but one that refuses the load.
    ("reworded", |text, _| text.replace("/closed", "/open").into()),
];

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_request_fails_for_a_damaged_cache_and_the_console_mends_it() {
    let mut drill = Drill::new("cache");
    let (shop, dir) = (Shop::start().await, tempfile::tempdir().unwrap());
    let mut site = Site::start(shop, dir.path()).await;
    let load = Load::start(&site.sidecar.url, 400, |_| ("/open".to_owned(), &[200]));
    let (rounds, mut starts) = (drill.size(1, 25), 0);
    for _ in 0..rounds {
        site.wire.suffer(Fault::Cut);
        site.shop.offline(MACHINE).await;
        site.replace_sidecar(&load).await;
        assert_eq!(site.sidecar.status("/closed").await, 429, "a sound cache is enforced");
        let sound = std::fs::read_to_string(&site.cache).unwrap();
        for (name, damage) in DAMAGES {
            std::fs::write(&site.cache, damage(sound.clone(), &mut drill.random)).unwrap();
            site.replace_sidecar(&load).await;
            load.pass(10).await;
            starts += 1;
            assert_eq!(
                site.sidecar.log().matches("cannot use the cache").count(),
                starts,
                "{name}"
            );
        }
        site.wire.mend();
        site.catch_up().await;
        assert_eq!(site.sidecar.status("/closed").await, 429);
        site.edit().await;
        site.catch_up().await;
    }
    let (kinds, requests) = (DAMAGES.len(), load.finish().await);
    drill.report(format!(
        "{starts} starts from a cache damaged in {kinds} ways, each noticed; {requests} requests, \
         0 failed"
    ));
}
