//! The `RateLimit` and `RateLimit-Policy` headers of draft-ietf-httpapi-ratelimit-headers-09.

use http::{HeaderName, HeaderValue};
use tidegate_shared::time::Nanos;

use super::context::SidecarContext;
use crate::Call;

/// The largest integer that a structured header can hold.
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// Both headers are lists, so ours go beside any that the service has set, as `extend` puts them.
pub(super) type Quota = Vec<(HeaderName, HeaderValue)>;

/// Describes the rate limit that has least left for this call, if such headers are wanted.
pub(super) fn quota(context: &SidecarContext, call: &Call) -> Quota {
    let tightest = context.options.proxy.rate_limit_headers.then(|| call.tightest_rate());
    let Some((name, rate)) = tightest.flatten() else { return Quota::new() };
    let name = name.as_deref().unwrap_or("default");
    let seconds = |time: Nanos| time.0.div_ceil(1_000_000_000);
    let (quota, left) = (rate.threshold.min(MAX_INTEGER), rate.remaining.min(MAX_INTEGER));
    let values = [
        ("ratelimit-policy", format!("\"{name}\";q={quota};w={}", seconds(rate.period))),
        ("ratelimit", format!("\"{name}\";r={left};t={}", seconds(rate.more_after))),
    ];
    let header =
        |(name, value)| Some((HeaderName::from_static(name), HeaderValue::try_from(value).ok()?));
    values.into_iter().filter_map(header).collect()
}
