//! The monotonic clock. It reads the CPU's counter, which takes half the time of `Instant::now`.

use std::sync::LazyLock;
use std::time::SystemTime;

use tidegate_shared::time::Nanos;

/// What the clock says when the process starts, so that saved counts can be from before that.
const START: u64 = 1 << 56;

struct Clock {
    counter: quanta::Clock,
    origin: u64,
    /// A tick is this many nanoseconds, and this many 2⁶⁴ths of one. In this form, scaling needs
    /// no 128-bit shift, which is slow on some processors.
    whole: u64,
    fraction: u64,
}

static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
    let counter = quanta::Clock::new();
    let scale = counter.delta_as_nanos(0, 1 << 32);
    Clock { origin: counter.raw(), whole: scale >> 32, fraction: scale << 32, counter }
});

#[inline(always)]
pub(crate) fn now() -> Nanos {
    let Clock { counter, origin, whole, fraction } = &*CLOCK;
    let ticks = counter.raw().saturating_sub(*origin);
    Nanos(START + ticks * whole + ((u128::from(ticks) * u128::from(*fraction)) >> 64) as u64)
}

/// The system's time since 1970, which can be set to anything.
pub(crate) fn wall() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
}
