//! What machines do without their keeper.

use tidegate_shared::engine::KEEPER_TIMEOUT;
use tidegate_shared::protocol::Cause;

use super::world::Keeper;
use super::*;

/// Three periods with the keeper, some without it, and then with it again, to 10 in all.
fn outage(machines: usize, limit: &Value, spread: Spread, fault: &str) -> World {
    let mut world = World::new(7, machines, limit);
    let (demand, away) = (300.0 * machines as f64, Nanos::millis(3_300));
    world.loss = LOSS;
    world.load(demand, spread, Nanos::millis(3_200));
    match fault {
        "killed" => world.keeper = Keeper::Dead,
        "stalled" => world.keeper = Keeper::StalledUntil(world.now + away),
        _ => world.restart_keeper(false),
    }
    world.load(demand, spread, away);
    if fault != "restarted" {
        assert_eq!(world.on_fallback(), machines);
    }
    if fault == "killed" {
        world.restart_keeper(false);
    }
    world.loss = 0.0;
    world.load(demand, spread, Nanos::millis(3_500));
    assert_eq!(world.on_fallback(), 0);
    assert!(world.log.longest_wait <= KEEPER_TIMEOUT + Nanos::millis(1));
    world
}

fn assert_outages_are_ridden_out(machines: usize, algorithms: &[&str]) {
    let mut missed = Vec::new();
    for algorithm in algorithms {
        for fault in ["killed", "stalled", "restarted"] {
            for spread in [Spread::Even, Spread::Hot] {
                let budget = 100 * machines;
                let log = outage(machines, &rate(budget, algorithm, json!({})), spread, fault).log;
                let total = percent(log.admitted.len(), budget * promised_in_all(algorithm, 10));
                let peak = percent(log.most_in(SECOND), budget * promised_in_one(algorithm));
                let figures = format!(
                    "{fault}, {machines} machines, {algorithm}, {spread:?}: {total:.1}% in all, \
                     {peak:.1}% in one period"
                );
                println!("{figures}");
                // A hot machine gets only its share while the keeper is away, and in a sliding window
                // what machines report on their return counts for a whole period more.
                let least = if matches!(spread, Spread::Even) { 85.0 } else { 55.0 };
                missed
                    .extend((!(least..=120.0).contains(&total) || peak > 120.0).then_some(figures));
            }
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn the_total_holds_when_the_keeper_is_killed_stalled_or_restarted() {
    [3, 10].into_iter().for_each(|machines| assert_outages_are_ridden_out(machines, &ALGORITHMS));
}

#[test]
#[ignore = "takes minutes, even with --release"]
fn the_total_of_a_large_fleet_holds_too() {
    assert_outages_are_ridden_out(100, &ALGORITHMS);
    assert_outages_are_ridden_out(1_000, &ALGORITHMS[..1]);
}

#[test]
fn a_strict_budget_is_never_passed() {
    for algorithm in ALGORITHMS {
        for fault in ["killed", "stalled", "restarted"] {
            let limit = rate(1_000, algorithm, json!({"strict": true}));
            let log = outage(10, &limit, Spread::Moving, fault).log;
            let (total, peak) = (log.admitted.len(), log.most_in(SECOND));
            println!("strict, {fault}, {algorithm}: {total} in all, {peak} in one period");
            assert!(peak <= 1_000 * promised_in_one(algorithm), "{algorithm}, {fault}: {peak}");
            assert!((4_500..=1_000 * promised_in_all(algorithm, 10)).contains(&total), "{total}");
        }
    }
}

#[test]
fn a_strict_machine_refuses_until_its_keeper_is_back() {
    let mut world = World::new(1, 3, &rate(1_000, "sliding_window", json!({"strict": true})));
    world.load(300.0, Spread::Even, SECOND);
    world.keeper = Keeper::Dead;
    world.load(300.0, Spread::Even, Nanos::millis(110));
    world.take_admitted();
    world.load(300.0, Spread::Even, SECOND);
    assert_eq!(world.take_admitted(), 0);
    world.restart_keeper(false);
    world.pass(SECOND);
    world.log.refused = 0;
    world.load(300.0, Spread::Even, SECOND);
    assert_eq!(world.log.refused, 0);
}

#[test]
fn shares_divide_what_was_left_and_then_the_budget() {
    let mut world = World::new(1, 4, &rate(1_000, "fixed_window", json!({"period_ms": 60_000})));
    world.load(100.0, Spread::Even, Nanos::seconds(6));
    world.pass(Nanos::seconds(5));
    let left = 1_000 - world.take_admitted();
    world.keeper = Keeper::Dead;
    world.pass(Nanos::seconds(2));
    world.load(200.0, Spread::Even, Nanos::seconds(20));
    assert_eq!(world.take_admitted(), left);
    world.pass(Nanos::seconds(30));
    world.load(200.0, Spread::Even, Nanos::seconds(20));
    assert_eq!([0, 1, 2, 3].map(|at| world.log.admitted_on(at)), [250; 4]);
}

#[test]
fn shares_smaller_than_a_call_are_carried_over() {
    for algorithm in ALGORITHMS {
        let mut world = World::new(1, 10, &rate(3, algorithm, json!({})));
        world.keeper = Keeper::Dead;
        world.pass(SECOND);
        world.load(200.0, Spread::Even, Nanos::seconds(50));
        let admitted = world.take_admitted();
        assert!((135..=155).contains(&admitted), "{algorithm}: {admitted}");
    }
}

#[test]
fn a_machine_s_share_of_a_key_is_at_least_one_call_in_each_period() {
    for (algorithm, strict) in kinds() {
        let more = json!({"period_ms": 60_000, "per": {"key": "args.0"}, "strict": strict});
        let mut world = World::new(1, 8, &rate(2, algorithm, more));
        assert_eq!(world.admits(&[0], 1_000, 3), 2);
        world.keeper = Keeper::Dead;
        world.pass(Nanos::seconds(2));
        assert_eq!(world.admits(&[0], 1_000, 3), 0, "it knows that this key is spent");
        let each = usize::from(!strict);
        for _ in 0..2 {
            for user in 0..300 {
                assert_eq!(world.admits(&[user as usize % 8], user, 3), each, "{algorithm}");
            }
            assert_eq!(world.admits(&[0, 1, 2, 3, 4, 5, 6, 7], 300, 80), 8 * each, "{algorithm}");
            world.pass(Nanos::seconds(61));
        }
    }
}

#[test]
fn the_share_of_a_machine_that_is_cut_off_is_held_back() {
    for algorithm in ALGORITHMS {
        let mut world = World::new(1, 4, &rate(400, algorithm, json!({})));
        world.machines[3].is_cut_off = true;
        world.load(1_600.0, Spread::Even, Nanos::seconds(3));
        world.take_admitted();
        world.load(1_600.0, Spread::Even, Nanos::seconds(10));
        let (alone, all) = (world.log.admitted_on(3), world.log.admitted.len());
        assert!((950..=1_010).contains(&alone), "{algorithm}: {alone}");
        assert!((3_800..=4_040).contains(&all), "{algorithm}: {all}");
    }
}

#[test]
fn a_machine_that_stays_silent_for_a_minute_loses_its_share() {
    let mut world = World::new(1, 2, &rate(400, "sliding_window", json!({})));
    world.machines[1].is_cut_off = true;
    world.pass(Nanos::seconds(63));
    world.load(1_600.0, Spread::Hot, SECOND);
    assert!(world.log.admitted_on(0) >= 390, "{}", world.log.admitted_on(0));
}

#[test]
fn a_restarted_keeper_hands_out_no_fresh_daily_quota() {
    for algorithm in ALGORITHMS {
        for (has_disk, machines_restart) in [(false, false), (true, false), (true, true)] {
            let limit = rate(1_000, algorithm, json!({"period_ms": DAY_MS}));
            let mut world = World::new(1, 3, &limit);
            world.load(100.0, Spread::Even, Nanos::seconds(6));
            world.pass(Nanos::seconds(5));
            world.restart_keeper(has_disk);
            for at in (0..3).filter(|_| machines_restart) {
                world.replace(at, false);
            }
            world.load(100.0, Spread::Even, Nanos::seconds(20));
            // Machines recall a bucket's fractions rounded up.
            let least = if algorithm == "token_bucket" { 999 } else { 1_000 };
            let admitted = world.take_admitted();
            assert!((least..=1_000).contains(&admitted), "{algorithm}, {has_disk}: {admitted}");
        }
    }
}

#[test]
fn what_a_crash_forgot_and_what_was_spent_meanwhile_both_count() {
    for algorithm in ALGORITHMS {
        for (saved, in_outage, last_back) in [(0, 1, 1), (2, 0, 1), (2, 1, 0), (2, 1, 1)] {
            let mut world = World::new(1, 2, &quota(20, algorithm, false));
            world.admits(&[0], 0, saved);
            world.crash_keeper(|world| _ = world.admits(&[1], 0, 3));
            world.pass(Nanos::seconds(2));
            world.admits(&[0], 0, in_outage);
            world.machines[last_back].is_cut_off = true;
            world.keeper = Keeper::Up;
            world.pass(Nanos::seconds(2));
            world.machines[last_back].is_cut_off = false;
            world.pass(Nanos::seconds(2));
            world.admits(&[0, 1], 0, 40);
            assert_eq!(world.take_admitted(), 20, "{algorithm}, {saved}, {in_outage}, {last_back}");
        }
    }
}

#[test]
fn calls_that_are_admitted_while_a_machine_rejoins_are_reported() {
    let mut world = World::new(1, 2, &quota(2, "sliding_window", false));
    world.keeper = Keeper::Dead;
    world.pass(Nanos::seconds(2));
    world.keeper = Keeper::Up;
    let mut users = 0;
    while world.on_fallback() > 0 {
        world.call(users as usize % 2, users);
        world.pass(Nanos(200_000));
        users += 1;
    }
    world.pass(SECOND);
    let saved = world.pools.values_mut().flat_map(|pool| pool.take_unsaved(usize::MAX));
    assert_eq!(saved.count(), users as usize);
}

#[test]
fn a_silent_machine_does_not_close_a_budget_of_one_call() {
    let more = json!({"period_ms": 3_600_000, "per": {"key": "args.0"}});
    let mut world = World::new(1, 3, &rate(1, "sliding_window", more));
    world.machines[2].is_cut_off = true;
    world.pass(Nanos::seconds(5));
    for turn in 0..40 {
        world.call(turn % 2, turn as u32 / 4);
        world.pass(Nanos::millis(50));
    }
    assert_eq!(world.take_admitted(), 10);
}

#[test]
fn a_restart_with_a_disk_revives_nothing_that_has_run_out() {
    let mut world = World::new(1, 1, &rate(5, "sliding_window", json!({"period_ms": 30_000})));
    let admits = |world: &mut World, calls, seconds| {
        (0..calls).for_each(|_| world.call(0, 0));
        world.pass(Nanos::seconds(seconds));
        world.take_admitted()
    };
    assert_eq!([admits(&mut world, 4, 25), admits(&mut world, 1, 2)], [4, 1]);
    world.restart_keeper(true);
    world.pass(Nanos::seconds(7));
    assert_eq!(admits(&mut world, 9, 1), 4);
}

#[test]
fn a_pool_that_is_full_of_restored_budgets_counts_a_newcomer() {
    let limit = json!({"period_ms": 3_600_000, "per": {"key": "args.0", "max_keys": 4}});
    let limit = rate(5, "sliding_window", limit);
    let mut world = World::new(1, 1, &limit);
    (0..4).for_each(|user| world.call(0, user));
    world.pass(SECOND);
    world.restart_keeper(true);
    world.replace(0, false);
    for _ in 0..30 {
        world.call(0, 9);
        world.pass(Nanos::millis(50));
    }
    assert_eq!(world.take_admitted(), 4 + 5);
}

#[test]
fn a_call_does_not_wait_behind_the_keys_that_a_new_keeper_is_told_of() {
    let more = json!({"period_ms": 3_600_000, "per": {"key": "args.0"}});
    let mut world = World::new(1, 1, &rate(5, "sliding_window", more));
    for user in 0..30_000 {
        world.call(0, user);
        world.pass(Nanos(500_000));
    }
    world.restart_keeper(false);
    world.call(0, 30_000);
    world.pass(Nanos::millis(10));
    world.log = Default::default();
    world.call(0, 30_001);
    world.pass(SECOND);
    assert!(world.log.longest_wait < Nanos::millis(30), "{:?}", world.log.longest_wait);
}

#[test]
fn a_refusal_without_the_keeper_is_not_put_down_to_a_spent_budget() {
    for (strict, cause) in [(false, Cause::FallbackShare), (true, Cause::KeeperUnreachable)] {
        let mut world = World::new(1, 3, &quota(90, "fixed_window", strict));
        assert_eq!(world.admits(&[0, 1, 2], 0, 3), 3);
        world.keeper = Keeper::Dead;
        world.pass(Nanos::seconds(5));
        assert!(world.admits(&[0], 0, 60) < 60);
        assert_eq!(world.log.cause, cause);
    }
}
