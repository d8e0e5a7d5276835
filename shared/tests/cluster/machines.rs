//! Machines that are killed, replaced and restarted.

use super::world::Keeper;
use super::*;

/// How many calls a second get through under overload, once `settling` has passed.
fn throughput(world: &mut World, settling: u64) -> usize {
    world.load(200.0, Spread::Even, Nanos::seconds(settling));
    world.take_admitted();
    world.load(200.0, Spread::Even, Nanos::seconds(5));
    world.take_admitted() / 5
}

#[test]
fn new_processes_take_over_the_shares_of_killed_ones() {
    for algorithm in ALGORITHMS {
        for gap in [0, 300, 30_000].map(Nanos::millis) {
            let mut world = World::new(1, 2, &rate(40, algorithm, json!({})));
            for _ in 0..3 {
                (0..2).for_each(|at| world.kill(at));
                world.pass(gap);
                (0..2).for_each(|at| world.replace(at, false));
                let admitted = throughput(&mut world, 3);
                assert!((38..=41).contains(&admitted), "{algorithm}, {gap:?}: {admitted}");
            }
        }
    }
}

#[test]
fn a_process_takes_over_the_share_of_one_that_is_killed_after_it_starts() {
    let limit = quota(100, "sliding_window", false);
    for (overlap, expected) in [(1, 100), (50, 100), (70, 66)] {
        let mut world = World::new(1, 2, &limit);
        world.pass(Nanos::seconds(5));
        let new = world.add_machine();
        world.push(new, &limit, None);
        world.pass(Nanos::seconds(overlap));
        world.kill(0);
        world.pass(Nanos::seconds(5));
        assert_eq!(world.drain(&[1, new], 0, 200), expected, "{overlap}");
    }
}

#[test]
fn a_new_process_takes_over_a_share_through_restarts_of_the_keeper() {
    let limit = quota(100, "sliding_window", false);
    for restarts in 1..=2 {
        for is_killed_first in [true, false] {
            let mut world = World::new(1, 2, &limit);
            world.pass(Nanos::seconds(5));
            let new = world.add_machine();
            world.push(new, &limit, None);
            world.pass(Nanos::seconds(2));
            if is_killed_first {
                world.kill(0);
            }
            for _ in 0..restarts {
                world.restart_keeper(true);
                world.pass(Nanos::seconds(4));
            }
            world.kill(0);
            world.pass(Nanos::seconds(8));
            assert_eq!(world.drain(&[1, new], 0, 200), 100, "{restarts}, {is_killed_first}");
        }
    }
}

#[test]
fn a_restarted_keeper_passes_on_one_share_for_each_new_process() {
    let limit = quota(120, "sliding_window", false);
    for (new, expected) in [(0, 60), (1, 90), (2, 120)] {
        let mut world = World::new(1, 4, &limit);
        world.pass(Nanos::seconds(5));
        for _ in 0..new {
            let at = world.add_machine();
            world.push(at, &limit, None);
        }
        world.pass(Nanos::seconds(2));
        (0..2).for_each(|at| world.machines[at].is_cut_off = true);
        world.restart_keeper(true);
        world.pass(Nanos::seconds(12));
        assert_eq!(world.drain(&Vec::from_iter(2..4 + new), 0, 240), expected, "{new}");
    }
}

#[test]
fn a_machine_keeps_its_share_against_those_that_started_with_it() {
    let mut world = World::new(1, 4, &quota(100, "sliding_window", false));
    world.machines[0].is_cut_off = true;
    world.pass(Nanos::seconds(5));
    assert_eq!([world.drain(&[0], 0, 200), world.drain(&[1, 2, 3], 0, 200)], [25, 75]);
}

#[test]
fn a_machine_that_was_only_cut_off_passes_the_limit_by_its_share_unless_that_is_strict() {
    for (algorithm, strict) in kinds() {
        let limit = quota(100, algorithm, strict);
        let mut world = World::new(1, 4, &limit);
        world.machines[3].is_cut_off = true;
        let new = world.add_machine();
        world.push(new, &limit, None);
        world.pass(Nanos::seconds(5));
        let admitted = [world.drain(&[0, 1, 2, new], 0, 200), world.drain(&[3], 0, 200)];
        assert_eq!(admitted, [100, if strict { 0 } else { 25 }], "{algorithm}");
    }
}

