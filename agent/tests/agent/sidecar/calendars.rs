//! A calendar quota, on the real clock.

use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn retry_after_and_the_ratelimit_headers_point_at_the_first_of_the_month() {
    let month_in = |hours| {
        let zone = TimeZone::fixed(Offset::constant(hours));
        let first = zone.to_datetime(Timestamp::now()).first_of_month().start_of_day();
        [first, first + 1.month()].map(|time| zone.to_timestamp(time).unwrap().as_second())
    };
    let now = || Timestamp::now().as_second();
    // One whose month will not end during the test.
    let zones = [("Asia/Tokyo", month_in(9)), ("UTC", month_in(0))];
    let (zone, [start, end]) = zones.into_iter().find(|(_, it)| it[1] > now() + 600).unwrap();
    let quota = json!({"kind": "rate", "threshold": 1, "calendar": "month", "time_zone": zone});
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("plan", "/**", quota)], &["--rate-limit-headers"]).await;

    let before = now();
    let (admitted, refused) = (sidecar.get("/").await, sidecar.get("/").await);
    let waits = end - now() - 1..=end - before + 1;
    assert_eq!([admitted.status(), refused.status()], [200, 429]);
    assert_eq!(admitted.headers()["ratelimit-policy"], format!("\"plan\";q=1;w={}", end - start));
    for header in [&admitted.headers()["ratelimit"], &refused.headers()["retry-after"]] {
        let seconds = header.to_str().unwrap().trim_start_matches("\"plan\";r=0;t=");
        assert!(waits.contains(&seconds.parse().unwrap()), "{header:?} is not in {waits:?}");
    }
}
