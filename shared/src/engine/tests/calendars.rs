//! Calendar quotas on one machine, whose time of day the test sets.

use jiff::{Timestamp, ToSpan};

use super::keys::user;
use super::succession::{DAY, canary, stored};
use super::*;
use crate::rule::fields::Zone;

const MINUTE: u64 = 60_000;
const HOUR: u64 = 60 * MINUTE;

/// An engine, and its system's clock in milliseconds since 1970.
struct Machine {
    bench: Bench,
    wall: u64,
}

fn at(time: &str) -> u64 {
    time.parse::<Timestamp>().unwrap().as_millisecond().cast_unsigned()
}

fn quota(unit: &str, more: Value) -> Value {
    rate(3, with(json!({"calendar": unit, "per": {"key": "query.user"}}), more))
}

impl Machine {
    fn new(limit: &Value, wall: u64) -> Self {
        let mut bench = Bench::new(&[]);
        bench.engine.host().record_wall(Nanos::millis(wall), bench.now);
        bench.run([stored(limit)]);
        Self { bench, wall }
    }

    fn pass(&mut self, ms: u64) {
        self.bench.pass(ms);
        self.set_clock(self.wall + ms);
    }

    fn pass_until(&mut self, time: &str) {
        self.pass(at(time) - self.wall);
    }

    /// With what the agent does several times a second.
    fn set_clock(&mut self, wall: u64) {
        let Bench { engine, now, .. } = &self.bench;
        self.wall = wall;
        engine.host().record_wall(Nanos::millis(wall), *now);
        (0..16).for_each(|_| engine.maintain(*now));
    }

    fn admits(&self, calls: usize) -> usize {
        self.bench.admits(&user("kim"), calls)
    }

    fn retry_after(&self) -> Option<Nanos> {
        self.bench.refusal(&get(&user("kim"))).1
    }

    /// The next process, after a reboot.
    fn restarted(&self, limit: &Value, wall: u64) -> Self {
        let clocks = |now, wall| Clocks { now, wall: Nanos::millis(wall), boot: None };
        let mut bytes = Vec::new();
        self.bench.engine.save(clocks(self.bench.now, self.wall), &mut bytes).unwrap();
        let mut bench = Bench { now: Nanos(1 << 56), ..Bench::new(&[]) };
        let saved = SavedCounts::open(&bytes[..], bench.engine.host()).unwrap();
        bench.engine.host().record_wall(Nanos::millis(wall), bench.now);
        bench.run([stored(limit)]);
        saved.restore(&bench.engine, clocks(bench.now, wall)).unwrap();
        Self { bench, wall }
    }
}

