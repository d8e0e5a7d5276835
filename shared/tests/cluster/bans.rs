//! Bans that hold on all machines.

use super::*;

const HOUR: Nanos = Nanos::seconds(3_600);

/// Three calls in 10 seconds for each user, and then a ban.
fn banning(algorithm: &str, ban_ms: u64) -> Value {
    rate(3, algorithm, json!({"period_ms": 10_000, "per": {"key": "args.0"}, "ban_ms": ban_ms}))
}

/// Three machines, where the first has banned user 0 for an hour, and the count has run out.
fn with_ban(algorithm: &str) -> World {
    let mut world = World::new(1, 3, &banning(algorithm, 3_600_000));
    assert_eq!(world.admits(&[0], 0, 4), 3, "{algorithm}");
    assert_eq!(world.log.retry_after, Some(HOUR));
    world.pass(Nanos::seconds(12));
    world
}

#[test]
fn a_ban_reaches_every_machine_within_a_second_and_holds_without_the_keeper() {
    for algorithm in ALGORITHMS {
        let mut world = World::new(1, 3, &banning(algorithm, 60_000));
        assert_eq!(world.admits(&[0], 0, 4), 3);
        world.pass(Nanos::millis(500));
        world.keeper = world::Keeper::Dead;
        world.pass(Nanos::seconds(30));
        assert_eq!([0, 1].map(|user| world.admits(&[0, 1, 2], user, 3)), [0, 3], "{algorithm}");
        let left = world.ask(2, 0).unwrap_err().unwrap();
        assert!((Nanos::seconds(29)..Nanos::seconds(30)).contains(&left), "{left:?}");
        // Those calls have not lengthened it.
        world.keeper = world::Keeper::Up;
        world.pass(Nanos::seconds(30));
        assert_eq!(world.admits(&[0, 1, 2], 0, 3), 3, "{algorithm}");
    }
}

#[test]
fn a_new_machine_refuses_a_banned_users_first_call_among_thousands_of_bans() {
    let mut world = World::new(1, 1, &banning("sliding_window", 3_600_000));
    for user in 0..2_500 {
        (0..4).for_each(|_| world.call(0, user));
    }
    world.pass(Nanos::seconds(12));
    for user in [0, 1_200, 2_499] {
        let new = world.add_machine();
        world.push(new, &banning("sliding_window", 3_600_000), None);
        assert!(world.ask(new, user).unwrap_err() > Some(Nanos::seconds(3_500)));
        assert_eq!(world.ask(new, 2_500), Ok(()));
    }
}

#[test]
fn a_ban_outlives_the_keeper_or_the_machines_or_both_given_a_disk() {
    for (has_disk, keeps_state, is_replaced) in
        [(false, false, false), (true, false, true), (false, true, true)]
    {
        let mut world = with_ban("sliding_window");
        world.restart_keeper(has_disk);
        (0..3).filter(|_| is_replaced).for_each(|at| world.replace(at, keeps_state));
        world.pass(SECOND);
        let new = world.add_machine();
        world.push(new, &banning("sliding_window", 3_600_000), None);
        let left = world.ask(new, 0).unwrap_err().unwrap();
        assert!((Nanos::seconds(3_585)..Nanos::seconds(3_588)).contains(&left), "{left:?}");
    }
}

#[test]
fn a_refusal_for_what_is_only_out_of_reach_starts_no_ban() {
    let limit = rate(20, "sliding_window", json!({"period_ms": DAY_MS, "ban_ms": DAY_MS}));
    let mut world = World::new(1, 4, &limit);
    world.machines[3].is_cut_off = true;
    world.pass(Nanos::seconds(5));
    assert_eq!([0, 3].map(|at| world.admits(&[at], 0, 30)), [15, 5]);
    assert!(world.log.retry_after <= Some(Nanos::seconds(2)));

    // What the first machine has leased comes back, and only then is the budget spent.
    let limit = rate(1_000, "sliding_window", json!({"period_ms": DAY_MS, "ban_ms": 2 * DAY_MS}));
    let mut world = World::new(1, 2, &limit);
    let first = world.admits(&[0], 0, 100) + world.admits(&[1], 0, 1_000);
    assert!(first < 1_000 && world.log.retry_after <= Some(Nanos::seconds(2)), "{first}");
    world.pass(Nanos::seconds(6));
    assert_eq!(first + world.admits(&[1], 0, 100), 1_000);
    assert!(world.log.retry_after > Some(Nanos::millis(DAY_MS)));
}

