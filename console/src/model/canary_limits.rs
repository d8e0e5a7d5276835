//! When a canary ends by itself.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tidegate_shared::protocol::CanaryGuard;
use tidegate_shared::rule::Problems;
use utoipa::ToSchema;

const MAX_TTL_MS: u64 = 30 * 86_400_000;

/// A canary's time limit and guard. Agents enforce both, with or without the console.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Terms)]
pub(crate) struct CanaryLimits {
    /// Each agent ends the canary this long after it arrives.
    pub ttl_ms: Option<u64>,
    pub guard: Option<GuardSettings>,
}

/// Ends a canary on a machine where, over the last 10 s, it refused too much of what it matched.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Guard)]
pub(crate) struct GuardSettings {
    /// It ends above this share.
    pub max_refused_percent: f64,
    /// It never ends on fewer calls than this; 100 by default.
    #[serde(default = "GuardSettings::default_min_calls")]
    pub min_calls: u64,
}

impl CanaryLimits {
    pub fn check(&self) -> Result<(), Problems> {
        if self.ttl_ms.is_some_and(|ttl| !(1..=MAX_TTL_MS).contains(&ttl)) {
            return Err(Problems::one("ttl_ms", "must be above 0, and at most 30 days"));
        }
        let Some(guard) = self.guard else { return Ok(()) };
        if !(0.0..=100.0).contains(&guard.max_refused_percent) {
            return Err(Problems::one("guard.max_refused_percent", "must be from 0 to 100"));
        }
        if guard.min_calls == 0 {
            return Err(Problems::one("guard.min_calls", "must be at least 1"));
        }
        Ok(())
    }

    /// When the time is up for a canary that was pushed at `start`.
    pub fn deadline(&self, start: Timestamp) -> Option<Timestamp> {
        start.checked_add(SignedDuration::from_millis(self.ttl_ms?.try_into().ok()?)).ok()
    }
}

impl GuardSettings {
    pub fn default_min_calls() -> u64 {
        100
    }
}

impl From<GuardSettings> for CanaryGuard {
    fn from(GuardSettings { max_refused_percent, min_calls }: GuardSettings) -> Self {
        Self { max_refused_percent, min_calls }
    }
}

impl From<CanaryGuard> for GuardSettings {
    fn from(CanaryGuard { max_refused_percent, min_calls }: CanaryGuard) -> Self {
        Self { max_refused_percent, min_calls }
    }
}