#[test]
fn a_quota_starts_afresh_exactly_when_jiff_says_that_the_date_changes() {
    let mut random = fastrand::Rng::with_seed(7);
    let zones = ["UTC", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe", "Europe/Dublin"];
    for (zone, unit) in zones.iter().flat_map(|it| ["day", "week", "month"].map(|unit| (it, unit)))
    {
        let per = random.choice([json!({"key": "query.user"}), Value::Null]).unwrap();
        let limit = quota(unit, json!({"time_zone": zone, "per": per}));
        let rules = Zone::named(zone).unwrap().rules();
        let next_boundary = |wall: u64| {
            let time = Timestamp::from_millisecond(wall.cast_signed()).unwrap();
            let today = rules.to_datetime(time).date();
            let first = match unit {
                "day" => today + 1.day(),
                "week" => today.nth_weekday(1, jiff::civil::Weekday::Monday).unwrap(),
                _ => today.last_of_month() + 1.day(),
            };
            rules.to_timestamp(first.into()).unwrap().as_millisecond().cast_unsigned()
        };
        let mut machine = Machine::new(&limit, at("2027-01-01T12:00Z"));
        let (mut ends, mut left) = (next_boundary(machine.wall), 3);
        for _ in 0..600 {
            let rest = ends - machine.wall;
            let gap = random.choice([rest, rest - 1, rest / 2, rest / 9, rest + DAY]).unwrap();
            match random.u8(..8) {
                0 => machine = machine.restarted(&limit, machine.wall + gap),
                _ => machine.pass(gap),
            }
            if machine.wall >= ends {
                (ends, left) = (next_boundary(machine.wall), 3);
            }
            let (calls, case) = (random.usize(..4), format!("{unit} in {zone}, {}", machine.wall));
            assert_eq!(machine.admits(calls), calls.min(left), "{case}");
            left -= calls.min(left);
            if left == 0 {
                assert_eq!(machine.retry_after(), ms(ends - machine.wall), "{case}");
            }
        }
    }
}

#[test]
fn an_hour_that_is_repeated_has_a_quota_of_its_own() {
    let limit = quota("hour", json!({"time_zone": "America/New_York"}));
    let mut machine = Machine::new(&limit, at("2024-11-03T01:40-04"));
    assert_eq!((machine.admits(5), machine.retry_after()), (3, ms(20 * MINUTE)));
    machine.pass(20 * MINUTE);
    assert_eq!((machine.admits(5), machine.retry_after()), (3, ms(HOUR)));
}

#[test]
fn callers_are_told_the_length_of_this_month_and_the_time_to_its_end() {
    let machine = Machine::new(&quota("month", json!({})), at("2027-02-27T00:00Z"));
    assert_eq!(machine.admits(1), 1);
    let Bench { engine, now, .. } = &machine.bench;
    let (_, told) = engine.tightest_rate(&get(&user("kim")).call(), *now).unwrap();
    let (period, more_after) = (Nanos::millis(28 * DAY), Nanos::millis(2 * DAY));
    assert_eq!(told, Remaining { threshold: 3, period, remaining: 2, more_after });
}

#[test]
fn a_clock_that_is_wrong_for_a_moment_changes_nothing() {
    let mut machine = Machine::new(&quota("month", json!({})), at("2027-01-15T00:00Z"));
    assert_eq!(machine.admits(5), 3);
    for wrong in ["2027-03-01T00:00Z", "1970-01-02T00:00Z"] {
        let right = machine.wall;
        machine.set_clock(at(wrong));
        machine.pass(50_000);
        assert_eq!(machine.retry_after(), ms(at("2027-02-01T00:00Z") - right - 50_000));
        machine.set_clock(right + 50_000);
        assert_eq!(machine.admits(5), 0);
    }
}

#[test]
fn a_clock_that_is_set_back_over_a_boundary_does_not_cross_it_again() {
    let mut machine = Machine::new(&quota("month", json!({})), at("2027-02-01T00:00Z"));
    assert_eq!(machine.admits(5), 3);
    machine.set_clock(at("2027-01-31T22:00Z"));
    machine.pass(MINUTE);
    assert_eq!(machine.admits(5), 0);
    machine.pass_until("2027-02-28T23:59Z");
    assert_eq!(machine.retry_after(), ms(MINUTE));
    machine.pass(MINUTE);
    assert_eq!(machine.admits(5), 3);
}

#[test]
fn a_clock_that_was_years_ahead_keeps_its_counts_only_until_the_next_true_boundary() {
    let limit = quota("day", json!({}));
    let mut machine = Machine::new(&limit, at("2035-06-01T12:00Z"));
    assert_eq!(machine.admits(2), 2);
    let restarted = machine.restarted(&limit, at("2027-01-15T18:00Z"));
    machine.set_clock(at("2027-01-15T17:59Z"));
    machine.pass(MINUTE);
    for mut machine in [machine, restarted] {
        assert_eq!((machine.admits(5), machine.retry_after()), (1, ms(6 * HOUR)));
        machine.pass(6 * HOUR);
        assert_eq!(machine.admits(5), 3);
    }
}

#[test]
fn a_machine_that_was_suspended_catches_up_within_a_minute() {
    let mut machine = Machine::new(&quota("month", json!({"per": null})), at("2027-01-02T00:00Z"));
    assert_eq!(machine.admits(5), 3);
    machine.set_clock(at("2027-01-30T23:59Z"));
    machine.pass(MINUTE);
    assert_eq!(machine.retry_after(), ms(DAY));
    machine.set_clock(at("2027-02-27T23:59Z"));
    machine.pass(MINUTE);
    assert_eq!((machine.admits(5), machine.retry_after()), (3, ms(DAY)));
}

#[test]
fn an_edit_or_a_canary_keeps_the_counts_unless_it_changes_the_unit_or_the_zone() {
    let limit = quota("month", json!({}));
    for (more, admitted) in [
        (json!({"threshold": 4}), 1),
        (json!({"algorithm": "fixed_window", "time_zone": "utc"}), 0),
        (json!({"time_zone": "Asia/Tokyo"}), 3),
        (json!({"calendar": "week"}), 3),
    ] {
        let other = with(limit.clone(), more);
        for versions in [vec![stored(&other)], vec![stored(&limit), canary(&other)]] {
            let mut machine = Machine::new(&limit, at("2027-01-15T00:00Z"));
            assert_eq!(machine.admits(5), 3);
            machine.pass(DAY);
            machine.bench.run(versions);
            assert_eq!(machine.admits(5), admitted, "{other}");
        }
    }
}

#[test]
fn the_names_of_pools_stay_as_they_are_stored() {
    let name = |more| {
        let limit = rate(5, with(json!({"scope": "cluster"}), more));
        pool_name("id", None, &stored(&limit).rule.limits, 0)
    };
    assert_eq!(name(json!({"period_ms": DAY})), "008c26e3a94bae44ff15553329c20da1");
    assert_eq!(name(json!({"calendar": "month"})), "9ffd63b603f0729442ca1dd8633194ea");
}
