//! What a probe finds.

use std::time::Duration;

/// The CPU time used so far, and how many CPUs may be used. That can be a fraction.
pub(super) struct CpuUse {
    pub time: Duration,
    pub allowed: f64,
}

pub(super) type Measured<T> = Result<T, String>;
