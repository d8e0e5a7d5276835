//! A cluster limit's one row, with each keeper.

use tidegate_agent::Guard;

use super::*;
use crate::interop::redis::{PASSWORD, Redis};
use crate::support::wait_for;

fn quota(threshold: u32) -> Value {
    daily(threshold, json!({"scope": "cluster", "algorithm": "fixed_window"}))
}

async fn with_store(shop: &Shop, machine: &str, url: &str) -> Agent {
    let builder = Guard::builder().console(&shop.url).app("shop").token(&shop.agent_token);
    let builder = builder.cluster_timeout(std::time::Duration::from_secs(5));
    let agent = Agent::of(builder.machine(machine).cluster_store(url).start().unwrap());
    shop.in_sync(machine).await;
    agent
}

/// A quota this large is leased, so the keeper's own count is ahead of the calls.
async fn assert_counts_calls(shop: &Shop, agents: &[Agent]) -> Value {
    let (stored, start) = (shop.add(limited(&[quota(100_000)])).await, Timestamp::now());
    for used in (30..=150).step_by(30) {
        assert_eq!(admitted(agents, "ann", 30).await, 30);
        let found = look_up(shop, &stored, "ann").await.ok();
        assert_eq!(rows(&found), json!([[0, null, used, 100_000 - used, 100_000]]));
        assert!(is_hours_after(&found["limits"][0]["resets_at"], 24, start), "{found}");
        assert_eq!(missing(&found), json!([]));
    }
    let other = look_up(shop, &stored, "bob").await.ok();
    assert_eq!(rows(&other), json!([[0, null, 0, 100_000, 100_000]]));
    stored
}

async fn assert_shows_bans(shop: &Shop, agents: &[Agent]) {
    let banning = |hours: u64| {
        let limit = daily(2, json!({"scope": "cluster", "ban_ms": hours * 3_600_000}));
        named("bans", limited(&[limit]))
    };
    let (stored, start) = (shop.add(banning(9)).await, Timestamp::now());
    assert_eq!(admitted(agents, "eve", 4).await, 2);
    let found = look_up(shop, &stored, "eve").await.ok();
    assert!(is_hours_after(&found["limits"][0]["banned_until"], 9, start), "{found}");
    assert!(look_up(shop, &stored, "bob").await.ok()["limits"][0].get("banned_until").is_none());

    // With the rule off on each machine, only the keeper knows.
    let machines = json!({"machines": ["web-1", "web-2"]});
    shop.submit(&stored, banning(3)).await.ok();
    shop.post(&path(&stored, "/disable"), machines).await.ok();
    let found = look_up(shop, &stored, "eve").await.ok();
    assert_eq!(rows(&found), json!([[0, null, 2, 0, 2]]));
    assert!(is_hours_after(&found["limits"][0]["banned_until"], 3, start), "{found}");
}

#[tokio::test]
async fn the_console_gives_bans_and_calls_but_not_leases_even_with_no_machine_online() {
    let shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await];
    assert_shows_bans(&shop, &agents).await;
    let stored = assert_counts_calls(&shop, &agents).await;
    drop(agents);
    tokio::join!(shop.offline("web-1"), shop.offline("web-2"));
    let found = look_up(&shop, &stored, "ann").await.ok();
    assert_eq!(rows(&found), json!([[0, null, 150, 99_850, 100_000]]));
}

#[tokio::test]
async fn a_console_that_has_just_crashed_waits_for_what_its_machines_know() {
    let mut shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await];
    let stored = shop.add(limited(&[quota(9_000), daily(50, json!({}))])).await;
    assert_eq!(admitted(&agents, "ann", 7).await, 7);
    shop.restart().await;
    let found = look_up(&shop, &stored, "ann").await.ok();
    assert_eq!(rows(&found), json!([[0, null, 7, 8_993, 9_000], [1, "web-1", 7, 43, 50]]));
}

#[tokio::test]
async fn a_machine_that_is_cut_off_is_named_and_its_calls_count_once_it_is_back() {
    let shop = Shop::start().await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    let (stored, agents) = (shop.add(limited(&[quota(20)])).await, [agent]);
    assert_eq!(admitted(&agents, "ann", 2).await, 2);
    cable.unplug(&shop, "web-1").await;
    assert_eq!(admitted(&agents, "ann", 3).await, 3);
    let found = look_up(&shop, &stored, "ann").await.ok();
    assert_eq!(missing(&found), json!([["web-1", "offline"]]));
    assert_eq!(rows(&found), json!([[0, null, 2, 18, 20]]));
    cable.plug_in(&shop, "web-1").await;
    assert_eq!(rows(&look_up(&shop, &stored, "ann").await.ok()), json!([[0, null, 5, 15, 20]]));
}

