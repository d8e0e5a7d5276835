//! The console's side of the push protocol, against agents that misbehave on cue.

use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use tidegate_shared::protocol::{
    BreakerReport, BreakerState, Counts, EndReason, EndedCanary, Hello, Notice, Rejection, Stats,
    ToAgent, ToConsole,
};
use tokio::io::AsyncWriteExt;

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{TOKEN, text, wait_for};

#[tokio::test]
async fn only_the_apps_own_token_opens_its_channel() {
    let shop = Shop::start().await;
    let blog_token = shop.add_app("blog").await;
    for (app, token) in
        [("shop", "wrong"), ("shop", TOKEN), ("shop", &blog_token), ("none", &shop.agent_token)]
    {
        assert_eq!(Scripted::open(&shop, app, token).await.err(), Some(401), "{app} {token}");
    }
}

#[tokio::test]
async fn deleting_a_token_or_an_app_disconnects_its_agents() {
    let mut shop = Shop::start().await;
    let old = Scripted::join(&shop, hello("old", "1")).await;
    let added = shop.post("/apps/shop/agent-tokens", json!({})).await.ok();
    let old_token = std::mem::replace(&mut shop.agent_token, text(&added["token"]));
    let new = Scripted::join(&shop, hello("new", "2")).await;

    let first = &shop.get("/apps/shop/agent-tokens").await.ok()["tokens"][0];
    assert_eq!(first["agents"], 1);
    shop.delete(&format!("/apps/shop/agent-tokens/{}", text(&first["id"]))).await.ok();
    assert_eq!(old.closed().await, "the console closed the connection");
    assert_eq!(Scripted::open(&shop, "shop", &old_token).await.err(), Some(401));
    assert_eq!(shop.get("/apps/shop").await.ok()["online"], 1);

    shop.delete("/apps/shop").await.ok();
    assert_eq!(new.closed().await, "the console closed the connection");
}

#[tokio::test]
async fn a_bad_hello_is_refused_with_the_reason() {
    let shop = Shop::start().await;
    let labels = |count: usize| (0..count).map(|n| (n.to_string(), "x".repeat(200))).collect();
    for (hello, reason) in [
        (Hello { protocol: 99, ..hello("web-1", "1") }, "protocol"),
        (hello("two\nlines", "1"), "name"),
        (Hello { labels: labels(65), ..hello("web-1", "1") }, "64 labels"),
        (Hello { labels: labels(400), ..hello("web-1", "1") }, "64 KiB"),
    ] {
        let mut agent = Scripted::open(&shop, "shop", &shop.agent_token).await.unwrap();
        agent.send(ToConsole::Hello(hello)).await;
        assert!(agent.closed().await.contains(reason), "{reason}");
    }
    assert_eq!(shop.get("/apps/shop").await.ok()["machines"], 0);
}

#[tokio::test]
async fn a_rejected_rule_is_shown_with_its_reason_and_can_still_be_disabled() {
    let shop = Shop::start().await;
    let first = shop.add(blocking("place")).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let (id, kept) = (text(&first["id"]), Some(text(&first["revision"])));
    agent.state.rejected.push(Rejection { id, error: "too new".into(), kept });

    let (written, _) = tokio::join!(shop.submit(&first, blocking("cancel")), agent.apply());
    assert_eq!(written.json["delivery"], json!({"web-1": "rejected"}));
    assert_eq!(written.json["errors"], json!({"web-1": "too new"}));
    let machine = shop.wait_for_machine("shop", "web-1", |_| true).await;
    assert_eq!(machine["in_sync"], false);
    assert_eq!(machine["rules"][0]["error"], "too new");
    assert_eq!(machine["rules"][0]["kept"], first["revision"]);

    // Had the rejection caused a resend, this would read that and not the new snapshot.
    let disable = path(&first, "/disable");
    let (written, body) = tokio::join!(shop.post(&disable, json!({})), agent.apply());
    assert!(!body.rules[0].enabled);
    assert_eq!(written.ok()["delivery"], json!({"web-1": "applied"}));
}

#[tokio::test]
async fn a_rejected_canary_is_shown_with_its_reason_which_is_never_stored() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let reject = async {
        let canary = agent.canary().await;
        let (reason, error) = (EndReason::Rejected, Some("cannot run hushhush".into()));
        agent.state.ended.push(EndedCanary {
            id: canary.id,
            token: canary.token,
            reason,
            error,
            counts: None,
        });
        agent.report().await;
    };
    let (pushed, ()) =
        tokio::join!(shop.canary(&stored, blocking("hushhush"), json!(["web-1"])), reject);
    assert_eq!(pushed.json["errors"], json!({"web-1": "cannot run hushhush"}));
    assert_eq!(shop.ending(&pushed.json, "web-1").await, "rejected");

    agent.send_text(r#"{"type": "report", "canaries": "hushhush"}"#).await;
    assert!(agent.closed().await.contains("malformed"));
    assert_eq!(shop.files_holding("hushhush"), [""; 0]);
}

