//! `count_statuses` across machines: five failed logins for each user, and then a ban.

use super::*;

fn five_failures(algorithm: &str, strict: bool) -> Value {
    let more = json!({"period_ms": 600_000, "per": {"key": "query.user"}, "count_statuses": [401],
        "ban_ms": 3_600_000, "strict": strict});
    rate(5, algorithm, more)
}

fn fleet(seed: u64, algorithm: &str, strict: bool) -> World {
    World::new(seed, 3, &five_failures(algorithm, strict))
}

impl World {
    /// One login, which gets `status` if it is admitted.
    fn log_in(&mut self, at: usize, status: u16) -> bool {
        let is_admitted = self.ask(at, 0).is_ok();
        self.answer(status);
        is_admitted
    }

    /// How many more logins can fail.
    fn failures_left(&mut self) -> usize {
        (0..9).filter(|call| self.log_in(call % 3, 401)).count()
    }

    /// So many at once, to a service that answers each 100 ms. Returns the most that it had at a time.
    fn rush(&mut self, calls: usize, status: u16) -> usize {
        (0..calls).for_each(|call| self.call(call % 3, 0));
        let round = |_| {
            self.pass(Nanos::millis(100));
            let in_flight = self.in_flight.len();
            self.answer(status);
            in_flight
        };
        (0..110).map(round).max().unwrap()
    }
}

#[test]
fn only_failures_spend_and_the_call_after_the_fifth_starts_a_ban() {
    for (seed, (algorithm, strict)) in (0..).zip(kinds()) {
        let mut world = fleet(seed, algorithm, strict);
        for failure in 0..5 {
            assert!((0..20).all(|call| world.log_in(call % 3, 200)), "{algorithm}, {strict}");
            assert!(world.log_in(failure % 3, 401));
        }
        assert_eq!(world.ask(0, 0), Err(Some(Nanos::seconds(3_600))), "{algorithm}, {strict}");
        assert_eq!(world.ask(0, 1), Ok(()));
    }
}

#[test]
fn five_of_a_hundred_simultaneous_guesses_reach_the_service() {
    for (seed, (algorithm, strict)) in (0..24).zip(kinds().cycle()) {
        let mut world = fleet(seed, algorithm, strict);
        world.rush(100, 401);
        assert_eq!((world.log.admitted.len(), world.log.refused), (5, 95), "{algorithm}, {strict}");
        assert!(world.log.longest_wait < Nanos::millis(500), "{:?}", world.log.longest_wait);
        assert!(world.log.retry_after > Some(Nanos::seconds(3_500)));
    }
}

#[test]
fn a_whole_office_logs_in_at_once_and_is_not_banned() {
    for (seed, (algorithm, strict)) in (0..24).zip(kinds().cycle()) {
        let mut world = fleet(seed, algorithm, strict);
        assert_eq!(world.rush(100, 200), 5);
        assert_eq!(
            (world.log.admitted.len(), world.log.refused),
            (100, 0),
            "{algorithm}, {strict}"
        );
        assert_eq!(world.failures_left(), 5);
    }
}

#[test]
fn calls_that_hang_keep_others_waiting_for_ten_seconds_and_start_no_ban() {
    let mut world = fleet(1, "sliding_window", false);
    assert_eq!(world.admits(&[0], 0, 5), 5);
    for at in [0, 1] {
        assert_eq!(world.ask(at, 0), Err(Some(SECOND)));
    }
    assert!((Nanos::seconds(10)..Nanos::seconds(11)).contains(&world.log.longest_wait));
    world.answer(200);
    assert!(world.log_in(1, 200));
}

#[test]
fn without_the_keeper_successes_still_spend_nothing_and_failures_are_reported_later() {
    let mut world = fleet(1, "sliding_window", false);
    world.keeper = world::Keeper::Dead;
    world.pass(Nanos::seconds(2));
    assert!((0..30).all(|call| world.log_in(call % 3, 200)));
    let failures = (0..5).filter(|_| world.log_in(0, 401)).count();
    assert!((1..=2).contains(&failures), "{failures}");
    world.keeper = world::Keeper::Up;
    world.pass(Nanos::seconds(3));
    assert_eq!(failures + world.failures_left(), 5);
}

#[test]
fn logins_that_succeed_while_the_keeper_restarts_are_no_failures() {
    for (has_disk, (algorithm, strict)) in kinds().flat_map(|it| [(true, it), (false, it)]) {
        let mut world = fleet(1, algorithm, strict);
        assert!(world.log_in(0, 401));
        assert_eq!(world.admits(&[0, 1], 0, 4), 4);
        world.keeper = world::Keeper::Dead;
        world.answer(200);
        world.pass(SECOND);
        world.restart_keeper(has_disk);
        world.pass(Nanos::seconds(12));
        assert_eq!(world.failures_left(), 4, "{algorithm}, {strict}, {has_disk}");
    }
}

