//! More keys than a table has room for.

use super::keys::{per_user, user};
use super::*;

#[test]
fn a_table_without_max_keys_grows_past_a_hundred_thousand() {
    let bench = Bench::with(per_user(1, json!({})));
    assert!((0..101_000).all(|n| bench.admits(&user(n), 1) == 1));
    assert_eq!((bench.admits(&user("next"), 200), bench.admits(&user(0), 1)), (1, 0));
    assert_eq!((bench.engine.host().tracked_keys(), bench.troubles()), (101_001, vec![]));
}

#[test]
fn a_flood_frees_no_tracked_key_and_refuses_no_newcomer() {
    for algorithm in METERS {
        let limit = with(per_user(3, json!({"max_keys": 2})), json!({"algorithm": algorithm}));
        let bench = Bench::with(limit);
        assert_eq!((bench.admits(&user("spent"), 9), bench.admits(&user("begun"), 1)), (3, 1));
        assert!((0..20_000).all(|n| bench.admits(&user(n), 1) == 1));
        let left = ["spent", "begun", "late"].map(|name| bench.admits(&user(name), 9));
        assert_eq!(left, [0, 2, 3], "{algorithm}");
        assert_eq!(bench.engine.host().tracked_keys(), 2);
        assert_eq!(bench.troubles(), [Trouble::TableFull]);
    }
}

#[test]
fn a_heavy_newcomer_is_stopped_however_many_others_come_and_memory_is_fixed() {
    let bench = Bench::with(per_user(1, json!({"max_keys": 1})));
    let mut flood = 0..;
    let mut others = |count| flood.by_ref().take(count).all(|n| bench.admits(&user(n), 1) == 1);
    assert!(others(10));
    assert_eq!(bench.admits(&user("heavy"), 1), 1);
    assert!(others(12_000));
    assert_eq!(bench.admits(&user("heavy"), 1), 0);
    assert!(others(60_000));
    assert_eq!(bench.admits(&user("heavy"), 200), 0);
    assert!(bench.engine.host().newcomers.get() <= 16 * 2 * 896 + 1);
}

#[test]
fn a_newcomer_is_not_banned_until_there_is_room_to_track_it() {
    let mut bench =
        Bench::with(with(per_user(1, json!({"max_keys": 1})), json!({"ban_ms": 600_000})));
    assert_eq!(bench.admits(&user("first"), 1), 1);
    bench.pass(30_000);
    assert_eq!(bench.admits(&user("late"), 5), 1);
    assert_eq!(bench.refusal(&get(&user("late"))).1, ms(60_000));
    bench.pass(30_000);
    (0..16).for_each(|_| bench.engine.maintain(bench.now));
    assert_eq!(bench.refusal(&get(&user("late"))).1, ms(600_000));
    assert_eq!((bench.engine.host().newcomers.get(), bench.troubles()), (0, vec![]));
}

#[test]
fn a_lowered_max_keys_frees_nobody() {
    let mut bench = Bench::with(per_user(2, json!({})));
    assert!((0..100).all(|n| bench.admits(&user(n), 1) == 1));
    bench.edit_limit(per_user(2, json!({"max_keys": 5})));
    (0..16).for_each(|_| bench.engine.maintain(bench.now));
    assert!((0..100).all(|n| bench.admits(&user(n), 9) == 1));
}

#[test]
fn concurrency_holds_for_newcomers_too() {
    let per = json!({"per": {"key": "query.user", "max_keys": 1}});
    let mut bench = Bench::with(with(concurrency(1), per));
    let held = ["a", "b"].map(|name| bench.enter(&get(&user(name))).unwrap());
    assert_eq!(["a", "b", "c"].map(|name| bench.admits(&user(name), 1)), [0, 0, 1]);
    drop(held);
    assert_eq!(bench.admits(&user("b"), 1), 1);
    bench.edit(&[]);
    assert_eq!(bench.engine.host().newcomers.get(), 0);
}
