//! The console as the keeper of cluster limits, with real agents.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate_shared::protocol::{Hello, ToAgent, ToConsole};

use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking};
use crate::support::visitor::Visitor;
use crate::support::{text, wait_for};

const MACHINES: [&str; 3] = ["web-1", "web-2", "web-3"];

fn daily(threshold: u32, per: Option<&str>) -> Value {
    let mut rule = blocking("place");
    rule["limits"] = json!([
        {"kind": "rate", "threshold": threshold, "period_ms": 86_400_000, "scope": "cluster"}
    ]);
    if let Some(key) = per {
        rule["limits"][0]["per"] = json!({"key": key});
    }
    rule
}

async fn join_all(shop: &Shop) -> Vec<Agent> {
    futures_util::future::join_all(MACHINES.map(|name| Agent::join(shop, name))).await
}

/// How many of a user's calls are admitted, made on each agent in turn.
async fn admitted(agents: &[Agent], user: &str, calls: usize) -> usize {
    let mut admitted = 0;
    for agent in agents.iter().cycle().take(calls) {
        admitted += usize::from(agent.admits(user).await);
    }
    admitted
}

#[tokio::test]
async fn a_daily_quota_outlasts_the_console_and_every_agent() {
    let mut shop = Shop::start().await;
    shop.add(daily(5, Some("caller"))).await;
    let agents = join_all(&shop).await;
    assert_eq!(admitted(&agents, "a-secret-user", 3).await, 3);
    assert_eq!(admitted(&agents, "another", 12).await, 5);
    drop(agents);
    assert!(shop.terminate().await.success());
    assert_eq!(shop.files_holding("a-secret-user"), [""; 0]);

    shop.restart().await;
    let agents = join_all(&shop).await;
    assert_eq!(admitted(&agents, "a-secret-user", 12).await, 2);
    assert_eq!(admitted(&agents, "another", 12).await, 0);
}

#[tokio::test]
async fn a_crash_forgets_nothing_that_was_saved() {
    let mut shop = Shop::start().await;
    shop.add(daily(5, None)).await;
    let agents = join_all(&shop).await;
    assert_eq!(admitted(&agents, "", 12).await, 5);
    drop(agents);
    let database = format!("sqlite://{}", shop.database().display());
    let database = sqlx::SqlitePool::connect(&database).await.unwrap();
    wait_for("the budget to be saved", async || {
        let saved = sqlx::query("SELECT 1 FROM budgets WHERE spent LIKE '%,5.0]]'");
        saved.fetch_optional(&database).await.unwrap()
    })
    .await;
    database.close().await;

    shop.restart().await;
    assert_eq!(admitted(&join_all(&shop).await, "", 12).await, 0);
}

