//! A viewer gets nothing against which a guessed secret could be tested.

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tidegate_shared::protocol::Stats;

use crate::api::traffic::busy;
use crate::push::statistics::{join_after, play};
use crate::support::accounts::{add_token, add_user, call};
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::{client, text, tidegate};

fn digest(secret: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(secret)))
}

fn overriding(secret: &str) -> Value {
    let mut rule = blocking("place");
    rule["limits"][0]["per"] = json!({"key": "args.0", "overrides": {digest(secret): 7}});
    rule
}

async fn get(shop: &Shop, token: &Value, path: &str) -> String {
    let request = client().request(Method::GET, format!("{}/api/v1{path}", shop.url));
    request.bearer_auth(text(&token["token"])).send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn no_page_or_route_gives_a_viewer_a_digest_and_operators_get_them_whole() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let first = shop.add(overriding("old")).await;
    let stored = shop.submit(&first, overriding("stored")).await.ok();
    shop.canary(&stored, overriding("tried"), json!(["web-1"])).await.ok();
    let id = text(&stored["id"]);
    let rule_keys = [(id.clone(), vec![busy(&digest("busy"), 5)])].into();
    let mut busy_agent = join_after(&shop, "web-2", 20).await;
    play(&mut busy_agent, 0..20, &Stats { rule_keys, ..Stats::default() }).await;

    let document = shop.get("/openapi.json").await.ok();
    let routes = document["paths"].as_object().unwrap().iter().filter(|it| it.1["get"].is_object());
    let fill = |route: &str| route.replace("{app}", "shop").replace("{id}", &id);
    let mut routes = Vec::from_iter(routes.map(|(route, _)| fill(route)));
    routes.push(fill("/apps/{app}/export?format=yaml"));
    let rollback = format!("/rules/{id}/rollback?to={}", text(&first["revision"]));
    let pages = ["", "/history", "/export", "/rules/{id}", "/rules/{id}/edit", &rollback];

    for (role, sees) in [("viewer", false), ("operator", true)] {
        let token = add_token(&shop, role, &Value::Null).await;
        let visitor = add_user(&shop, role, role, &Value::Null).await;
        let [mut by_api, mut by_page] = [String::new(), String::new()];
        for route in &routes {
            by_api += &get(&shop, &token, route).await;
        }
        for page in pages {
            by_page += &visitor.get(&fill(&format!("/apps/shop{page}"))).await.html;
        }
        for secret in ["old", "stored", "tried", "busy"] {
            let digest = digest(secret);
            let part = if sees { &digest } else { &digest[7..17] };
            assert_eq!(
                [by_api.contains(part), by_page.contains(part)],
                [sees; 2],
                "{role} {secret}"
            );
        }
        let search = format!("/apps/shop/audit?q={}", &digest("stored")[..12]);
        assert_eq!(get(&shop, &token, &search).await.contains("rule.update"), sees);
        let search = format!("/apps/shop/history?q={}", &digest("stored")[..12]);
        assert_eq!(visitor.get(&search).await.html.contains("<time"), sees);
        let search = format!("/apps/shop/rules/{id}?revisions_q={}", &digest("old")[..12]);
        let older = &format!("id=\"revision-{}\"", text(&first["revision"]));
        assert_eq!(visitor.get(&search).await.html.contains(older), sees);
        visitor.get(&format!("/apps/shop/rules/{id}?revisions_q=args.0")).await.assert_says(older);
        if !sees {
            let values =
                call(&shop, &token, &format!("GET {}", path(&stored, "/values")), json!({})).await;
            let label = text(&values.ok()["busiest"][0]["name"]);
            assert!(label.starts_with("hidden:") && by_page.contains(&label), "{label}");
        }
    }
}

#[tokio::test]
async fn a_viewer_s_diff_tests_no_guess_and_a_viewer_s_export_cannot_replace_an_override() {
    let shop = Shop::start().await;
    shop.add(overriding("stored")).await;
    let viewer = add_token(&shop, "viewer", &Value::Null).await;
    let exported = call(&shop, &viewer, "GET /apps/shop/export?format=json", json!({})).await.ok();
    let diff = async |rule: Value| {
        let file = json!({"version": 1, "rules": [{"enabled": true, "rule": rule}]});
        call(&shop, &viewer, "POST /apps/shop/diff", file).await
    };
    let (right, wrong) = (diff(overriding("stored")).await, diff(overriding("guess")).await);
    assert_eq!((right.status, &right.json), (403, &wrong.json));
    let plain = diff(blocking("place")).await.ok();
    assert_eq!(plain["token"], "hidden");
    assert!(plain.to_string().contains("sha256:hidden-1"), "{plain}");

    let refusal = shop.post("/apps/shop/apply?force=true", exported).await;
    assert!(refusal.status == 422 && refusal.json.to_string().contains("viewer"), "{refusal:?}");

    let mut show = tidegate();
    show.args(["rules", "show", "orders", "--app", "shop", "--console", &shop.url]);
    let shown = show.env("TIDEGATE_TOKEN", text(&viewer["token"])).output().unwrap();
    assert!(String::from_utf8_lossy(&shown.stdout).contains("(1 override)"), "{shown:?}");
}

#[tokio::test]
async fn a_viewer_previews_a_rule_with_hidden_overrides_and_nobody_can_save_them() {
    let shop = Shop::start().await;
    let url = path(&shop.add(overriding("stored")).await, "/edit");
    let viewer = add_user(&shop, "vic", "viewer", &Value::Null).await;
    let (fields, field) = (viewer.get(&url).await.fields(), "limits[0].per.overrides");
    assert!(fields.get(field).unwrap().contains("sha256:hidden-1"));

    let checked = viewer.press(&url, &fields, "check").await;
    assert_eq!((checked.status, checked.fields().get(field)), (200, fields.get(field)));
    viewer.press("/apps/shop/preview", &fields, "").await.assert_says("No data for this target");
    assert_eq!(viewer.press(&url, &fields, "submit").await.status, 403);
    let operator = add_user(&shop, "olga", "operator", &Value::Null).await;
    operator.press(&url, &fields, "submit").await.assert_says("what a viewer sees");
}
