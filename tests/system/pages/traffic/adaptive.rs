//! An adaptive rule's series and charts.

mod status;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidegate_shared::protocol::{Adaptation, ByPriority};

use super::{charts, line};
use crate::api::traffic::{tell, until};
use crate::push::statistics::{join_after, play};
use crate::support::adaptive::{second_with, stay_up};
use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, path};
use crate::support::text;
use crate::support::visitor::Visitor;

/// The distinct values of a line, in the order in which they come.
fn levels(board: &Value, chart: &str, label: &str) -> Vec<f64> {
    let mut values = line(board, chart, label).unwrap_or_else(|| panic!("no {label}: {board}"));
    values.dedup();
    values
}

#[tokio::test]
async fn a_limit_is_charted_with_its_own_machines_calls_in_every_range_and_after_a_restart() {
    let mut shop = Shop::start().await;
    let stored = shop.add(stay_up("block")).await;
    let (visitor, id) = (Visitor::log_in(&shop).await, text(&stored["id"]));
    for (machine, limit, in_flight) in
        [("web-1", Some(16), 15.0), ("web-2", Some(20), 19.0), ("web-3", None, 300.0)]
    {
        let second = second_with(&stored, limit, in_flight);
        play(&mut join_after(&shop, machine, 60).await, 0..50, &second).await;
    }
    let board = charts(&visitor, &format!("rule={id}&last=3600&machine=web-1")).await;
    assert_eq!(levels(&board, "flight", "Limit"), [16.0]);
    assert_eq!(levels(&board, "flight", "While limited"), [15.0]);
    assert_eq!(levels(&board, "lost", "Low"), [30.0]);
    let board = charts(&visitor, &format!("rule={id}&last=3600&machine=web-3")).await;
    assert!(levels(&board, "flight", "Limit").is_empty());
    assert_eq!(levels(&board, "flight", "While unlimited"), [300.0]);

    let expected = json!({
        "limited_seconds": 100, "limit": 18.0, "limited_in_flight": 17.0,
        "unlimited_seconds": 50, "unlimited_in_flight": 300.0,
        "admitted": {"critical": 1_500, "high": 0, "normal": 0, "low": 3_000},
        "lost": {"critical": 0, "high": 0, "normal": 0, "low": 3_000},
    });
    for is_restarted in [false, true] {
        if is_restarted {
            assert!(shop.terminate().await.success());
            shop.restart().await;
        }
        for hours in [1, 6, 24 * 30] {
            let from = Timestamp::now() - SignedDuration::from_hours(hours);
            let stats = shop.get(&path(&stored, &format!("/stats?from={from}"))).await.ok();
            assert_eq!(stats["adaptive"], expected, "{hours} hours");
        }
        let board = charts(&visitor, &format!("rule={id}&last=3600")).await;
        for (chart, label, level) in [
            ("flight", "Limit", 18.0),
            ("flight", "While limited", 17.0),
            ("flight", "While unlimited", 300.0),
            ("limited", "Of machines", 66.6667),
            ("admitted", "Critical", 30.0),
            ("lost", "Critical", 0.0),
            ("lost", "Low", 60.0),
        ] {
            assert!(levels(&board, chart, label).contains(&level), "{label}: {board}");
        }
        assert_eq!(line(&board, "lost", "High"), None);
    }
    assert!(shop.get("/apps/shop/stats").await.ok().get("adaptive").is_none());
}

#[tokio::test]
async fn a_real_agent_s_calls_by_priority_are_counted_once_through_an_outage_and_a_canary() {
    let shop = Shop::start().await;
    let stored = shop.add(stay_up("block")).await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    let call = || ["place", "search", "search", "list"].map(|it| assert!(!agent.refuses(it)));
    call();
    cable.unplug(&shop, "web-1").await;
    call();
    cable.plug_in(&shop, "web-1").await;
    let mut tried = stay_up("block");
    tried["limits"][0]["max"] = 500.into();
    assert_eq!(shop.canary(&stored, tried, json!(["web-1"])).await.status, 200);
    until(&shop, &path(&stored, "/canary"), "/canaries/0/machines/0", "web-1").await;
    call();
    shop.delete(&path(&stored, "/canary")).await.ok();
    call();
    let admitted = json!({"critical": 4, "high": 0, "normal": 4, "low": 8});
    until(&shop, &path(&stored, "/stats"), "/adaptive/admitted", admitted).await;
    let summary = "The service is keeping up, so no limit is in force.";
    until(&shop, &path(&stored, "/adaptive"), "/adaptive/0/summary", summary).await;
}

#[tokio::test]
async fn outsized_figures_overflow_nothing() {
    let mut shop = Shop::start().await;
    let stored = shop.add(stay_up("block")).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let most = ByPriority { critical: u64::MAX, high: u64::MAX, normal: u64::MAX, low: u64::MAX };
    let mut second = second_with(&stored, None, 0.0);
    for in_flight in [1e300, -1.0, 1e300] {
        let adaptation =
            Adaptation { limit: Some(u64::MAX), in_flight, admitted: most, lost: most };
        second.rule_adaptation =
            ["unknown".into(), text(&stored["id"])].map(|id| (id, adaptation)).into();
        tell(&mut agent, second.clone()).await;
    }
    until(&shop, &path(&stored, "/stats"), "/adaptive/limited_seconds", 3).await;
    let visitor = Visitor::log_in(&shop).await;
    assert_eq!(visitor.get(&path(&stored, "")).await.status, 200);
    assert!(shop.terminate().await.success());
    shop.restart().await;
    let query = format!("rule={}&last=3600", text(&stored["id"]));
    let lost = shop.get(&path(&stored, "/stats")).await.ok()["adaptive"]["lost"]["low"].as_u64();
    assert!(lost >= Some(1 << 61));
    assert!(line(&charts(&visitor, &query).await, "flight", "Limit").is_some());
}
