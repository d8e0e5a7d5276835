use serde_json::json;
use tidegate_shared::engine::pool_name;
use tidegate_shared::protocol::cluster::{Ask, KeyDigest, PoolConfig};
use tidegate_shared::rule::Rule;

use super::room::SHARED_KEYS;
use super::*;
use crate::model::StoredRule;

/// An app with one rule, and the pools of its burst limit and its quota.
fn plan() -> (Arc<App>, [String; 2]) {
    let limits = json!([
        {"kind": "rate", "threshold": 5, "period_ms": 60_000, "scope": "cluster"},
        {"kind": "rate", "threshold": 5, "calendar": "hour", "scope": "cluster"},
    ]);
    let targets = json!([{"path": "/"}]);
    let rule = json!({"name": "plan", "type": "web", "targets": targets, "limits": limits});
    let rule: Rule = serde_json::from_value(rule).unwrap();
    let pools = [0, 1].map(|index| pool_name("id", None, &rule.limits, index));
    let stored = Arc::new(StoredRule { rule: Some(rule), ..StoredRule::default() });
    (Arc::new(App { rules: [("id".to_owned(), stored)].into(), ..App::default() }), pools)
}

/// Spends of so many keys, and says whether all are tracked.
fn fill(keeper: &Keeper, app: &App, pool: &str, keys: u64) -> bool {
    let terms = PoolConfig { period_ms: 600_000, max_keys: u64::MAX, ..PoolConfig::default() };
    let mut request = Request { rule: "id".into(), pool: pool.into(), terms, ..Request::default() };
    request.epoch = keeper.answer(app, "web-1\n1", request.clone()).unwrap().epoch;
    let ask = |key| Ask { key, threshold: 5, capacity: 5, want: 1, ..Ask::default() };
    request.asks = (0..keys).map(KeyDigest).map(ask).collect();
    !keeper.answer(app, "web-1\n1", request).unwrap().is_full
}

#[test]
fn floods_take_no_room_from_a_quota_and_leave_some_for_other_limits() {
    let (keeper, (app, [burst, quota])) = (Keeper::default(), plan());
    // As if floods had taken all but this much.
    keeper.0.lock().shared_keys = SHARED_KEYS - 200;
    assert!(fill(&keeper, &app, "flooded", 100) && !fill(&keeper, &app, "flooded", 120));
    assert!(fill(&keeper, &app, &quota, 1_000));
    assert!(fill(&keeper, &app, &burst, 40) && !fill(&keeper, &app, &burst, 41));
}

#[tokio::test]
async fn what_an_edit_leaves_behind_is_kept_until_room_is_short() {
    let (keeper, (app, [burst, quota])) = (Keeper::default(), plan());
    let pools = [&burst, &quota, "before the edit"];
    assert!(pools.iter().all(|pool| fill(&keeper, &app, pool, 3)));
    let after_a_sweep = async || {
        keeper.sweep(|| app.clone()).await;
        pools.map(|pool| keeper.spent("id", pool, false))
    };
    keeper.forget("web-1");
    assert_eq!(after_a_sweep().await, [Some(3); 3]);
    keeper.0.lock().shared_keys += SHARED_KEYS / 2;
    assert_eq!(after_a_sweep().await, [Some(3), Some(3), None]);
}

#[test]
fn a_flood_s_budgets_do_not_hold_back_the_saving_of_a_quota() {
    let (keeper, (app, [burst, quota])) = (Keeper::default(), plan());
    assert!(fill(&keeper, &app, &burst, 1_000) && fill(&keeper, &app, &quota, 5));
    let (first, has_more) = keeper.take_unsaved(10);
    assert_eq!((first.len(), has_more), (10, true));
    assert_eq!(first.iter().filter(|budget| budget.pool == quota).count(), 5);
}
