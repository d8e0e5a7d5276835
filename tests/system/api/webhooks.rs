//! Webhooks, against real receivers.

use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use tidegate_shared::protocol::{BreakerReport, BreakerState, Counts, Stats, ToConsole};

use crate::support::agent::Agent;
use crate::support::receiver::{Received, Receiver};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::Visitor;
use crate::support::{TestApp, text, wait_for};

async fn add(app: &TestApp, hook: Value) -> Value {
    app.post("/webhooks", hook).await.ok()
}

async fn send_test(app: &TestApp, hook: &Value) {
    app.post(&format!("/webhooks/{}/test", text(&hook["id"])), json!({})).await.ok();
}

/// All that the webhook was told so far. Deliveries keep their order, so a test marks the end.
async fn told(app: &TestApp, hook: &Value, receiver: &Receiver) -> Vec<Received> {
    send_test(app, hook).await;
    let mut all = receiver.until_test().await;
    all.pop();
    all
}

fn field(all: &[Received], name: &str) -> Vec<String> {
    all.iter().map(|it| text(&it.json[name])).collect()
}

async fn listed(app: &TestApp, hook: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("a delivery's result", async || {
        let list = app.get("/webhooks").await.ok();
        list["webhooks"].as_array()?.iter().find(|it| it["id"] == hook["id"] && holds(it)).cloned()
    })
    .await
}

#[tokio::test]
async fn changes_arrive_signed_and_in_order_without_canary_content_or_other_apps() {
    let (mut shop, receiver) = (Shop::start().await, Receiver::answering(&[]).await);
    let hook = add(&shop, json!({"url": receiver.url, "apps": ["shop"]})).await;
    shop.restart().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let stored = shop.add(blocking("place")).await;
    shop.canary(&stored, blocking("neverSent"), json!(["web-1"])).await.ok();
    shop.add_app("bank").await;
    for app in ["bank", "shop"] {
        shop.put(&format!("/apps/{app}/switch"), json!({"state": "off"})).await.ok();
    }
    let all = told(&shop, &hook, &receiver).await;
    assert_eq!(field(&all, "action"), ["rule.create", "canary.start", "app.switch"]);
    assert_eq!(all[0].json["text"], "shop: admin-token added the rule “orders”.");
    assert_eq!(all[0].json["after"]["rule"], stored["rule"]);
    for Received { headers, body, .. } in all {
        let mut mac =
            Hmac::<sha2::Sha256>::new_from_slice(text(&hook["secret"]).as_bytes()).unwrap();
        mac.update(
            format!("{}.{body}", headers["x-tidegate-timestamp"].to_str().unwrap()).as_bytes(),
        );
        let signature = format!("sha256={}", hex::encode(mac.finalize().as_bytes()));
        assert_eq!(headers["x-tidegate-signature"], signature);
        assert!(!body.contains("neverSent"));
    }
}

#[tokio::test]
async fn refusals_and_open_breakers_are_told_once_for_all_machines_and_seconds() {
    let (shop, receiver) = (Shop::start().await, Receiver::answering(&[]).await);
    let stored = shop.add(blocking("place")).await;
    let (id, hook) = (text(&stored["id"]), add(&shop, json!({"url": receiver.url})).await);
    let mut agents = Vec::new();
    for (name, refused) in [("calm", 0), ("web-1", 5), ("web-2", 5)] {
        let mut agent = Scripted::join(&shop, hello(name, name)).await;
        for state in [BreakerState::Open, BreakerState::Closed, BreakerState::Open] {
            let rules = [(id.clone(), Counts { admitted: 1, refused, would_refuse: 1 })].into();
            agent.send(ToConsole::Stats(Box::new(Stats { rules, ..Stats::default() }))).await;
            let state = if refused > 0 { state } else { BreakerState::Closed };
            agent.state.breakers = vec![BreakerReport { id: id.clone(), limit: 0, state }];
            agent.report().await;
        }
        // Messages are read in order, so this shows that the console has heard them all.
        agent.state.snapshot = None;
        agent.report().await;
        shop.wait_for_machine("shop", name, |it| it["in_sync"] == false).await;
        agents.push(agent);
    }
    let all = told(&shop, &hook, &receiver).await;
    assert_eq!(field(&all, "event"), ["rule_refusing", "breaker_opened"]);
    assert_eq!(field(&all, "machine"), ["web-1", "web-1"]);
}

