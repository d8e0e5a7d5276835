//! As many overrides as a limit may have, each written as a digest.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::Visitor;

/// Each limit admits nobody but 1,000 users.
fn with_overrides(limits: usize) -> Value {
    let digest = |user| hex::encode(Sha256::digest(format!("user-{user}")));
    let overrides: Map<_, _> =
        (0..1_000).map(|user| (format!("sha256:{}", digest(user)), json!(1_000_000))).collect();
    let limit =
        json!({"kind": "rate", "threshold": 0, "per": {"key": "caller", "overrides": overrides}});
    let mut rule = blocking("place");
    rule["limits"] = vec![limit; limits].into();
    rule
}

#[tokio::test]
async fn a_thousand_hashed_overrides_fit_the_api_the_form_a_file_a_canary_and_the_cache() {
    let mut shop = Shop::start().await;
    let (agent, rule) = (Agent::join(&shop, "web-1").await, with_overrides(6));
    let stored = shop.add(rule.clone()).await;
    assert_eq!(stored["delivery"], json!({"web-1": "applied"}));
    assert!(agent.admits("user-999").await && !agent.admits("user-1000").await);

    let (visitor, edit) = (Visitor::log_in(&shop).await, path(&stored, "/edit"));
    let fields = visitor.get(&edit).await.fields();
    visitor.follow(visitor.press(&edit, &fields, "submit").await).await.assert_says("Submitted");
    let stored = shop.get(&path(&stored, "")).await.ok();
    assert_eq!(stored["rule"], rule);
    let pushed = shop.canary(&stored, with_overrides(1), json!(["web-1"])).await.ok();
    assert_eq!(pushed["delivery"], json!({"web-1": "applied"}));

    let file = shop.get("/apps/shop/export").await.ok();
    shop.add_app("copy").await;
    shop.post("/apps/copy/apply", file.clone()).await.ok();
    shop.restart().await;
    assert_eq!(shop.get("/apps/copy/export").await.ok(), file);

    let refused = shop.submit(&stored, with_overrides(7)).await;
    assert!(refused.json.to_string().contains("of overrides, and the most is 512"), "{refused:?}");

    shop.kill();
    drop(agent);
    let agent = Agent::start(&shop, &shop.url, "web-1");
    assert!(agent.admits("user-0").await && !agent.admits("stranger").await);
}