#[tokio::test]
async fn the_rule_s_page_shows_the_total_and_each_part_and_a_canary_adds_only_the_difference() {
    let shop = Shop::start().await;
    let stored = shop.add(daily(20, None)).await;
    let agents = join_all(&shop).await;
    let (visitor, page) =
        (Visitor::log_in(&shop).await, format!("/apps/shop/rules/{}", text(&stored["id"])));
    let shows = async |parts: &[&str]| {
        wait_for(parts[0], async || {
            let html = visitor.get(&page).await.html;
            parts.iter().all(|part| html.contains(part)).then_some(())
        })
        .await;
    };
    assert_eq!(admitted(&agents[..1], "", 6).await + admitted(&agents[1..2], "", 2).await, 8);
    shows(&["<b>8</b> of 20 spent in the last day", r#">6 <span class="muted">· 75%"#]).await;

    shop.canary(&stored, daily(50, None), json!(["web-3"])).await.ok();
    // The difference, and its machine's third of the stored budget.
    assert_eq!(admitted(&agents[2..], "", 60).await, 30 + 6);
    shows(&["Budget of canary", "<b>36</b> of 50 spent", "<b>14</b> of 20 spent"]).await;
    assert_eq!(admitted(&agents[..2], "", 30).await, 6);
}

#[tokio::test]
async fn a_calendar_quota_is_shared_and_its_card_names_the_month() {
    // Of two zones 9 hours apart, one is not about to start a month.
    let soon = jiff::Timestamp::now() + Duration::from_secs(3_600);
    let zone = if soon.strftime("%H").to_string() == "00" { "Asia/Tokyo" } else { "UTC" };
    let (shop, mut rule) = (Shop::start().await, blocking("place"));
    rule["limits"] = json!([
        {"kind": "rate", "threshold": 5, "calendar": "month", "time_zone": zone, "scope": "cluster"}
    ]);
    let page = format!("/apps/shop/rules/{}", text(&shop.add(rule).await["id"]));
    let (agents, visitor) = (join_all(&shop).await, Visitor::log_in(&shop).await);
    assert_eq!(admitted(&agents, "", 12).await, 5);
    let total = format!("<b>5</b> of 5 spent in this calendar month ({zone})");
    wait_for(&total, async || visitor.get(&page).await.html.contains(&total).then_some(())).await;
}

#[tokio::test]
async fn the_card_shows_the_keeper_s_total_after_the_console_and_every_agent_restart() {
    for (per, algorithm, total) in [
        (Some("caller"), "sliding_window", "<b>13</b> spent in the last day, over all keys"),
        (Some("caller"), "token_bucket", "<b>13</b> spent and not yet refilled, over all keys"),
        (None, "token_bucket", "<b>13</b> of 20 spent and not yet refilled"),
    ] {
        let (mut shop, mut rule) = (Shop::start().await, daily(20, per));
        rule["limits"][0]["algorithm"] = algorithm.into();
        let page = format!("/apps/shop/rules/{}", text(&shop.add(rule).await["id"]));
        let agents = join_all(&shop).await;
        assert_eq!(admitted(&agents, "ann", 9).await + admitted(&agents, "bob", 3).await, 12);
        drop(agents);
        assert!(shop.terminate().await.success());
        shop.restart().await;
        let agents = [Agent::join(&shop, "web-4").await];
        assert_eq!(admitted(&agents, "cy", 1).await, 1);
        let shown = Visitor::log_in(&shop).await.get(&page).await;
        assert!(shown.html.contains(total), "{total}");
        shown.assert_says("have since left or restarted");
    }
}

#[tokio::test]
async fn the_stored_budget_s_card_counts_what_a_canary_spends_of_it() {
    let (shop, rule) = (Shop::start().await, daily(20, Some("caller")));
    let stored = shop.add(rule.clone()).await;
    let agents = join_all(&shop).await;
    shop.canary(&stored, rule, json!(["web-3"])).await.ok();
    assert_eq!(admitted(&agents, "ann", 9).await, 9);
    let (visitor, page) =
        (Visitor::log_in(&shop).await, format!("/apps/shop/rules/{}", text(&stored["id"])));
    wait_for("both cards", async || {
        let html = visitor.get(&page).await.html;
        (html.contains("<b>9</b> spent") && html.contains("<b>3</b> spent")).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_spent_budget_stays_spent_through_restarts_while_the_console_is_down() {
    let mut shop = Shop::start().await;
    shop.add(daily(20, Some("caller"))).await;
    let agents = [Agent::join(&shop, "web-1").await];
    assert_eq!([admitted(&agents, "ann", 30).await, admitted(&agents, "bob", 12).await], [20, 12]);
    shop.kill();
    drop(agents);
    for left in [8, 0, 0] {
        let agents = [Agent::start(&shop, &shop.url, "web-1")];
        assert_eq!(
            [admitted(&agents, "ann", 30).await, admitted(&agents, "bob", 30).await],
            [0, left]
        );
    }
}

#[tokio::test]
async fn a_machine_that_restarts_alone_still_knows_its_share() {
    let mut shop = Shop::start().await;
    let agents = join_all(&shop).await;
    shop.add(daily(30, None)).await;
    wait_for("the cache to hold the number of machines", async || {
        let cache = std::fs::read_to_string(shop.dir().join("web-1/cache.json")).ok()?;
        cache.contains(r#""machines":3"#).then_some(())
    })
    .await;
    shop.kill();
    drop(agents);
    let alone = [Agent::start(&shop, &shop.url, "web-1")];
    assert_eq!(admitted(&alone, "", 40).await, 10);
}

#[tokio::test]
async fn what_cannot_be_shared_is_refused_with_the_reason() {
    let shop = Shop::start().await;
    let rate = |field: &str, value: Value| json!({"kind": "rate", "threshold": 1, "scope": "cluster", field: value});
    for (limit, field, reason) in [
        (rate("algorithm", json!("queue")), "algorithm", "spaces the calls of one machine"),
        (rate("warmup_ms", json!(5_000)), "warmup_ms", "warms up by itself"),
        (json!({"kind": "rate", "threshold": 1, "strict": true}), "strict", "needs scope cluster"),
        (json!({"kind": "concurrency", "threshold": 1, "scope": "cluster"}), "scope", "died"),
    ] {
        let mut rule = blocking("place");
        rule["limits"] = json!([limit]);
        let answer = shop.post("/apps/shop/rules", json!({"rule": rule})).await;
        assert!(answer.error().2.ends_with(&format!("limits[0].{field}")), "{answer:?}");
        assert!(text(&answer.json["error"]["message"]).contains(reason), "{answer:?}");
    }
}

/// A call waits less long for its keeper than a handover takes, and would then admit on a guess.
#[tokio::test]
async fn an_agent_without_a_store_gets_its_rules_only_after_the_others_have_handed_over() {
    let shop = Shop::start().await;
    let open = async || Scripted::open(&shop, "shop", &shop.agent_token).await.unwrap();
    let mut with = open().await;
    with.state.has_cluster_store = true;
    with.send(ToConsole::Hello(Hello { awaits_keeper: true, ..hello("web-1", "1") })).await;
    assert!(matches!(with.next().await, Ok(ToAgent::Keeper { is_console: false })));
    with.apply().await;
    shop.in_sync("web-1").await;

    let (mut without, began) = (open().await, Instant::now());
    without.send(ToConsole::Hello(hello("web-2", "2"))).await;
    without.report().await;
    without.apply().await;
    assert!(began.elapsed() >= Duration::from_millis(300));
    while !matches!(with.next().await.unwrap(), ToAgent::Keeper { is_console: true }) {}
}