#[tokio::test]
async fn guards_that_fire_on_several_machines_are_told_once() {
    let (shop, receiver) = (Shop::start().await, Receiver::answering(&[]).await);
    let hook = add(&shop, json!({"url": receiver.url, "events": ["guard_fired"]})).await;
    let agents = [Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await];
    let stored = shop.add(blocking("place")).await;
    let canary = json!({"rule": blocking("neverSent"), "revision": stored["revision"],
        "machines": ["web-1", "web-2"], "guard": {"max_refused_percent": 50, "min_calls": 1}});
    let pushed = shop.put(&path(&stored, "/canary"), canary).await.ok();
    for (agent, name) in agents.iter().zip(["web-1", "web-2"]) {
        wait_for("the guard", async || (!agent.refuses("neverSent")).then_some(())).await;
        assert_eq!(shop.ending(&pushed, name).await, "guard");
    }
    let all = told(&shop, &hook, &receiver).await;
    assert_eq!(field(&all, "canary"), [text(&pushed["canary"])]);
    assert!(!all[0].body.contains("neverSent"));
}

#[tokio::test]
async fn failures_are_retried_a_few_times_and_redirects_are_not_followed() {
    let shop = Shop::start().await;
    let cases: [(&[u16], _, _); 3] = [
        (&[503], 2, "200 OK"),
        (&[500; 9], 4, "500 Internal Server Error"),
        (&[307], 1, "307 Temporary Redirect"),
    ];
    for (statuses, attempts, result) in cases {
        let receiver = Receiver::answering(statuses).await;
        let hook = add(&shop, json!({"url": receiver.url})).await;
        send_test(&shop, &hook).await;
        let is_over = |it: &Value| it["dropped"] == 1 || it["last_delivery"]["delivered"] == true;
        assert_eq!(listed(&shop, &hook, is_over).await["last_delivery"]["result"], result);
        let ids = field(&receiver.wait_for(1).await, "id");
        assert_eq!(ids, vec![ids[0].clone(); attempts]);
        Visitor::log_in(&shop).await.get("/webhooks").await.assert_says(result);
    }
}

#[tokio::test]
async fn retry_after_is_heeded_in_seconds_and_as_a_date_and_by_the_next_message_too() {
    let app = TestApp::start().await;
    let arrivals = async |statuses, retry_after: &str, count| {
        let receiver = Receiver::asking_to_wait(statuses, retry_after).await;
        let hook = add(&app, json!({"url": receiver.url})).await;
        send_test(&app, &hook).await;
        send_test(&app, &hook).await;
        receiver.wait_for(count).await
    };
    let date = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 6).unwrap();
    let header = date.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    let (seconds, dated, given_up, nonsense) = tokio::join!(
        arrivals(&[429], "3", 2),
        arrivals(&[503], &header, 2),
        arrivals(&[500, 500, 500, 429], "3", 5),
        arrivals(&[429], "NaN", 2),
    );
    assert!(seconds[1].at >= seconds[0].at + Duration::from_secs(3));
    assert!(dated[1].at >= SystemTime::UNIX_EPOCH + Duration::from_secs(date.as_second() as u64));
    assert!(given_up[4].at >= given_up[3].at + Duration::from_secs(3));
    assert_ne!(given_up[4].json["id"], given_up[3].json["id"]);
    assert_eq!(nonsense[1].json["id"], nonsense[0].json["id"]);

    let receiver = Receiver::asking_to_wait(&[429], "99999999999999999999").await;
    let hook = add(&app, json!({"url": receiver.url})).await;
    send_test(&app, &hook).await;
    let seen = listed(&app, &hook, |it| !it["last_delivery"].is_null()).await;
    assert!(text(&seen["last_delivery"]["result"]).ends_with("nothing is sent for 3600 s"));
}

