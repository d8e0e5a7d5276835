//! Monotonic time and the time of day, which the caller supplies.

mod wall;

use std::ops::{Add, Sub};
use std::time::Duration;

pub use wall::{WallClock, Window};

/// A monotonic instant or a span, in nanoseconds. Arithmetic saturates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);

    pub const fn millis(ms: u64) -> Self {
        Self(ms.saturating_mul(1_000_000))
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1_000_000_000))
    }

    pub(crate) fn of_seconds(seconds: f64) -> Self {
        Self((seconds * 1e9) as u64)
    }

    pub(crate) fn as_millis(self) -> u64 {
        self.0 / 1_000_000
    }

    pub(crate) fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// Wide enough to be multiplied by any threshold.
    pub(crate) fn wide(self) -> u128 {
        self.0.into()
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}
