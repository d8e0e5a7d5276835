//! Real agents, while the console dies and comes back.

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::{tidegate, wait_for};

#[tokio::test]
async fn agents_keep_enforcing_without_the_console_and_then_catch_up() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("before")).await;
    let agent = Agent::join(&shop, "web-1").await;
    shop.kill();
    assert!(agent.refuses("before"));

    drop(agent);
    let agent = Agent::start(&shop, &shop.url, "web-1");
    assert!(agent.refuses("before"), "it starts from its cache");
    let newcomer = Agent::start(&shop, &shop.url, "web-2");
    assert!(!newcomer.refuses("before"), "with no rules, it admits everything");

    shop.restart().await;
    shop.submit(&stored, blocking("after")).await.ok();
    for (name, agent) in [("web-1", agent), ("web-2", newcomer)] {
        shop.in_sync(name).await;
        assert!(agent.refuses("after") && !agent.refuses("before"), "{name}");
    }
}

#[tokio::test]
async fn a_restored_backup_wins_over_what_agents_hold() {
    let mut shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let stored = shop.add(blocking("backed_up")).await;
    let backup = tidegate().current_dir(shop.dir()).args(["backup", "copy.db"]).output().unwrap();
    assert!(backup.status.success(), "{backup:?}");
    shop.submit(&stored, blocking("later")).await.ok();
    assert!(agent.refuses("later"));

    shop.kill();
    for side_file in ["tidegate.db-wal", "tidegate.db-shm"] {
        std::fs::remove_file(shop.dir().join(side_file)).unwrap();
    }
    std::fs::rename(shop.dir().join("copy.db"), shop.database()).unwrap();
    shop.restart().await;
    shop.in_sync("web-1").await;
    assert!(agent.refuses("backed_up") && !agent.refuses("later"));
}

#[tokio::test]
async fn a_machines_own_switch_outlives_a_submit_and_its_agents_restart() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("before")).await;
    let (one, two) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-1"]})).await.ok();
    assert!(!one.refuses("before"));
    drop(one);
    shop.offline("web-1").await;

    shop.submit(&stored, blocking("after")).await.ok();
    let one = Agent::join(&shop, "web-1").await;
    assert!(!one.refuses("after") && two.refuses("after"));
    assert_eq!(shop.in_sync("web-1").await["rules"][0]["enabled"], false);
    wait_for("the refusal to be counted", async || {
        (shop.get(&path(&stored, "/stats")).await.ok()["refused"] == 1).then_some(())
    })
    .await;
}
