//! `count_statuses` across machines: five failed logins for each user, and then a ban.

use super::*;

fn fleet(seed: u64, algorithm: &str, strict: bool) -> World {
    let more = json!({"period_ms": 600_000, "per": {"key": "query.user"}, "count_statuses": [401],
        "ban_ms": 3_600_000, "strict": strict});
    World::new(seed, 3, &rate(5, algorithm, more))
}

impl World {
    /// One login, which gets `status` if it is admitted.
    fn log_in(&mut self, at: usize, status: u16) -> bool {
        let is_admitted = self.ask(at, 0).is_ok();
        self.answer(status);
        is_admitted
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
        assert_eq!((0..9).filter(|call| world.log_in(call % 3, 401)).count(), 5);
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
    assert_eq!(failures + (0..9).filter(|call| world.log_in(call % 3, 401)).count(), 5);
}
