//! A rule with several cluster limits.

use super::*;

#[test]
fn of_two_spent_quotas_every_refusal_tells_the_longer_wait() {
    let quota = |period_ms: u64| {
        rate(2, "fixed_window", json!({"period_ms": period_ms, "per": {"key": "args.0"}}))
    };
    for (seed, periods) in (0..8).zip([[600_000, DAY_MS], [DAY_MS, 600_000]].into_iter().cycle()) {
        let mut world = World::new(seed, 3, &json!(periods.map(quota)));
        assert_eq!(world.admits(&[0], 0, 2), 2);
        for call in 0..300 {
            let wait = world.ask(call % 3, 0).unwrap_err();
            assert!(wait > Some(Nanos::seconds(80_000)), "{seed}, {call}: {wait:?}");
            world.pass(Nanos::millis(20));
        }
    }
}
