use serde_json::{Value, json};

use super::CalendarUnit::*;
use super::*;
use crate::rule::Rule;

fn ms(time: &str) -> u64 {
    time.parse::<Timestamp>().unwrap().as_millisecond().cast_unsigned()
}

fn read(options: Value) -> Result<Rule, String> {
    let mut limit = json!({"kind": "rate", "threshold": 1_000});
    limit.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    let rule = json!({"name": "r", "type": "web", "targets": [{"path": "/"}], "limits": [limit]});
    Rule::from_input(&rule).map_err(|problems| problems.to_string())
}

#[test]
fn windows_follow_the_clocks_of_their_zone() {
    // Changes of the clocks are from the past, which a new release of the database leaves alone.
    for (unit, zone, start, end) in [
        (Month, "UTC", "2027-02-01T00:00Z", "2027-03-01T00:00Z"),
        (Month, "UTC", "2028-02-01T00:00Z", "2028-03-01T00:00Z"),
        (Month, "Europe/Berlin", "2024-10-01T00:00+02", "2024-11-01T00:00+01"),
        (Week, "Asia/Tokyo", "2026-12-28T00:00+09", "2027-01-04T00:00+09"),
        (Day, "America/New_York", "2024-03-10T00:00-05", "2024-03-11T00:00-04"),
        (Day, "America/New_York", "2024-11-03T00:00-04", "2024-11-04T00:00-05"),
        // A midnight that does not exist, one that comes twice, and one that is put off.
        (Day, "America/Havana", "2024-03-10T01:00-04", "2024-03-11T00:00-04"),
        (Day, "America/Havana", "2024-11-03T00:00-04", "2024-11-04T00:00-05"),
        (Day, "America/Santiago", "2024-04-06T00:00-03", "2024-04-07T00:00-04"),
        // The 30th was left out.
        (Day, "Pacific/Apia", "2011-12-29T00:00-10", "2011-12-31T00:00+14"),
        (Hour, "Asia/Kathmandu", "2027-01-01T09:00+05:45", "2027-01-01T10:00+05:45"),
        (Hour, "America/New_York", "2024-03-10T01:00-05", "2024-03-10T03:00-04"),
        (Hour, "America/New_York", "2024-11-03T01:00-04", "2024-11-03T01:00-05"),
        (Hour, "America/New_York", "2024-11-03T01:00-05", "2024-11-03T02:00-05"),
        // Its clocks change by half an hour.
        (Hour, "Australia/Lord_Howe", "2024-04-07T01:00+11", "2024-04-07T02:00+10:30"),
        (Hour, "Australia/Lord_Howe", "2024-10-06T02:30+11", "2024-10-06T03:00+11"),
    ] {
        let calendar = Calendar { unit, zone: Zone::named(zone).unwrap() };
        let window = Window { start: ms(start), end: ms(end) };
        for time in [window.start, window.start.midpoint(window.end), window.end - 1] {
            assert_eq!(calendar.window_at(time), window, "{calendar} from {start}");
        }
    }
}

#[test]
fn every_zone_s_windows_are_those_of_jiff_s_own_arithmetic() {
    let mut random = fastrand::Rng::with_seed(7);
    for zone in Zone::all() {
        let rules = zone.rules();
        assert_eq!(rules.iana_name(), Some(zone.name()));
        let from = Timestamp::from_second(random.i64(1_790_000_000..2_500_000_000)).unwrap();
        let change = rules.following(from).next().map_or(from, |change| change.timestamp());
        let time =
            (change + random.i64(-90_000..90_000).seconds()).to_zoned_datetime(rules.clone());
        let window = |unit| {
            let window =
                Calendar { unit, zone }.window_at(time.timestamp().as_millisecond() as u64);
            [window.start, window.end].map(|ms| Timestamp::from_millisecond(ms as i64).unwrap())
        };
        let monday = time.date() - time.weekday().to_monday_zero_offset().days();
        for (unit, first, length) in [
            (Day, time.date(), 1.day()),
            (Week, monday, 1.week()),
            (Month, time.date().first_of_month(), 1.month()),
        ] {
            let start_of = |day: jiff::civil::Date| rules.to_timestamp(day.into()).unwrap();
            assert_eq!(window(unit), [first, first + length].map(start_of), "{unit:?} of {time}");
        }
        let [start, end] = window(Hour);
        assert!(start <= time.timestamp() && time.timestamp() < end, "{time}");
        assert!(end <= start + 90.minutes(), "{time}");
        assert!(
            [start, end].iter().all(|it| *it == change || rules.to_datetime(*it).minute() == 0)
        );
    }
}

