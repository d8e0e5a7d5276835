//! Edits and hints.

use super::world::Keeper;
use super::*;

#[test]
fn an_edit_keeps_what_is_spent() {
    let limit = |threshold| rate(threshold, "sliding_window", json!({"period_ms": 3_600_000}));
    let mut world = World::new(1, 3, &limit(100));
    for (threshold, expected) in [(100, 100), (150, 50), (120, 0)] {
        (0..3).for_each(|at| world.push(at, &limit(threshold), None));
        world.load(100.0, Spread::Even, Nanos::seconds(4));
        assert_eq!(world.take_admitted(), expected);
    }
}

#[test]
fn unused_permits_return_to_the_pool() {
    let mut world = World::new(1, 2, &rate(5_000, "fixed_window", json!({"period_ms": 3_600_000})));
    for (at, calls) in [(0, 1_000), (1, 6_000)] {
        for _ in 0..calls {
            world.call(at, 0);
            world.pass(Nanos::millis(2));
        }
        world.pass(Nanos::seconds(5));
    }
    assert_eq!([0, 1].map(|at| world.log.admitted_on(at)), [1_000, 4_000]);
}

#[test]
fn one_machine_s_hint_pauses_them_all() {
    let mut world = World::new(1, 3, &json!({"kind": "hint", "per": {"key": "args.0"}}));
    let admits = |world: &mut World, user| {
        (0..3).for_each(|at| world.call(at, user));
        world.take_admitted()
    };
    world.ask_for_pause(0, 7, Nanos::seconds(5));
    world.pass(Nanos::millis(300));
    assert_eq!([7, 8].map(|user| admits(&mut world, user)), [0, 3]);
    world.pass(Nanos::millis(4_800));
    assert_eq!(admits(&mut world, 7), 3);

    world.keeper = Keeper::Dead;
    world.ask_for_pause(1, 7, Nanos::seconds(60));
    world.pass(SECOND);
    assert_eq!(admits(&mut world, 7), 2);
    world.restart_keeper(false);
    world.pass(SECOND);
    assert_eq!(admits(&mut world, 7), 0);
}

#[test]
fn a_limit_never_inherits_what_was_spent_at_another_cost() {
    let hourly = |threshold, cost| {
        rate(threshold, "sliding_window", json!({"period_ms": 3_600_000, "cost": cost}))
    };
    let mut world = World::new(1, 1, &hourly(5_000, 1_000));
    world.load(100.0, Spread::Even, SECOND);
    world.push(0, &hourly(20, 1), None);
    world.load(100.0, Spread::Even, SECOND);
    assert_eq!(world.take_admitted(), 5 + 20);
}
