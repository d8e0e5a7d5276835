//! Resets of one value.

use super::succession::{canary, stored};
use super::*;
use crate::digest::AppKey;

const KEY: AppKey = AppKey([7; 16]);

/// The same version, after a reset of `value` that drew `salt`.
fn reset(active: Active, value: &str, salt: u64) -> Active {
    let digests = reset_digests(&active.id, &active.rule, &KEY, value).unwrap();
    let resets = Arc::new(digests.into_iter().map(|digest| (digest, salt)).collect());
    Active { key: Some(KEY), resets, ..active }
}

fn per(key: Value, more: Value) -> Value {
    rate(3, json!({"period_ms": 60_000, "ban_ms": 600_000, "per": with(json!({"key": key}), more)}))
}

#[test]
fn a_reset_lifts_one_values_count_and_ban_each_time_and_no_others() {
    for algorithm in METERS {
        let limit = with(per(json!("query.user"), json!({})), json!({"algorithm": algorithm}));
        let mut bench = Bench::new(&[]);
        bench.run([stored(&limit)]);
        let admits = |bench: &Bench| ["/?user=kim", "/?user=lee"].map(|uri| bench.admits(uri, 5));
        assert_eq!(admits(&bench), [3, 3]);
        for salt in [0x1234_5678_9abc_def0, 0x0fed_cba9_8765_4321] {
            bench.run([reset(stored(&limit), "kim", salt)]);
            assert_eq!(admits(&bench), [3, 0], "{algorithm}");
            // The same reset comes with every later push, and under a canary.
            bench.run([stored(&limit), canary(&limit)].map(|it| reset(it, "kim", salt)));
            assert_eq!(admits(&bench), [0, 0], "{algorithm}");
        }
    }
}

#[test]
fn a_reset_finds_a_value_as_people_type_it_and_keeps_its_override() {
    let from = |ip: &str| request(json!({"uri": "/?user=kim%40x", "ip": ip}));
    let cases = [
        (per(json!("query.user"), json!({"ignore_case": true})), " Kim@X\n", 3),
        (per(json!("query.user"), json!({"overrides": {"kim@x": 4}})), "kim@x", 4),
        (per(json!("ip"), json!({})), "2001:DB8::99", 3),
        (per(json!(["ip", "query.user"]), json!({})), "2001:db8::/64 | kim@x", 3),
    ];
    for (limit, typed, threshold) in cases {
        let mut bench = Bench::new(&[]);
        for active in [stored(&limit), reset(stored(&limit), typed, u64::MAX / 3)] {
            bench.run([active]);
            assert_eq!(bench.admits_calls(&from("2001:db8::1"), 9), threshold, "{typed}");
        }
    }
}

#[test]
fn a_value_of_the_wrong_shape_is_told_what_it_needs_and_is_not_quoted() {
    let rule = stored(&per(json!(["ip", "query.user"]), json!({}))).rule;
    let cases = [
        ("secret", "needs a value for each key, joined by |, as in ip|query.user"),
        ("secret|kim", "needs an IP address for the key ip, such as 203.0.113.7"),
        (" | ", "is empty; give the client's ip|query.user"),
        (&"secret|".repeat(2_000), "is longer than 8 KiB"),
    ];
    for (typed, why) in cases {
        assert_eq!(reset_digests("id", &rule, &KEY, typed), Err(why.to_owned()));
    }
}
