//! Forms lose nothing that was typed, and carry nothing unseen.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::accounts::add_user;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking};
use crate::support::visitor::{Fields, Page, Visitor};

const NEW_RULE: &str = "/apps/shop/rules/new";

async fn daily_rate(visitor: &Visitor) -> Fields {
    let fields = visitor.get(NEW_RULE).await.fields();
    let fields = fields.with("name", "daily").with("targets[0].path", "/kq7zxwlp");
    fields.with("limits[0].threshold", "5000").with("limits[0].period_ms", "1 day")
}

async fn rules(shop: &Shop) -> Value {
    shop.get("/apps/shop/rules").await.ok()["rules"].take()
}

#[tokio::test]
async fn a_draft_is_shown_only_to_its_writer_saves_nothing_and_reaches_no_disk() {
    let shop = Shop::start().await;
    let (visitor, draft) = (Visitor::log_in(&shop).await, format!("{NEW_RULE}?draft=a"));
    visitor.press(&draft, &daily_rate(&visitor).await, "add limits").await;
    let fields = visitor.get(&draft).await.fields();
    assert_eq!(fields.get("targets[0].path"), Some("/kq7zxwlp"));
    assert_eq!(fields.get("limits[1].kind"), Some("rate"));
    assert_eq!(shop.files_holding("kq7zxwlp"), [""; 0]);

    let other = add_user(&shop, "bob", "admin", &Value::Null).await.get(&draft).await;
    other.assert_says("no longer holds what was typed");
    assert!(!other.html.contains("kq7zxwlp"));

    let saved = visitor.press(&draft, &daily_rate(&visitor).await, "submit").await;
    shop.delete(&saved.location).await.ok();
    visitor.get(&draft).await.assert_says("Allow 5,000 requests to /kq7zxwlp");
    assert_eq!(rules(&shop).await, json!([]));
}

#[tokio::test]
async fn a_form_sent_after_its_session_ended_is_there_after_the_login_and_is_not_acted_on() {
    let shop = Shop::start().await;
    let before = Visitor::log_in(&shop).await;
    let rule = daily_rate(&before).await;
    let behavior = before.get("/apps/shop/behaviors/edit").await.fields().with("name", "kq7zxwlp");
    let call = before.get("/apps/shop/explain").await.fields().with("type", "web");
    let call = call.with("uri", "/kq7zxwlp");
    before.post("/logout", &[]).await;
    let after = Visitor::log_in(&shop).await;
    for (path, fields, button) in [
        (NEW_RULE, rule, "submit-and-enable"),
        ("/apps/shop/behaviors/edit", behavior, "save"),
        ("/apps/shop/explain", call, ""),
    ] {
        let form = Vec::from_iter(fields.with("do", button).iter().cloned());
        let sent = before.request(Method::POST, path).form(&form).send().await.unwrap();
        let header = |name: &str| sent.headers()[name].to_str().unwrap();
        let query = header("location").strip_prefix("/login?").unwrap();
        let (_, next) = form_urlencoded::parse(query.as_bytes()).next().unwrap();
        // Anyone can send such a form, and then a link to it.
        let elsewhere = after.get(&next).await;
        elsewhere.assert_says("no longer holds what was typed");
        assert!(!elsewhere.html.contains("kq7zxwlp"), "{path}");

        let cookie = header("set-cookie").split(';').next().unwrap();
        let page = Page::from(after.request(Method::GET, &next).header("cookie", cookie)).await;
        assert!(page.fields().iter().any(|(_, text)| text.ends_with("kq7zxwlp")), "{path}");
    }
    assert_eq!(shop.files_holding("kq7zxwlp"), [""; 0]);
}

#[tokio::test]
async fn another_kind_of_limit_takes_over_only_fields_of_the_same_label_and_gives_the_rest_back() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let mut fields = daily_rate(&visitor).await.with("limits[0].per.key", "ip");
    for (kind, expected) in [
        ("concurrency", [Some(""), Some(""), Some("ip")]),
        ("breaker", [None, Some(""), None]),
        ("rate", [Some("5000"), Some("1 day"), Some("ip")]),
    ] {
        let chosen = fields.with("limits[0].kind", kind);
        fields = visitor.press(NEW_RULE, &chosen, "refresh").await.fields();
        let texts = ["threshold", "period_ms", "per.key"];
        assert_eq!(texts.map(|it| fields.get(&format!("limits[0].{it}"))), expected, "{kind}");
    }
}

#[tokio::test]
async fn a_kind_of_limit_whose_fields_were_never_shown_is_not_stored() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let fields = daily_rate(&visitor).await.with("limits[0].kind", "hint");
    let page = visitor.press(NEW_RULE, &fields, "submit").await;
    page.assert_says("“Limit on” has changed");
    assert_eq!(rules(&shop).await, json!([]));
    assert_eq!(visitor.press(NEW_RULE, &page.fields(), "submit").await.status, 303);
}

#[tokio::test]
async fn no_choice_turns_the_login_starter_into_a_ban_on_good_calls() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let on_a_method = |fields: Fields| {
        let fields = fields.with("type", "method").with("targets[0].interface", "Auth");
        fields.with("targets[0].method", "login")
    };
    let blank = on_a_method(visitor.get(NEW_RULE).await.fields());
    for slug in ["protect-login", "limit-each-api-key"] {
        let page = visitor.press(NEW_RULE, &blank, &format!("start {slug}")).await;
        page.assert_says("is for web requests");
        assert_eq!(page.fields().get("limits[0].threshold"), Some(""));
    }

    let login = visitor.get(&format!("{NEW_RULE}?template=protect-login")).await.fields();
    for (fields, fault) in [
        (on_a_method(login.clone()).with("limits[0].per.key", "caller"), "is for web rules"),
        (login.with("limits[0].algorithm", "queue"), "cannot work with a queue"),
    ] {
        let fields = visitor.press(NEW_RULE, &fields, "refresh").await.fields();
        let page = visitor.press(NEW_RULE, &fields, "submit").await;
        page.assert_says(&format!("“Count only these statuses” {fault}"));
    }
    assert_eq!(rules(&shop).await, json!([]));
}

#[tokio::test]
async fn a_fault_stays_through_redraws_until_it_is_mended() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    let (_agent, visitor) = (Agent::join(&shop, "web-1").await, Visitor::log_in(&shop).await);
    let good = daily_rate(&visitor).await.with("machine", "web-1");
    for (field, bad, mended, fault) in [
        ("ttl_ms", "10", "10 min", "“Time limit”"),
        ("guard.min_calls", "50", "", "is required for a guard"),
        ("machine", "", "web-1", "Tick at least one machine"),
        ("name", "orders", "daily", "orders"),
    ] {
        let pushed = visitor.press(NEW_RULE, &good.clone().with(field, bad), "canary").await;
        let redrawn = visitor.press(NEW_RULE, &pushed.fields(), "refresh").await;
        assert_eq!(redrawn.status, 422, "{field}");
        redrawn.assert_says(fault);
        let fields = redrawn.fields().with(field, mended);
        assert_eq!(visitor.press(NEW_RULE, &fields, "refresh").await.status, 200, "{field}");
    }

    shop.put("/apps/shop/behaviors/busy", json!({"action": {"kind": "json"}})).await.ok();
    let new = "/apps/shop/behaviors/edit";
    let taken = visitor.get(new).await.fields().with("name", "busy");
    let saved = visitor.press(new, &taken, "save").await;
    assert_eq!(visitor.press(new, &saved.fields(), "refresh").await.status, 422);
}
