use serde_json::{Value, json};

use super::*;

/// 14:03:07.2 on 2 January 2027.
const AT: i64 = 1_798_898_587_200;

fn record(count: i64, seconds: i64, grounds: Value) -> Refusal {
    let (grounds, last_at) = (serde_json::from_value(grounds).unwrap(), AT + seconds * 1_000);
    Refusal { first_at: AT, last_at, count, grounds, ..Refusal::default() }
}

#[test]
fn a_spent_quota_says_when_what_how_much_and_until_when() {
    let evidence = json!({"measured": 10_000, "threshold": 10_000, "calendar": "month"});
    let grounds = json!({"evidence": evidence, "wait_ms": 1_801_440_000_003 - AT});
    assert_eq!(
        for_customer(&record(11, 40, grounds), Some(AT + 5_000), AT),
        "Your request at 14:03:12 UTC on 2 January 2027 was refused because the limit of 10,000 \
         requests per calendar month had been reached (10,000 of 10,000 used). You can try again \
         from 00:00:00 UTC on 1 February 2027."
    );
}

#[test]
fn a_quota_in_a_zone_also_says_when_it_is_back_there() {
    for (zone, expected) in [("America/New_York", "New York"), ("Etc/GMT+5", "UTC-05")] {
        let evidence = json!({"threshold": 9, "calendar": "month", "time_zone": zone});
        let grounds = json!({"evidence": evidence, "wait_ms": 1_801_458_000_000 - AT});
        let said = for_customer(&record(1, 0, grounds), None, AT);
        let end =
            format!("05:00:00 UTC on 1 February 2027 (00:00 on 1 February, {expected} time).");
        assert!(said.ends_with(&end), "{said}");
    }
}

#[test]
fn a_wait_is_given_only_where_it_holds_for_every_refusal_of_the_record() {
    let says = |seconds, cause| {
        let record = record(2, seconds, json!({"cause": cause, "wait_ms": 5_000}));
        for_customer(&record, None, AT + 60_000).split_once(". ").map(|it| it.1.to_owned())
    };
    assert_eq!(
        says(1, "count").unwrap(),
        "You could try again from 14:03:13 UTC on 2 January 2027."
    );
    assert!(says(1, "ban").unwrap().starts_with("You could try again from 14:03:13"));
    assert_eq!([says(30, "count"), says(1, "over_capacity")], [None, None]);
}

#[test]
fn no_customer_is_told_of_a_spent_limit_that_was_not_spent() {
    let evidence = json!({"measured": 7, "threshold": 10, "period_ms": 60_000});
    let because = |mut grounds: Value| {
        grounds.as_object_mut().unwrap().entry("evidence").or_insert(evidence.clone());
        reason(&record(1, 0, grounds).grounds)
    };
    for cause in ["keeper_unreachable", "fallback_share", "table_full", "reading", "shed", "other"]
    {
        let said = because(json!({"cause": cause}));
        assert!(!said.contains("reached") && !said.contains("10"), "{said}");
    }
    let costly = json!({"measured": 7, "threshold": 10, "period_ms": 10_000, "cost": 5});
    for (grounds, expected) in [
        (json!({"traits": ["watch"]}), "the service was giving way to other traffic"),
        (
            json!({"evidence": {"threshold": 90, "calendar": "day", "time_zone": "America/New_York"}}),
            "the limit of 90 requests per calendar day (New York time) had been reached",
        ),
        (
            json!({"evidence": {"measured": 30, "threshold": 90, "capacity": 30, "period_ms": 1_000}}),
            "the limit of 90 requests per second allowed only 30 at that moment, and too little \
             of that was left",
        ),
        (json!({"is_canary": true, "evidence": {}}), "a usage limit had been reached"),
        (
            json!({"traits": ["bucket", "common", "local"]}),
            "requests had come faster than the shared limit of 10 requests per minute on each \
             server allows",
        ),
        (
            json!({"evidence": costly}),
            "5 units were needed, and less was left of the limit of 10 units per 10 seconds \
             (7 of 10 used)",
        ),
    ] {
        assert_eq!(because(grounds), expected);
    }
}

#[test]
fn it_is_a_call_s_cost_that_is_over_capacity_and_not_the_count() {
    let evidence = json!({"measured": 15, "threshold": 20, "cost": 50});
    let grounds = record(1, 0, json!({"cause": "over_capacity", "evidence": evidence})).grounds;
    assert!(for_staff(&grounds).ends_with(": 50 against a threshold of 20"));
}