#[tokio::test]
async fn a_canary_shares_the_stored_row_unless_it_counts_something_else() {
    let shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await];
    let stored = shop.add(limited(&[quota(20)])).await;
    let hourly = daily(8, json!({"scope": "cluster", "period_ms": 3_600_000}));
    let pushed = shop.canary(&stored, limited(&[quota(10), hourly]), json!(["web-1"])).await.ok();
    assert_eq!(admitted(&agents, "ann", 3).await, 3);
    let found = look_up(&shop, &stored, "ann").await.ok();
    assert_eq!(rows(&found), json!([[0, null, 3, 17, 20], [1, null, 3, 5, 8]]));
    assert_eq!(found["limits"][1]["canary"], pushed["canary"]);
    assert_eq!(missing(&found), json!([["web-1", "canary"]]));
}

#[tokio::test]
async fn a_calendar_quota_resets_at_its_boundary_whether_or_not_any_of_it_is_used() {
    let shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await];
    let monthly = ["cluster", "machine"].map(|scope| {
        let per = json!({"key": "caller"});
        json!({"kind": "rate", "threshold": 9, "calendar": "month", "scope": scope, "per": per})
    });
    let stored = shop.add(limited(&monthly)).await;
    let today = jiff::tz::TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let boundary = format!("{}T00:00:00Z", today.last_of_month().tomorrow().unwrap());
    assert_eq!(admitted(&agents, "ann", 2).await, 2);
    for (user, used) in [("ann", 2), ("bob", 0)] {
        let found = look_up(&shop, &stored, user).await.ok();
        assert_eq!(
            rows(&found),
            json!([[0, null, used, 9 - used, 9], [1, "web-1", used, 9 - used, 9]])
        );
        assert!([0, 1].iter().all(|row| found["limits"][row]["resets_at"] == boundary), "{found}");
    }
}

#[tokio::test]
async fn an_app_that_has_had_no_machine_has_spent_nothing() {
    let shop = Shop::start().await;
    let stored = shop.add(limited(&[quota(20)])).await;
    assert_eq!(rows(&look_up(&shop, &stored, "ann").await.ok()), json!([[0, null, 0, 20, 20]]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_is_read_through_an_agent_and_is_named_when_it_cannot_be() {
    let (mut shop, redis) = (Shop::start().await, Redis::start().await);
    let url = redis.url();
    let agents = [with_store(&shop, "web-1", &url).await, with_store(&shop, "web-2", &url).await];
    assert_shows_bans(&shop, &agents).await;
    let stored = assert_counts_calls(&shop, &agents).await;

    redis.process.as_ref().unwrap().signal("STOP");
    let answer = look_up(&shop, &stored, "ann").await;
    let message = text(&answer.json["error"]["message"]);
    assert_eq!(answer.error(), (503, "unavailable", ""));
    assert!(message.contains(&redis.address) && !message.contains(PASSWORD), "{message}");
    redis.process.as_ref().unwrap().signal("CONT");
    let is_back = async || (look_up(&shop, &stored, "ann").await.status == 200).then_some(());
    wait_for("the store to answer", is_back).await;

    // The console has no count of its own, which must not pass for 0.
    drop(agents);
    for machine in ["web-1", "web-2"] {
        shop.offline(machine).await;
        shop.delete(&format!("/apps/shop/machines/{machine}")).await.ok();
    }
    shop.terminate().await;
    shop.restart().await;
    let answer = look_up(&shop, &stored, "ann").await;
    assert_eq!(answer.error(), (503, "unavailable", ""));
    assert!(text(&answer.json["error"]["message"]).contains("cluster store"), "{answer:?}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_console_is_asked_while_it_stands_in_for_the_store() {
    let (shop, redis) = (Shop::start().await, Redis::start().await);
    let first = [with_store(&shop, "web-1", &redis.url()).await];
    let stored = shop.add(limited(&[quota(20)])).await;
    assert_eq!(admitted(&first, "ann", 4).await, 4);
    let second = [Agent::join(&shop, "web-2").await];
    assert_eq!(rows(&look_up(&shop, &stored, "ann").await.ok()), json!([[0, null, 4, 16, 20]]));
    assert_eq!(admitted(&second, "bob", 3).await, 3);
    drop(second);
    shop.offline("web-2").await;
    assert_eq!(rows(&look_up(&shop, &stored, "bob").await.ok()), json!([[0, null, 3, 17, 20]]));
}
