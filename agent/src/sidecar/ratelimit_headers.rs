//! The `RateLimit` and `RateLimit-Policy` headers of draft-ietf-httpapi-ratelimit-headers-09.

use http::{HeaderMap, HeaderName, HeaderValue};
use tidegate_shared::time::Nanos;

use super::context::SidecarContext;
use crate::Call;

/// The largest integer that a structured header can hold.
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// Describes the rate limit that has least left for this call, if such headers are wanted.
pub(super) fn headers(context: &SidecarContext, call: &Call) -> Option<HeaderMap> {
    if !context.options.rate_limit_headers {
        return None;
    }
    let (name, rate) = call.tightest_rate()?;
    let name = name.as_deref().unwrap_or("default");
    let seconds = |time: Nanos| time.0.div_ceil(1_000_000_000);
    let (quota, left) = (rate.threshold.min(MAX_INTEGER), rate.remaining.min(MAX_INTEGER));
    let values = [
        ("ratelimit-policy", format!("\"{name}\";q={quota};w={}", seconds(rate.period))),
        ("ratelimit", format!("\"{name}\";r={left};t={}", seconds(rate.more_after))),
    ];
    let header =
        |(name, value)| Some((HeaderName::from_static(name), HeaderValue::try_from(value).ok()?));
    values.into_iter().map(header).collect()
}

/// Both headers are lists, so ours go beside any that the service has set.
pub(super) fn add(headers: &mut HeaderMap, quota: &HeaderMap) {
    for (name, value) in quota {
        headers.append(name, value.clone());
    }
}
