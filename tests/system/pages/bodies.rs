//! What the form and a rule's page say of bodies that cannot be read.

use serde_json::json;

use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::visitor::Visitor;
use crate::support::{client, wait_for};

const NEW: &str = "/apps/shop/rules/new";

#[tokio::test]
async fn the_form_says_what_becomes_of_an_unreadable_body_once_a_key_reads_one() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    for (field, key, consequence) in [
        ("limits[0].per.key", "ip, json.email", "share the strictest budget"),
        ("limits[0].cost", "form.count", "so it is refused"),
        ("targets[0].conditions[0].key", "form.plan", "condition on the body"),
    ] {
        let blank = visitor.get(NEW).await.fields();
        let other = visitor.press(NEW, &blank.with(field, "query.a"), "refresh").await;
        assert!(!other.html.contains("unreadable"), "{field}");
        let typed = other.fields().with(field, key);
        visitor.press(NEW, &typed, "refresh").await.assert_says(consequence);
    }
}

#[tokio::test]
async fn the_rules_page_counts_unreadable_bodies_whether_admitted_or_refused() {
    let shop = Shop::start().await;
    let limit =
        json!({"kind": "rate", "threshold": 2, "period_ms": 3_600_000, "per": {"key": "json.a"}});
    let rule = json!({"name": "r", "type": "web", "targets": [{"path": "/**"}], "limits": [limit]});
    let (stored, visitor) = (shop.add(rule).await, Visitor::log_in(&shop).await);
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), "web").await;
    let sidecar = Sidecar::start(&mut command, &shop.dir().join("web.log")).await;
    shop.in_sync("web").await;
    assert!(!visitor.get(&path(&stored, "")).await.html.contains("unreadable"));
    for (body, status) in [("{\"a\": 1}", 200), ("{", 200), ("{", 200), ("{", 415)] {
        assert_eq!(client().post(&sidecar.url).body(body).send().await.unwrap().status(), status);
    }
    wait_for("the count", async || {
        let page = visitor.get(&path(&stored, "")).await;
        page.html.contains("3 calls had an unreadable body").then_some(())
    })
    .await;
}