#[test]
fn a_flood_on_a_leased_budget_is_banned_in_its_first_seconds() {
    for (algorithm, strict) in kinds() {
        let mut world =
            World::new(1, 4, &rate(400, algorithm, json!({"ban_ms": 60_000, "strict": strict})));
        world.load(200.0, Spread::Moving, Nanos::seconds(5));
        assert!(world.log.retry_after < Some(Nanos::seconds(3)), "{algorithm}, {strict}");
        world.load(2_000.0, Spread::Even, Nanos::seconds(2));
        world.take_admitted();
        world.load(100.0, Spread::Even, Nanos::seconds(3));
        assert_eq!(world.take_admitted(), 0, "{algorithm}, {strict}");
    }
}

#[test]
fn a_shorter_ban_cuts_those_that_have_begun_and_the_next_is_shared_again() {
    let mut world = with_ban("sliding_window");
    (0..3).for_each(|at| world.push(at, &banning("sliding_window", 20_000), None));
    let new = world.add_machine();
    world.push(new, &banning("sliding_window", 20_000), None);
    assert!(world.ask(new, 0).unwrap_err() < Some(Nanos::seconds(9)));
    world.pass(Nanos::seconds(9));
    assert_eq!(world.admits(&[new], 0, 4), 3);
    world.pass(Nanos::seconds(12));
    assert_eq!(world.admits(&[0, 1, 2], 0, 3), 0);
}

#[test]
fn a_disable_on_all_machines_lifts_bans_and_one_on_a_machine_does_not() {
    let mut world = with_ban("fixed_window");
    world.change(|rule| rule.disabled_at = 1);
    assert_eq!(world.admits(&[0, 1, 2], 0, 3), 0);
    world.change(|rule| (rule.disabled_at, rule.lifted_at) = (2, 2));
    assert_eq!(world.admits(&[0, 1, 2], 0, 3), 3);
}

#[test]
fn a_monitors_ban_and_a_canarys_end_with_them_and_the_stored_rules_go_on() {
    let mut world = with_ban("sliding_window");
    world.change(|rule| rule.monitors = true);
    assert_eq!(world.admits(&[0], 1, 40), 40);
    world.change(|rule| rule.monitors = false);
    world.pass(Nanos::seconds(22));
    assert_eq!([0, 1].map(|user| world.admits(&[0, 1], user, 2)), [0, 2]);

    let mut stricter = banning("sliding_window", 3_600_000);
    stricter["threshold"] = 1.into();
    world.push(0, &stricter, Some("token"));
    assert_eq!([0, 2].map(|user| world.admits(&[0], user, 2)), [0, 1]);
    world.pass(Nanos::seconds(12));
    assert_eq!([0, 1].map(|at| world.admits(&[at], 2, 1)), [0, 1]);
    world.push(0, &banning("sliding_window", 3_600_000), None);
    assert_eq!([0, 2].map(|user| world.admits(&[0], user, 1)), [0, 1]);
}

#[test]
fn a_call_just_after_the_budget_has_room_again_starts_no_ban() {
    let more = json!({"period_ms": 600_000, "per": {"key": "args.0"}, "ban_ms": 3_600_000});
    for algorithm in ["sliding_window", "fixed_window"] {
        let mut world = World::new(1, 3, &rate(2, algorithm, more.clone()));
        for pause_ms in [599_900, 200] {
            assert_eq!(world.ask(0, 0), Ok(()));
            world.pass(Nanos::millis(pause_ms));
        }
        assert!(world.ask(0, 0).err().flatten() < Some(Nanos::seconds(2)), "{algorithm}");
    }
}