#[tokio::test]
async fn each_chat_tool_gets_a_body_that_it_takes_and_a_name_that_stays_text() {
    let (shop, mut receivers) = (Shop::start().await, Vec::new());
    for path in [
        "/services/T0/B0/key",
        "/api/webhooks/123/key",
        "/v1/spaces/AAA/messages?key=a&token=b",
        "/workflows/1f/triggers/manual/paths/invoke?sig=a",
    ] {
        let receiver = Receiver::answering(&[]).await;
        add(&shop, json!({"url": receiver.url.replace("/hook", path)})).await;
        receivers.push(receiver);
    }
    let name = "<!channel> @here & [a](b) c@d";
    shop.add(named(name, blocking("place"))).await;
    let body = async |index: usize| receivers[index].wait_for(1).await.remove(0).json;
    let [slack, discord, google, teams] =
        [body(0).await, body(1).await, body(2).await, body(3).await];
    let said = |name: &str| format!("shop: admin-token added the rule “{name}”.");

    assert_eq!(slack["text"], said("&lt;!channel&gt; @\u{200b}here &amp; [a]\u{200b}(b) c@d"));
    assert_eq!(discord["content"], said(r"\<!channel\> @here & \[a\](b) c@d"));
    assert_eq!(discord["allowed_mentions"], json!({"parse": []}));
    assert_eq!(google, json!({"text": said("<\u{200b}!channel> @here & [a](b) c@d")}));
    let card = &teams["attachments"][0]["content"];
    assert_eq!((&teams["type"], &card["type"]), (&json!("message"), &json!("AdaptiveCard")));
    assert_eq!(card["body"][0]["inlines"][0], json!({"type": "TextRun", "text": said(name)}));
    for body in [slack, discord, teams] {
        assert_eq!((&body["event"], &body["subject"]), (&json!("rule_changed"), &json!(name)));
    }
}

#[tokio::test]
async fn a_receiver_that_hangs_delays_no_write_and_no_other_receiver() {
    let (shop, healthy) = (Shop::start().await, Receiver::answering(&[]).await);
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let dead = add(&shop, json!({"url": format!("http://{}", silent.local_addr().unwrap())})).await;
    add(&shop, json!({"url": healthy.url})).await;
    for state in ["off", "monitor", "on"] {
        shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
    }
    healthy.wait_for(3).await;
    // By now the dead one has not even given up its first message.
    assert_eq!(listed(&shop, &dead, |_| true).await["dropped"], 0);

    for _ in 0..300 {
        send_test(&shop, &dead).await;
    }
    let seen = listed(&shop, &dead, |it| !it["last_delivery"].is_null()).await;
    assert_eq!(seen["last_delivery"]["result"], "no answer in 5 s");
    assert!(seen["dropped"].as_u64().unwrap() >= 300 - 256, "its queue is bounded: {seen}");
}

#[tokio::test]
async fn an_https_receiver_needs_a_trusted_certificate() {
    let ((trusted, pem), (stranger, _)) = (Receiver::with_tls().await, Receiver::with_tls().await);
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, pem).unwrap();
    let app = TestApp::start_with(|command| {
        command.env("SSL_CERT_FILE", roots.path());
    })
    .await;
    for (receiver, result) in [(trusted, "200 OK"), (stranger, "certificate")] {
        let hook = add(&app, json!({"url": receiver.url})).await;
        send_test(&app, &hook).await;
        let seen = listed(&app, &hook, |it| !it["last_delivery"].is_null()).await;
        assert!(text(&seen["last_delivery"]["result"]).contains(result), "{seen}");
    }
}

#[tokio::test]
async fn a_bad_webhook_names_its_field_and_a_good_one_hides_its_path() {
    let (shop, receiver) = (Shop::start().await, Receiver::answering(&[]).await);
    let url = &receiver.url;
    for bad in ["", "/hook", &url.replace("http", "ftp"), &url.replace("//", "//ana:pw@")] {
        assert_eq!(
            shop.post("/webhooks", json!({"url": bad})).await.error(),
            (422, "invalid", "url")
        );
    }
    let admin = Visitor::log_in(&shop).await;
    let page = admin.post("/webhooks", &[("url", url), ("reach", "all")]).await;
    page.assert_says("must name at least one event");
    assert_eq!(page.fields().get("url"), Some(url.as_str()));

    let form = [("url", url.as_str()), ("reach", "all"), ("events", "guard_fired")];
    let page = admin.follow(admin.post("/webhooks", &form).await).await;
    page.assert_says("It is shown only this once");
    assert!(
        !page.html.contains(url) && !shop.get("/webhooks").await.ok().to_string().contains(url)
    );
}