#[tokio::test]
async fn a_canary_that_is_lost_on_the_way_is_not_sent_again() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let hang_up = async move { drop(agent.canary().await) };
    let (pushed, ()) = tokio::join!(shop.canary(&stored, blocking("a"), json!(["web-1"])), hang_up);
    assert_eq!(pushed.json["delivery"], json!({"web-1": "offline"}));

    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    assert_eq!(shop.ending(&pushed.json, "web-1").await, "lost");
    let (_, body) = tokio::join!(shop.submit(&stored, blocking("b")), agent.apply());
    assert_eq!(body.rules[0].rule, blocking("b"));
}

#[tokio::test]
async fn a_reconnect_outlives_the_end_of_the_old_connection() {
    let shop = Shop::start().await;
    let old = Scripted::join(&shop, hello("web-1", "1")).await;
    let mut new = Scripted::join(&shop, hello("web-1", "1")).await;
    old.closed().await;
    assert_eq!(shop.in_sync("web-1").await["name_clash"], false);
    let (written, _) = tokio::join!(shop.add(blocking("place")), new.apply());
    assert_eq!(written["delivery"], json!({"web-1": "applied"}));
}

#[tokio::test]
async fn two_processes_with_one_name_both_get_rules_and_both_must_answer() {
    let shop = Shop::start().await;
    let mut first = Scripted::join(&shop, hello("web-1", "1")).await;
    let mut second = Scripted::join(&shop, hello("web-1", "2")).await;
    let (written, _) = tokio::join!(shop.add(blocking("place")), first.apply());
    assert_eq!(written["delivery"], json!({"web-1": "pending"}));

    assert_eq!(second.apply().await.rules.len(), 1);
    assert_eq!(shop.in_sync("web-1").await["name_clash"], true);
    drop(first);
    let alone = shop.wait_for_machine("shop", "web-1", |it| it["name_clash"] == false).await;
    assert_eq!(alone["online"], true);
}

#[tokio::test]
async fn a_stalled_agent_delays_nobody_and_skips_to_the_latest_snapshot() {
    const WRITES: usize = 40;
    let shop = Shop::start().await;
    // A snapshot of 1 MiB, so that the stalled agent's socket soon fills.
    let mut rule = blocking("place");
    rule["action"] = json!({"kind": "value", "value": "x".repeat(64_000)});
    let stored = join_all((0..16).map(|n| shop.add(named(&n.to_string(), rule.clone())))).await;
    let mut stalled = Scripted::join(&shop, hello("stalled", "1")).await;
    let mut healthy = Scripted::join(&shop, hello("healthy", "2")).await;

    let disable = path(&stored[0], "/disable");
    let writes = async {
        for _ in 0..WRITES {
            let write = shop.post(&disable, json!({"machines": ["healthy"]}));
            let (written, _) = tokio::join!(write, healthy.apply());
            assert_eq!(written.ok()["delivery"], json!({"healthy": "applied"}));
        }
        healthy.state.snapshot.clone()
    };
    let latest = tokio::select! {
        latest = writes => latest,
        () = stalled.stall() => unreachable!(),
    };
    let mut received = 0;
    while stalled.state.snapshot != latest {
        stalled.apply().await;
        received += 1;
    }
    assert!(received < WRITES, "all {received} snapshots were queued");
    shop.in_sync("stalled").await;
}

#[tokio::test]
async fn a_ping_is_answered_after_a_large_snapshot_and_never_inside_it() {
    let shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    // More than the kernel's buffers hold, so the console is in mid-frame when the ping comes.
    let rules = (0..200).map(|number| {
        let mut rule = named(&format!("rule-{number}"), blocking("place"));
        rule["action"] = json!({"kind": "value", "value": "x".repeat(60_000)});
        json!({"enabled": false, "rule": rule})
    });
    let file = json!({"version": 1, "rules": Value::from_iter(rules)});
    tokio::select! {
        applied = shop.post("/apps/shop/apply", file) => drop(applied.ok()),
        () = agent.stall() => {}
    }
    let mut messages = agent.ping().await;
    while messages.len() < 2 {
        messages.push(agent.next().await.unwrap());
    }
    assert!(
        matches!(&messages[..], [ToAgent::Body(body), ToAgent::Snapshot(_)] if body.rules.len() == 200)
    );
}

#[tokio::test]
async fn a_silent_agent_is_found_dead() {
    let shop = Shop::start().await;
    let _silent = Scripted::join(&shop, hello("web-1", "1")).await;
    shop.offline("web-1").await;
    assert_eq!(shop.add(blocking("place")).await["delivery"], json!({"web-1": "offline"}));
}