#[test]
fn any_reading_of_a_clock_is_in_a_window() {
    let calendar = Calendar { unit: Month, zone: Zone::named("Pacific/Kiritimati").unwrap() };
    for time in [0, ms("9999-12-30T00:00Z"), 1 << 62, u64::MAX - 1] {
        assert!(calendar.window_at(time).contains(time), "{time}");
    }
}

#[test]
fn a_calendar_is_stored_and_told_as_it_is_meant() {
    for (given, stored, words) in [
        (json!({"calendar": "month"}), r#""calendar":"month"}"#, "a calendar month (UTC) on each"),
        (json!({"calendar": "Day", "time_zone": "utc"}), r#""calendar":"day"}"#, "day (UTC)"),
        (
            json!({"calendar": "week", "time_zone": "europe/BERLIN", "algorithm": "fixed_window"}),
            r#""algorithm":"fixed_window","calendar":"week","time_zone":"Europe/Berlin"}"#,
            "a calendar week (Europe/Berlin) on each",
        ),
    ] {
        let rule = read(given).unwrap();
        let json = rule.to_json()["limits"][0].to_string();
        assert_eq!(json, format!(r#"{{"kind":"rate","threshold":1000,{stored}"#));
        assert!(rule.sentence().contains(words), "{}", rule.sentence());
    }
}

#[test]
fn what_cannot_go_with_a_calendar_is_refused_with_the_fix() {
    let month = |field: &str, value: Value| json!({"calendar": "month", field: value});
    let zone = |name: &str| month("time_zone", name.into());
    for (options, field, fix) in [
        (month("period_ms", json!(1_000)), "period_ms", "remove one of the two"),
        (month("algorithm", json!("token_bucket")), "algorithm", "a second limit"),
        (month("algorithm", json!("queue")), "algorithm", "a second limit"),
        (month("algorithm", json!("sliding_window")), "algorithm", "remove it"),
        (month("burst", json!(5)), "burst", "a second limit"),
        (month("warmup_ms", json!(5_000)), "warmup_ms", "a second limit"),
        (json!({"time_zone": "Asia/Tokyo"}), "time_zone", "needs a calendar"),
        (json!({"calendar": "monthly"}), "calendar", "hour, day, week, month"),
        (json!({"period_ms": 30 * DAY}), "period_ms", "use a calendar"),
        (month("tz", json!("UTC")), "tz", "time_zone"),
        (zone("Europe/Berln"), "time_zone", "did you mean Europe/Berlin?"),
        (zone("new york"), "time_zone", "did you mean America/New_York?"),
        (zone("Asia/Berlin"), "time_zone", "did you mean Europe/Berlin?"),
        (zone("PST"), "time_zone", "did you mean America/Los_Angeles?"),
        (zone("EST"), "time_zone", "America/New_York"),
        (zone("+02:00"), "time_zone", "such as Europe/Berlin"),
        (zone("UTC+2"), "time_zone", "such as Europe/Berlin"),
        (zone("Mars/Olympus_Mons"), "time_zone", "such as Europe/Berlin"),
    ] {
        let error = read(options.clone()).unwrap_err();
        let is_named = error.starts_with(&format!("limits[0].{field}"));
        assert!(is_named && error.contains(fix), "{options}: {error}");
    }
}
