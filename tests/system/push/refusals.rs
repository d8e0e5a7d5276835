//! Agents whose token the console does not know.

use serde_json::json;
use tidegate_agent::Guard;

use crate::support::accounts::add_user;
use crate::support::agent::Agent;
use crate::support::shop::Shop;
use crate::support::visitor::{Page, Visitor};
use crate::support::{client, text, tidegate, wait_for};

const MACHINES: &str = "/apps/shop/machines";

async fn page_with(visitor: &Visitor, path: &str, words: &str) -> Page {
    wait_for(words, async || Some(visitor.get(path).await).filter(|it| it.html.contains(words)))
        .await
}

#[tokio::test]
async fn after_a_restore_an_agent_with_a_newer_token_is_named_with_the_cure() {
    let mut shop = Shop::start().await;
    let run = |shop: &Shop, verb| {
        let output = tidegate().args([verb, "copy.db"]).current_dir(shop.dir()).output().unwrap();
        assert!(output.status.success());
    };
    let add_token = async |shop: &Shop| {
        text(&shop.post("/apps/shop/agent-tokens", json!({})).await.ok()["token"])
    };
    let start = |shop: &Shop, app: &str, machine: &str, token: &str| {
        Guard::builder().console(&shop.url).app(app).machine(machine).token(token).start().unwrap()
    };
    drop(Agent::join(&shop, "web-ü").await);
    shop.offline("web-ü").await;
    let limited = add_user(&shop, "ana", "viewer", &json!(["shop"])).await;
    shop.terminate().await;
    run(&shop, "backup");
    shop.restart().await;
    let known = start(&shop, "shop", "web-ü", &add_token(&shop).await);
    let _of_new_app = start(&shop, "blog", "blog-1", &shop.add_app("blog").await);
    shop.in_sync("web-ü").await;
    shop.kill();
    run(&shop, "restore");
    shop.restart().await;

    let admin = Visitor::log_in(&shop).await;
    let page = page_with(&admin, MACHINES, "refusing 1 agent").await;
    page.assert_says("<bdi>web-ü</bdi></code> at 127.0.0.1");
    page.assert_says("adds an agent token below");
    assert_eq!(shop.offline("web-ü").await["refused"], true);
    page_with(&admin, "/", "refusing 2 agents").await.assert_says("blog</code>, which is no app");
    assert!(!page_with(&limited, "/", "refusing 1 agent").await.html.contains("blog"));

    drop(known);
    let _cured = start(&shop, "shop", "web-ü", &add_token(&shop).await);
    assert!(shop.in_sync("web-ü").await["refused"].is_null());
    assert!(!admin.get(MACHINES).await.html.contains("refusing"));
}

#[tokio::test]
async fn a_refused_name_is_only_text_and_adds_no_machine() {
    let shop = Shop::start().await;
    for name in ["%3Cb%3Ebold", "two%0Alines", &"long".repeat(1_000)] {
        let open = client().get(format!("{}/push/shop", shop.url)).bearer_auth("wrong");
        assert_eq!(open.header("x-tidegate-machine", name).send().await.unwrap().status(), 401);
    }
    let page = Visitor::log_in(&shop).await.get(MACHINES).await;
    page.assert_says("<b>bold");
    page.assert_says("An agent with no name at 127.0.0.1");
    assert!(!page.html.contains("<b>bold") && !page.html.contains("longlong"));
    assert_eq!(shop.get(MACHINES).await.ok()["machines"], json!([]));
}
