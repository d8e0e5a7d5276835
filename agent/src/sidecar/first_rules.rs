//! Holds calls back until a new agent has its first rules.

use std::time::{Duration, Instant};

use http::{HeaderValue, Response, StatusCode, header};

use super::context::SidecarContext;
use crate::http::RequestKind;

/// It runs from the first call that waits, so a silent console delays no call after that.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const UNAVAILABLE: u16 = 14;

/// There are no rules, and `--require-rules` admits no call without them.
pub(super) struct NoRules;

/// Returns what is left of the caller's `patience`, of which it takes at most half.
#[inline]
pub(super) async fn wait(
    context: &SidecarContext,
    patience: Duration,
) -> Result<Duration, NoRules> {
    if context.guard.holds_rules() {
        return Ok(patience);
    }
    let now = Instant::now();
    let until = *context.rules_awaited_until.get_or_init(|| now + LONGEST_WAIT);
    let time = until.saturating_duration_since(now).min(patience / 2);
    let holds_rules = !time.is_zero() && Box::pin(context.guard.wait_for_rules(time)).await;
    match holds_rules || !context.options.admin.require_rules {
        true => Ok(patience.saturating_sub(now.elapsed())),
        false => Err(NoRules),
    }
}

impl NoRules {
    pub const TEXT: &str = "The proxy has no rules yet. Please try again shortly.\n";

    pub fn answer<B: From<bytes::Bytes>>(self, kind: RequestKind) -> Response<B> {
        let mut answer = kind.error(StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE, Self::TEXT);
        answer.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        answer
    }
}
