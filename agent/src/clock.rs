//! The monotonic clock. It reads the CPU's counter, which takes half the time of `Instant::now`.

use std::sync::LazyLock;

use tidegate_shared::time::Nanos;

struct Clock {
    counter: quanta::Clock,
    origin: u64,
    /// Nanoseconds in 2³² ticks. Scaling by a constant shift is quicker than quanta's own.
    scale: u64,
}

static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
    let counter = quanta::Clock::new();
    Clock { origin: counter.raw(), scale: counter.delta_as_nanos(0, 1 << 32), counter }
});

#[inline(always)]
pub(crate) fn now() -> Nanos {
    let Clock { counter, origin, scale } = &*CLOCK;
    let ticks = counter.raw().saturating_sub(*origin);
    Nanos(((u128::from(ticks) * u128::from(*scale)) >> 32) as u64)
}