#[test]
fn lost_messages_turn_no_success_into_a_failure() {
    for (seed, (algorithm, strict)) in (0..12).zip(kinds().cycle()) {
        let mut world = fleet(seed, algorithm, strict);
        world.loss = 0.1;
        world.rush(40, 200);
        world.loss = 0.0;
        world.pass(Nanos::seconds(6));
        assert_eq!(world.failures_left(), 5, "{algorithm}, {strict}");
    }
}

#[test]
fn the_places_of_a_killed_machine_come_free_and_start_no_ban() {
    let mut world = fleet(1, "sliding_window", false);
    assert_eq!(world.admits(&[0], 0, 5), 5);
    world.in_flight.clear();
    world.replace(0, false);
    assert!(world.log_in(1, 200));
    assert_eq!(world.failures_left(), 5);
}

#[test]
fn calls_do_not_hold_each_other_up_with_the_places_of_two_limits() {
    let limits = json!(["sliding_window", "fixed_window"].map(|it| five_failures(it, false)));
    for seed in 0..4 {
        let mut world = World::new(seed, 3, &limits);
        world.rush(60, 200);
        assert_eq!((world.log.admitted.len(), world.log.refused), (60, 0), "{seed}");
        assert!(world.log.longest_wait < Nanos::seconds(5), "{:?}", world.log.longest_wait);
    }
}

#[test]
fn guesses_that_cannot_wait_get_no_more_places_than_there_are() {
    let mut world = fleet(1, "sliding_window", false);
    for call in 0..100 {
        world.call(call % 3, 0);
        world.hurry(call % 3);
        world.pass(Nanos::millis(40));
    }
    // Each machine may take one before it hears of the others'.
    assert!((5..=7).contains(&world.in_flight.len()), "{}", world.in_flight.len());
}

#[test]
fn an_edit_of_count_statuses_counts_each_call_once() {
    let all = rate(200, "token_bucket", json!({"period_ms": DAY_MS}));
    let mut failures = all.clone();
    failures["count_statuses"] = json!([401]);
    let mut world = World::new(1, 1, &failures);
    let mut admitted = 0;
    for (limit, calls) in [(&failures, 20), (&all, 20), (&failures, 200)] {
        world.push(0, limit, None);
        admitted += (0..calls).filter(|_| world.log_in(0, 401)).count();
    }
    assert_eq!(admitted, 200);
}

#[test]
fn calls_do_not_hold_each_other_up_with_the_places_of_a_canary_and_its_stored_rule() {
    let mut stricter = five_failures("sliding_window", false);
    stricter["threshold"] = 4.into();
    for seed in 0..4 {
        let mut world = fleet(seed, "sliding_window", false);
        (0..3).for_each(|at| world.push(at, &stricter, Some("token")));
        world.pass(SECOND);
        world.rush(45, 200);
        assert_eq!((world.log.admitted.len(), world.log.refused), (45, 0), "{seed}");
        assert!(world.log.longest_wait < Nanos::seconds(5), "{:?}", world.log.longest_wait);
    }
}

#[test]
fn a_login_on_a_new_machine_waits_for_a_flood_of_bans_only_until_the_timeout() {
    use tidegate_shared::protocol::cluster::{KeyDigest, Pause, PoolConfig, Request};

    let mut world = fleet(1, "sliding_window", false);
    (0..3).for_each(|at| world.stop(at));
    let now = world.now.0 / 1_000_000;
    let (_, bans) = world.pools.iter_mut().find(|(name, _)| name.contains("bans")).unwrap();
    let terms = PoolConfig { period_ms: 1_000, max_keys: 100_000, ..PoolConfig::default() };
    let mut request = Request { terms, cursor: u64::MAX - 1, ..Request::default() };
    request.epoch = bans.answer("flooded", &request, now).epoch;
    let ban = |key| Pause { key: KeyDigest(key), ms: 3_600_000, age_ms: 0 };
    request.pauses = (0..100_000).map(ban).collect();
    bans.answer("flooded", &request, now);

    let new = world.add_machine();
    world.push(new, &five_failures("sliding_window", false), None);
    assert!(world.log_in(new, 200));
    let waited = world.log.longest_wait;
    assert!((Nanos::millis(90)..Nanos::millis(110)).contains(&waited), "{waited:?}");
}
