//! Looking one customer up and resetting them, with no script.

use serde_json::{Value, json};

use crate::api::resets::{daily, drain};
use crate::support::accounts::add_user;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::visitor::Visitor;
use crate::support::{client, text, wait_for};

const VALUE: &str = "ann <b>\"&";
const FORM: &str = "id=\"customer-form\"";

async fn support(shop: &Shop) -> Visitor {
    add_user(shop, "sam", "support", &Value::Null).await
}

#[tokio::test]
async fn support_looks_a_value_up_and_resets_it_once_however_often_the_form_is_sent() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    drop(Agent::join(&shop, "web-2").await);
    shop.offline("web-2").await;
    let mut rule = daily(2, "machine");
    rule["limits"][0]["ban_ms"] = (3 * 86_400_000).into();
    let (stored, sam) = (shop.add(rule).await, support(&shop).await);
    assert_eq!(drain(&agent, VALUE).await, 2);

    let found = sam.post(&path(&stored, "/keys/lookup"), &[("value", VALUE)]).await;
    for words in ["2 <small>of 2", ">banned<", "in 3 days", "web-2 has been shut down."] {
        found.assert_says(words);
    }
    let reset = path(&stored, "/keys/reset");
    let asked = sam.post(&reset, &[("value", found.fields().get("value").unwrap())]).await;
    asked.assert_says("gets a whole budget again");
    assert!(!agent.admits(VALUE).await && !asked.html.contains(VALUE));

    let done = sam.press(&reset, &asked.fields(), "").await;
    for words in ["web-1</b> <span class=\"badge good\">applied", ">offline<", "0 <small>of 2"] {
        done.assert_says(words);
    }
    assert!(!done.html.contains("mistyped"));
    assert_eq!(drain(&agent, VALUE).await, 2);

    let again = sam.press(&reset, &asked.fields(), "").await;
    assert_eq!((again.status, agent.admits(VALUE).await), (409, false));
    again.assert_says("Nothing was done: someone reset this customer");
    sam.follow(sam.get(&reset).await).await.assert_says(FORM);
    assert_eq!(shop.files_holding("ann <b>"), [""; 0]);
}

#[tokio::test]
async fn a_lookup_says_when_a_value_may_be_mistyped_or_its_rule_refuses_nobody() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let (stored, sam) = (shop.add(daily(2, "cluster")).await, support(&shop).await);
    assert_eq!(drain(&agent, "ann").await, 2);
    let notices = async |value| {
        let page = sam.post(&path(&stored, "/keys/lookup"), &[("value", value)]).await;
        ["mistyped", "refuses nobody"].map(|words| page.html.contains(words))
    };
    assert_eq!([notices("ann").await, notices("anne").await], [[false, false], [true, false]]);
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    assert!(notices("ann").await[1]);
}

#[tokio::test]
async fn the_panel_is_for_support_and_for_rules_that_count_each_value() {
    let shop = Shop::start().await;
    let mut rule = daily(2, "machine");
    rule["limits"][0]["per"]["key"] = json!(["caller", "args.0"]);
    let (keyed, plain) = (shop.add(rule).await, shop.add(named("b", blocking("b"))).await);
    let (sam, viewer) = (support(&shop).await, add_user(&shop, "vi", "viewer", &Value::Null).await);
    for (user, stored, has) in
        [(&sam, &keyed, true), (&sam, &plain, false), (&viewer, &keyed, false)]
    {
        assert_eq!(user.get(&path(stored, "")).await.html.contains(FORM), has);
    }
    sam.get(&path(&plain, "/keys/lookup")).await.assert_says("counts no customer apart");

    let misfit = sam.post(&path(&keyed, "/keys/lookup"), &[("value", "ann")]).await;
    misfit.assert_says("The value needs a value for each key");
    assert_eq!((misfit.status, misfit.html.contains("id=\"reset\"")), (422, false));
}

#[tokio::test]
async fn a_reference_reaches_a_cluster_budget_each_time_and_asks_for_the_value_otherwise() {
    let shop = Shop::start().await;
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), "web-1").await;
    command.args(["--cluster-timeout-ms", "5000"]);
    let sidecar = Sidecar::start(&mut command, &shop.dir().join("web-1.log")).await;
    shop.in_sync("web-1").await;
    let add = async |scope: &str| {
        let mut rule = named(scope, daily(1, scope));
        (rule["type"], rule["targets"]) = ("web".into(), json!([{"path": format!("/{scope}")}]));
        rule["limits"][0]["per"]["key"] = "query.key".into();
        shop.add(rule).await
    };
    let (shared, own, sam) = (add("cluster").await, add("machine").await, support(&shop).await);
    // Spends the budget, and finds the refusal that follows.
    let refused = async |uri: &str| {
        assert_eq!(sidecar.status(uri).await, 200);
        let answer = client().get(format!("{}{uri}", sidecar.url)).send().await.unwrap();
        let reference = answer.headers()["x-tidegate-ref"].to_str().unwrap().to_owned();
        let page = wait_for("the refusal's record", async || {
            let page = sam.post("/apps/shop/refusals", &[("ref", &reference)]).await;
            Some(page).filter(|page| page.html.contains("id=\"customer\""))
        });
        (page.await, json!({"ref": reference}))
    };

    let (page, of_machine) = refused("/machine?key=ann").await;
    page.assert_says(FORM);
    for stored in [&own, &shared] {
        let answer = shop.post(&path(stored, "/keys/reset"), of_machine.clone()).await;
        assert_eq!(answer.error(), (422, "invalid", "ref"));
    }
    refused("/cluster?key=bob").await;
    let mut tags = Vec::new();
    for _ in 0..2 {
        let (page, body) = refused("/cluster?key=ann").await;
        page.assert_says("1 <small>of 1");
        assert!(!page.html.contains(FORM));
        tags.push(text(&shop.post(&path(&shared, "/keys/reset"), body.clone()).await.ok()["tag"]));
        let said = shop.post("/apps/shop/refusals/search", body).await.ok().to_string();
        assert!(said.contains("We reset your usage") && !said.contains("can try again"), "{said}");
    }
    assert_eq!(sidecar.status("/cluster?key=ann").await, 200);
    assert_eq!(sidecar.status("/cluster?key=bob").await, 429);
    let by_value = shop.post(&path(&shared, "/keys/reset"), json!({"value": "ann"})).await.ok();
    assert_eq!(tags, [text(&by_value["tag"]), text(&by_value["tag"])]);
}