#[test]
fn a_spent_budget_stays_spent_through_restarts_without_the_keeper() {
    for algorithm in ALGORITHMS {
        let unkeyed = rate(20, algorithm, json!({"period_ms": DAY_MS}));
        for limit in [unkeyed, quota(20, algorithm, false)] {
            for spent in [20, 10] {
                let mut world = World::new(1, 2, &limit);
                assert_eq!(world.admits(&[1], 0, spent - 2) + world.admits(&[0], 0, 2), spent);
                world.pass(Nanos::seconds(2));
                world.keeper = Keeper::Dead;
                let mut admitted = 0;
                for _ in 0..3 {
                    world.stop(0);
                    world.replace(0, true);
                    admitted += world.admits(&[0], 0, 30);
                }
                assert_eq!(admitted, (20 - spent) / 2, "{limit}");

                // The last process tells a keeper that has lost everything what all of them spent.
                world.kill(1);
                world.restart_keeper(false);
                world.pass(Nanos::seconds(2));
                assert_eq!(world.admits(&[0], 0, 30), 20 - spent - admitted, "{limit}");
            }
        }
    }
}

#[test]
fn a_restarted_machine_revives_nothing_that_has_left_the_window() {
    let mut world = World::new(1, 1, &rate(5, "sliding_window", json!({"period_ms": 4_000})));
    assert_eq!(world.admits(&[0], 0, 4), 4);
    world.pass(Nanos::millis(3_800));
    assert_eq!(world.admits(&[0], 0, 1), 1);
    world.stop(0);
    world.pass(SECOND);
    world.replace(0, true);
    assert_eq!(world.admits(&[0], 0, 9), 4);
}

#[test]
fn a_stopping_machine_gives_back_the_leases_of_every_key() {
    let mut world = World::new(1, 1, &quota(1_000, "fixed_window", false));
    for _ in 0..2 {
        (0..2_500).for_each(|user| world.call(0, user));
        world.pass(Nanos::millis(200));
    }
    world.stop(0);
    world.pass(SECOND);
    let saved = world.pools.values_mut().flat_map(|pool| pool.take_unsaved(usize::MAX));
    assert_eq!(saved.flat_map(|budget| budget.spent).map(|it| it.1).sum::<f64>(), 5_000.0);
}

#[test]
fn the_share_of_a_killed_machine_that_nobody_replaces_is_back_in_about_a_minute() {
    for algorithm in ALGORITHMS {
        let mut world = World::new(1, 3, &quota(60, algorithm, false));
        assert_eq!(world.admits(&[0, 1, 2], 0, 21), 21);
        world.kill(2);
        world.pass(Nanos::seconds(5));
        assert_eq!(world.admits(&[0, 1], 0, 60), 26, "{algorithm}");
        assert!(world.ask(0, 0).unwrap_err().is_some_and(|wait| wait <= Nanos::seconds(2)));
        world.pass(Nanos::seconds(58));
        assert_eq!(world.admits(&[0, 1], 0, 60), 13, "{algorithm}");
    }
}

#[test]
fn a_machine_that_the_console_still_hears_keeps_its_share_at_a_store() {
    let mut world = World::new(1, 3, &quota(60, "sliding_window", false));
    world.machines[2].is_cut_off = true;
    let mut admitted = 0;
    for _ in 0..90 {
        world.pass(SECOND);
        world.take_census(&[0, 1, 2]);
        admitted += world.admits(&[0, 1], 0, 2);
    }
    assert_eq!([admitted, world.admits(&[2], 0, 60)], [40, 20]);
}

#[test]
fn an_idle_bucket_loses_no_refill_to_a_machine_that_falls_silent_later() {
    let mut limit = quota(600, "token_bucket", false);
    limit["period_ms"] = 3_600_000.into();
    for restarts_keeper in [false, true] {
        let mut world = World::new(1, 3, &limit);
        assert_eq!(world.drain(&[0], 0, 700), 601);
        world.pass(Nanos::seconds(600));
        world.kill(2);
        if restarts_keeper {
            world.restart_keeper(true);
        }
        world.pass(Nanos::seconds(5));
        world.ask(0, 0).unwrap();
        world.replace(2, false);
        world.pass(SECOND);
        let admitted = 1 + world.admits(&[0], 0, 200);
        // What a machine recalls is rounded up.
        assert!((99..=101).contains(&admitted), "{admitted}");
    }
}

#[test]
fn what_a_fallback_rule_admitted_counts_against_the_console_s_rule() {
    for algorithm in ALGORITHMS {
        let unkeyed = rate(60, algorithm, json!({"period_ms": DAY_MS}));
        for limit in [unkeyed, quota(60, algorithm, false)] {
            let mut world = World::new(1, 1, &limit);
            let new = world.add_machine();
            world.machines[new].is_cut_off = true;
            world.push_fallback(new, &limit);
            assert_eq!(world.admits(&[new], 0, 40), 40, "{limit}");
            world.push(new, &limit, None);
            world.machines[new].is_cut_off = false;
            world.pass(Nanos::seconds(2));
            assert_eq!(world.admits(&[new, 0], 0, 80), 20, "{limit}");
        }
    }
}
