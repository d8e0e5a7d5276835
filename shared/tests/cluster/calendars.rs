//! Calendar quotas across a boundary. Every machine's own clock is decades behind the keeper's.

use super::*;
use crate::world::Keeper;

const ALL: [usize; 3] = [0, 1, 2];
/// The first midnight in Kathmandu after the simulation starts, at 08:00 UTC.
const MIDNIGHT: Nanos = Nanos::seconds(1_800_000_000 + 10 * 3_600 + 15 * 60);
/// The 1st of February there.
const FIRST: Nanos = Nanos(MIDNIGHT.0 + 16 * DAY_MS * 1_000_000);

fn monthly(threshold: usize, strict: bool) -> Value {
    let more = json!({"calendar": "month", "time_zone": "Asia/Kathmandu", "strict": strict,
                      "per": {"key": "args.0"}});
    rate(threshold, "fixed_window", more)
}

/// Machines that have run a monthly quota until so many seconds before its end.
fn before_the_first(seed: u64, limit: &Value, seconds: u64) -> World {
    let mut world = World::new(seed, 3, limit);
    world.skip(FIRST - world.now - Nanos::seconds(seconds + 20));
    world.pass(Nanos::seconds(20));
    world
}

fn assert_points_at(boundary: Nanos, world: &mut World, at: usize) {
    let wait = world.ask(at, 0).unwrap_err().unwrap();
    let error = (world.now + wait).0.abs_diff(boundary.0);
    // A machine's clock is up to 0.05% fast or slow.
    assert!(error < 100_000_000, "machine {at} is {error} ns off");
}

#[test]
fn each_month_admits_exactly_its_quota_under_a_load_that_crosses_the_boundary() {
    for (seed, strict) in (0..6).map(|seed| (seed, seed % 2 == 1)) {
        // In the first month there is some left, so machines hold leases when it ends.
        let mut world = before_the_first(seed, &monthly(3_000, strict), 3);
        world.load(500.0, Spread::Even, Nanos::seconds(3) - Nanos::millis(2));
        assert!(world.take_admitted() > 1_300 && world.log.refused == 0);
        world.pass(Nanos::millis(2));
        world.take_admitted();
        world.load(500.0, Spread::Even, Nanos::seconds(12));
        assert_eq!(world.take_admitted(), 3_000, "seed {seed}");
    }
}

#[test]
fn a_spent_month_is_refused_until_its_boundary_on_every_machine_and_no_longer() {
    for strict in [false, true] {
        let mut world = before_the_first(1, &monthly(50, strict), 30);
        assert_eq!(world.drain(&[0], 0, 80), 50);
        // The second refusal is from what the machine has heard.
        [0, 1, 1, 2, 2].into_iter().for_each(|at| assert_points_at(FIRST, &mut world, at));
        world.pass(FIRST - world.now - Nanos::millis(100));
        assert_eq!(world.admits(&ALL, 0, 6), 0);
        world.pass(FIRST - world.now + Nanos::millis(20));
        assert_eq!(world.admits(&ALL, 0, 80), 50);
        assert_points_at(FIRST + Nanos::millis(28 * DAY_MS), &mut world, 1);
    }
}

#[test]
fn a_machine_whose_clock_is_wrong_moves_no_boundary() {
    let limit = monthly(50, false);
    let mut world = before_the_first(1, &limit, 60);
    let ahead = world.add_machine();
    world.set_time_of_day(ahead, FIRST + Nanos::millis(400 * DAY_MS));
    world.push(ahead, &limit, None);
    assert_eq!(world.drain(&[ahead], 0, 80), 50);
    [0, ahead].into_iter().for_each(|at| assert_points_at(FIRST, &mut world, at));
    world.pass(FIRST - world.now + Nanos::millis(20));
    assert_eq!(world.drain(&[0, ahead], 0, 80), 50);
}

#[test]
fn shares_end_at_the_boundary_and_only_the_new_month_s_debts_are_charged_to_it() {
    for restarts in [false, true] {
        let mut world = before_the_first(1, &monthly(90, false), 20);
        assert_eq!(world.admits(&ALL, 0, 30), 30);
        world.pass(Nanos::seconds(3));
        world.keeper = Keeper::Dead;
        world.pass(Nanos::seconds(3));
        assert!((58..=63).contains(&world.admits(&ALL, 0, 150)));
        if restarts {
            ALL.into_iter().for_each(|at| world.replace(at, true));
            world.pass(SECOND);
            assert_eq!(world.admits(&ALL, 0, 30), 0);
        }
        world.pass(FIRST - world.now + Nanos::millis(50));
        assert_eq!(world.admits(&[0], 0, 50), 30);
        world.restart_keeper(false);
        world.pass(Nanos::seconds(12));
        assert_eq!(world.drain(&ALL, 0, 150), 60);
    }
}

#[test]
fn a_new_keeper_is_told_of_this_month_and_not_of_the_last() {
    for has_disk in [false, true] {
        let mut world = before_the_first(1, &monthly(50, false), 40);
        assert_eq!(world.admits(&ALL, 0, 30), 30);
        world.restart_keeper(has_disk);
        world.pass(Nanos::seconds(12));
        assert_eq!(world.drain(&ALL, 0, 80), 20);
        world.keeper = Keeper::Dead;
        world.pass(FIRST - world.now - Nanos::millis(500));
        world.restart_keeper(has_disk);
        world.pass(Nanos::seconds(12));
        assert_eq!(world.drain(&ALL, 0, 80), 50);
    }
}

#[test]
fn a_debt_beyond_the_quota_is_not_paid_out_of_the_next_month() {
    let limit = with_no_key(monthly(60, false));
    let mut world = before_the_first(1, &limit, 100);
    world.machines[2].is_cut_off = true;
    // The keeper takes it for dead, and gives its share to the others.
    world.pass(Nanos::seconds(70));
    assert_eq!(world.drain(&[0, 1], 0, 80) + world.admits(&[2], 0, 80), 80);
    world.machines[2].is_cut_off = false;
    world.pass(FIRST - world.now + Nanos::millis(20));
    assert_eq!(world.drain(&ALL, 0, 100), 60);
}

fn with_no_key(mut limit: Value) -> Value {
    limit["per"] = Value::Null;
    limit
}
