//! Machines that a deploy has left behind.

use super::run;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking};

#[tokio::test]
async fn replaced_pods_are_one_line_of_each_answer() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    let _agent = Agent::join(&shop, "web-1").await;
    for name in ["old-1", "old-2", "old-3", "old-4"] {
        drop(Agent::join(&shop, name).await);
        shop.offline(name).await;
    }
    for line in ["machines", "switch off"] {
        let out = run(&shop, line).await.ok();
        assert!(out.contains("web-1") && out.contains("(4 machines)  offline"), "{out}");
        assert!(!out.contains("old-"), "{out}");
    }
    assert!(run(&shop, "machines --all").await.ok().contains("old-4"));
    assert_eq!(run(&shop, "switch on --json").await.json()["delivery"]["old-4"], "offline");
}