#[tokio::test]
async fn snapshots_of_concurrent_writes_never_go_backwards() {
    let shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let writes = join_all((0..20).map(|n| shop.add(named(&n.to_string(), blocking("place")))));
    let follow = async {
        let mut held = 0;
        while held < 20 {
            let now = agent.apply().await.rules.len();
            assert!(now > held, "{now} rules came after {held}");
            held = now;
        }
    };
    tokio::join!(writes, follow);
}

#[tokio::test]
async fn callers_who_hang_up_leave_agents_and_the_database_agreeing() {
    let mut shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    // Each caller stays a little longer, so that some leave in the middle of a commit.
    for n in 0..30 {
        let body = json!({"rule": named(&n.to_string(), blocking("place"))}).to_string();
        let request = format!(
            "POST /api/v1/apps/shop/rules HTTP/1.1\r\nhost: console\r\n\
             authorization: Bearer {TOKEN}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut caller = tokio::net::TcpStream::connect(shop.address()).await.unwrap();
        caller.write_all(request.as_bytes()).await.unwrap();
        std::thread::sleep(std::time::Duration::from_micros(200 * n));
    }
    let follow = async {
        loop {
            let body = agent.apply().await;
            if body.rules.iter().any(|entry| entry.rule["name"] == "last") {
                return body.rules.len();
            }
        }
    };
    let (_, pushed) = tokio::join!(shop.add(named("last", blocking("place"))), follow);
    shop.restart().await;
    assert_eq!(shop.get("/apps/shop").await.ok()["rules"], pushed);
}

#[tokio::test]
async fn a_selector_picks_online_machines_by_label_and_rounds_up() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agents = Vec::new();
    for (name, zone) in [("a", "west"), ("b", "east"), ("c", "east"), ("d", "east"), ("e", "east")]
    {
        let labels = [("zone".to_owned(), zone.to_owned())].into();
        agents.push(Scripted::join(&shop, Hello { labels, ..hello(name, name) }).await);
    }
    drop(agents.remove(1));
    shop.offline("b").await;

    let disable = path(&stored, "/disable");
    let half = json!({"machines": {"labels": {"zone": "east"}, "percent": 50}});
    let apply = join_all(agents.iter_mut().map(Scripted::apply));
    let (written, _) = tokio::join!(shop.post(&disable, half), apply);
    assert_eq!(written.ok()["machines"], json!({"c": false, "d": false}));
    let nowhere = json!({"machines": {"labels": {"zone": "north"}, "percent": 50}});
    let nowhere = shop.post(&disable, nowhere).await;
    assert_eq!(nowhere.error(), (422, "invalid", "machines"));
}

#[tokio::test]
async fn counts_notices_and_breakers_reach_the_api() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let id = text(&stored["id"]);
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    agent.send_text(r#"{"type": "from_a_later_version"}"#).await;
    let counts = Counts { admitted: 5, refused: 2, would_refuse: 1 };
    for _ in 0..2 {
        let rules = [(id.clone(), counts), ("unknown".into(), counts)].into();
        agent.send(ToConsole::Stats(Stats { rules, ..Stats::default() }.into())).await;
    }
    let state = BreakerState::Recovering { phase: 1, phases: 3 };
    agent.state.breakers.push(BreakerReport { id: id.clone(), limit: 0, state });
    agent.state.notices.push(Notice { id, message: "界".repeat(5_000) });
    agent.report().await;

    let has_notices = |it: &Value| it["rules"][0]["notices"].is_array();
    let rule = &shop.wait_for_machine("shop", "web-1", has_notices).await["rules"][0];
    assert_eq!(rule["notices"], json!(["界".repeat(333)]));
    let breaker = json!({"limit": 0, "state": "recovering", "phase": 1, "phases": 3});
    assert_eq!(rule["breakers"], json!([breaker]));
    let stats = wait_for("counts", async || {
        Some(shop.get(&path(&stored, "/stats")).await.ok()).filter(|it| it["admitted"] == 10)
    })
    .await;
    assert_eq!((&stats["refused"], &stats["would_refuse"]), (&json!(4), &json!(2)));
    assert!(stats["series"][0]["at"].is_string());
}

#[tokio::test]
async fn a_failed_write_changes_nothing_and_agents_still_get_their_rules() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let options = SqliteConnectOptions::new().filename(shop.database());
    let mut database = options.connect().await.unwrap();
    let mut run = async |sql: &'static str| sqlx::query(sql).execute(&mut database).await.unwrap();

    // A submit writes to `rules` first, so this makes it fail half way.
    run("ALTER TABLE revisions RENAME TO elsewhere").await;
    assert_eq!(shop.submit(&stored, blocking("cancel")).await.error(), (500, "internal", ""));
    let mut agent = Scripted::open(&shop, "shop", &shop.agent_token).await.unwrap();
    agent.send(ToConsole::Hello(hello("web-1", "1"))).await;
    assert_eq!(agent.apply().await.rules[0].rule, blocking("place"));

    run("ALTER TABLE elsewhere RENAME TO revisions").await;
    shop.restart().await;
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["revision"], stored["revision"]);
}
