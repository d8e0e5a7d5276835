//! What tells an agent that a rule was switched off for it while it was stopped.

use serde_json::{Value, json};
use tidegate_shared::protocol::{Hello, ToAgent, ToConsole};

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, in_zone, named, path, zone_setting};
use crate::support::sidecar::{self, Sidecar};

/// Starts an agent and stops it. Returns whether it was to run the rule, and its `disabled_at`.
async fn visit(shop: &Shop, machine: &str, zone: &str) -> (bool, u64) {
    let mut agent = Scripted::open(shop, "shop", &shop.agent_token).await.unwrap();
    let labels = [("zone".to_owned(), zone.to_owned())].into();
    agent.send(ToConsole::Hello(Hello { labels, ..hello(machine, "1") })).await;
    let (Ok(ToAgent::Body(body)), Ok(ToAgent::Snapshot(part))) =
        (agent.next().await, agent.next().await)
    else {
        panic!("expected a snapshot")
    };
    drop(agent);
    shop.offline(machine).await;
    (part.enables(&body.rules[0]), part.disabled_at(&body.rules[0]))
}

async fn apply(shop: &Shop, enabled: bool, label_settings: Value) {
    let entry =
        json!({"enabled": enabled, "label_settings": label_settings, "rule": blocking("place")});
    shop.post("/apps/shop/apply?force=true", json!({"version": 1, "rules": [entry]})).await.ok();
}

#[tokio::test]
async fn it_grows_for_the_machines_that_any_operation_switches_off_and_for_no_running_one() {
    const FLEET: [(&str, &str); 3] = [("a1", "a"), ("b1", "b"), ("b2", "b")];
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut known = [(true, 0); 3];
    for (machine, zone) in FLEET {
        assert_eq!(visit(&shop, machine, zone).await, (true, 0));
    }
    let (mut random, mut switched_off) = (fastrand::Rng::with_seed(7), 0);
    for step in 0..150 {
        let (machine, zone) = FLEET[random.usize(..3)];
        let choices = [json!({}), in_zone(zone), in_zone(zone), json!({"machines": [machine]})];
        let choice = choices[random.usize(..4)].clone();
        match random.usize(..10) {
            0..3 => _ = shop.post(&path(&stored, "/disable"), choice).await.ok(),
            3..6 => _ = shop.post(&path(&stored, "/enable"), choice).await.ok(),
            6..8 => _ = shop.post(&path(&stored, "/clear"), choice).await,
            8 => apply(&shop, random.bool(), Value::Null).await,
            _ => apply(&shop, random.bool(), json!([zone_setting(zone, random.bool())])).await,
        }
        if step % 50 == 49 {
            shop.restart().await;
        }
        for ((machine, zone), known) in FLEET.into_iter().zip(&mut known) {
            let now = visit(&shop, machine, zone).await;
            let ((was_on, earlier), (is_on, at)) = (std::mem::replace(known, now), now);
            switched_off += usize::from(was_on && !is_on);
            match (was_on, is_on) {
                (true, false) => assert!(at > earlier, "step {step} on {machine}"),
                (_, true) => assert_eq!(at, earlier, "step {step} on {machine}"),
                (false, false) => assert!(at >= earlier, "step {step} on {machine}"),
            }
        }
    }
    assert!(switched_off > 30, "{switched_off}");
}

#[tokio::test]
async fn edits_canaries_and_the_apps_switch_leave_it_be() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    visit(&shop, "web", "a").await;
    shop.canary(&stored, blocking("canary"), json!(["web"])).await.ok();
    shop.delete(&path(&stored, "/canary")).await.ok();
    shop.submit(&stored, named("renamed", blocking("other"))).await.ok();
    for state in ["off", "on"] {
        shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
    }
    assert_eq!(visit(&shop, "web", "a").await, (true, 0));
}

#[tokio::test]
async fn it_reaches_a_forgotten_machine_and_goes_by_the_labels_that_one_had_at_the_time() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    for (machine, zone) in [("forgotten", "b"), ("enters", "a"), ("leaves", "b")] {
        visit(&shop, machine, zone).await;
    }
    shop.delete("/apps/shop/machines/forgotten").await.ok();
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    shop.post(&path(&stored, "/enable"), json!({})).await.ok();
    for _ in 0..2 {
        assert_ne!(visit(&shop, "forgotten", "b").await.1, 0);
        assert_ne!(visit(&shop, "leaves", "a").await.1, 0);
        assert_eq!(visit(&shop, "enters", "b").await.1, 0);
        shop.terminate().await;
        shop.restart().await;
    }
}

#[tokio::test]
async fn it_outlasts_deleting_and_restoring_the_rule() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    shop.post(&path(&stored, "/rollback"), json!({"to": stored["revision"]})).await.ok();
    shop.post(&path(&stored, "/enable"), json!({})).await.ok();
    assert_ne!(visit(&shop, "web", "a").await.1, 0);
}

#[tokio::test]
async fn a_disable_by_label_lifts_the_bans_of_a_stopped_agent_with_that_label_only() {
    let shop = Shop::start().await;
    let limit = json!({"kind": "rate", "threshold": 1, "period_ms": 86_400_000,
                       "per": {"key": "ip"}, "ban_ms": 3_600_000});
    let rule =
        json!({"name": "once", "type": "web", "targets": [{"path": "/**"}], "limits": [limit]});
    let stored = shop.add(rule).await;
    let start = async |zone: &str| {
        let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), zone).await;
        command.args(["--label", &format!("zone={zone}")]);
        let sidecar = Sidecar::start(&mut command, &shop.dir().join(format!("{zone}.log"))).await;
        shop.in_sync(zone).await;
        sidecar
    };
    for zone in ["a", "b"] {
        let mut sidecar = start(zone).await;
        assert_eq!([sidecar.status("/").await, sidecar.status("/").await], [200, 429]);
        sidecar.terminate().await;
        shop.offline(zone).await;
    }
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    shop.post(&path(&stored, "/clear"), in_zone("b")).await.ok();
    assert_eq!(start("a").await.status("/").await, 429);
    assert_eq!(start("b").await.status("/").await, 200);
}
