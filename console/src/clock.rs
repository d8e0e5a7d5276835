//! The console's time of day, which ignores brief jumps of the system's clock.

use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidegate_shared::time::WallClock;

/// One look at the clock.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub time: Timestamp,
    /// Since the first look. It never steps.
    pub uptime_ms: i64,
    /// How often `time` has been set back.
    pub setbacks: u32,
}

#[derive(Default)]
struct Clock {
    wall: WallClock,
    setbacks: u32,
}

pub(crate) fn now() -> Timestamp {
    read().time
}

pub(crate) fn read() -> Reading {
    static CLOCK: LazyLock<(Instant, Mutex<Clock>)> =
        LazyLock::new(|| (Instant::now(), Mutex::default()));
    let (start, mut clock) = (CLOCK.0, CLOCK.1.lock());
    clock.read(start.elapsed().as_millis() as i64, Timestamp::now())
}

impl Clock {
    fn read(&mut self, uptime_ms: i64, system: Timestamp) -> Reading {
        if let Some(step_ms) = self.wall.observe(uptime_ms, system.as_millisecond()) {
            let seconds = step_ms / 1_000;
            tracing::warn!(seconds, "the system's clock was stepped, and the console follows");
            self.setbacks += u32::from(seconds < 0);
        }
        let time = Timestamp::from_millisecond(self.wall.offset_ms() + uptime_ms).ok();
        let time = time.filter(|_| self.wall.differs()).unwrap_or(system);
        Reading { time, uptime_ms, setbacks: self.setbacks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    /// The console's error at each second, while the system's clock is off by `error(second)`.
    fn errors(seconds: i64, error: impl Fn(i64) -> i64) -> (Vec<i64>, u32) {
        let mut clock = Clock::default();
        let read = |second: i64| {
            let system = Timestamp::from_second(START + second + error(second)).unwrap();
            clock.read(second * 1_000, system).time.as_second() - START - second
        };
        ((0..seconds).map(read).collect(), clock.setbacks)
    }

    #[test]
    fn a_jump_that_does_not_last_is_not_followed_however_often_it_comes() {
        for jump in [40 * 86_400, -600] {
            let error = |second| if second % 100 < 50 { 0 } else { jump };
            assert_eq!(errors(1_000, error), (vec![0; 1_000], 0));
        }
    }

    #[test]
    fn a_step_that_lasts_is_followed_after_a_minute() {
        for (step, setbacks) in [(3_600, 0), (-600, 1)] {
            let expected = [vec![0; 70], vec![step; 30]].concat();
            assert_eq!(
                errors(100, |second| if second < 10 { 0 } else { step }),
                (expected, setbacks)
            );
        }
    }
}
