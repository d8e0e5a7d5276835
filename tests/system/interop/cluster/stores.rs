//! A Redis Cluster that fails over, and addresses that cannot be a store.

use std::process::Command;

use super::{Fleet, PASSWORD, Process, Redis, free_address, shared, wait_for};

/// The position of the primary that holds the only pool, and of its replica once that has it too.
async fn holders(nodes: &[Redis]) -> (usize, usize) {
    wait_for("a primary and its replica to hold the pool", async || {
        let (mut primary, mut replica) = (None, None);
        for (index, node) in nodes.iter().enumerate() {
            if node.run(&["keys", "*:budgets"]).await.contains("tidegate") {
                let is_primary = node.run(&["role"]).await.starts_with("master");
                *if is_primary { &mut primary } else { &mut replica } = Some(index);
            }
        }
        primary.zip(replica)
    })
    .await
}

async fn assert_follows_the_failover(signal: &str) {
    let nodes = Redis::cluster(1).await;
    let mut fleet = Fleet::patient(Some(&nodes[0].url())).await;
    let mut rule = shared("pay", 20, Some("query.user"));
    // It admits only what a keeper has granted.
    rule["limits"][0]["strict"] = true.into();
    fleet.shop.add(rule).await;
    assert_eq!(fleet.admitted("/pay?user=ann", 12).await, 12);
    let (primary, replica) = holders(&nodes).await;
    fleet.add("web-4", Some(&nodes[primary].url())).await;
    fleet.until_a_user_gets(20).await;

    nodes[primary].process.as_ref().unwrap().signal(signal);
    let is_promoted = async || nodes[replica].run(&["role"]).await.starts_with("master");
    wait_for("the failover", async || is_promoted().await.then_some(())).await;
    // A sidecar that starts now needs the address of a node that lives.
    let several = format!("{},{}", nodes[primary].url(), nodes[replica].url());
    fleet.add("web-5", Some(&several)).await;
    for proxy in std::mem::take(&mut fleet.proxies) {
        fleet.proxies = vec![proxy];
        fleet.until_a_user_gets(20).await;
    }
    assert_eq!(fleet.admitted("/pay?user=ann", 20).await, 8);
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn sidecars_follow_a_failover_from_a_node_that_dies() {
    assert_follows_the_failover("KILL").await;
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn sidecars_follow_a_failover_from_a_node_that_falls_silent() {
    assert_follows_the_failover("STOP").await;
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn a_sentinel_or_several_separate_servers_are_refused_with_the_reason() {
    let (dir, address) = (tempfile::tempdir().unwrap(), free_address());
    let config = dir.path().join("sentinel.conf");
    let port = address.rsplit(':').next().unwrap();
    std::fs::write(&config, format!("bind 127.0.0.1\nport {port}\n")).unwrap();
    let mut command = Command::new("redis-server");
    command.arg(config).arg("--sentinel").current_dir(&dir);
    let mut sentinel = Process::start(&mut command, &dir.path().join("log"));
    sentinel.logs("Sentinel ID is").await;
    let servers = [Redis::start().await, Redis::start().await];

    for (url, words) in [
        (format!("redis://{address}"), "is a Redis Sentinel"),
        (format!("redis://:{PASSWORD}@{address}/1"), "is a Redis Sentinel"),
        (format!("{}, {}", servers[0].url(), servers[1].url()), "is no Redis Cluster"),
    ] {
        let fleet = Fleet::start(Some(&url), &[]).await;
        fleet.shop.add(shared("pay", 30, None)).await;
        fleet.until_all(|rule| rule["notices"].to_string().contains(words)).await;
        let log = fleet.sidecars[0].0.output();
        assert!(log.contains(words) && !log.contains(PASSWORD), "{log}");
    }
}
