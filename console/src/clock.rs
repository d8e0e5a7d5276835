//! The console's time of day. It runs on the monotonic clock, and follows a step of the system's
//! clock only once that has lasted, so a moment's wrong time freezes and deletes nothing.

use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

/// A smaller step is followed at once.
const TOLERANCE_MS: u64 = 1_000;
const FOLLOW_AFTER_MS: i64 = 60_000;

/// One look at the clock.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub time: Timestamp,
    /// Since the first look. It never steps.
    pub uptime_ms: i64,
    /// How often `time` has been set back.
    pub setbacks: u32,
}

/// Offsets are the time of day less the uptime, in milliseconds.
struct Clock {
    offset: i64,
    /// The system's offset while it differs, and the uptime since which it has.
    other: Option<(i64, i64)>,
    setbacks: u32,
}

pub(crate) fn now() -> Timestamp {
    read().time
}

pub(crate) fn read() -> Reading {
    static CLOCK: LazyLock<(Instant, Mutex<Clock>)> = LazyLock::new(|| {
        let clock = Clock { offset: Timestamp::now().as_millisecond(), other: None, setbacks: 0 };
        (Instant::now(), clock.into())
    });
    let (start, mut clock) = (CLOCK.0, CLOCK.1.lock());
    clock.read(start.elapsed().as_millis() as i64, Timestamp::now())
}

impl Clock {
    fn read(&mut self, uptime_ms: i64, system: Timestamp) -> Reading {
        let offset = system.as_millisecond() - uptime_ms;
        let agrees = |other: i64| other.abs_diff(offset) <= TOLERANCE_MS;
        match self.other.filter(|(other, _)| agrees(*other)) {
            _ if agrees(self.offset) => (self.offset, self.other) = (offset, None),
            None => self.other = Some((offset, uptime_ms)),
            Some((_, since)) if uptime_ms - since < FOLLOW_AFTER_MS => {}
            Some(_) => {
                let seconds = (offset - self.offset) / 1_000;
                tracing::warn!(seconds, "the system's clock was stepped, and the console follows");
                self.setbacks += u32::from(seconds < 0);
                (self.offset, self.other) = (offset, None);
            }
        }
        let own = Timestamp::from_millisecond(self.offset + uptime_ms).ok();
        let time = self.other.and(own).unwrap_or(system);
        Reading { time, uptime_ms, setbacks: self.setbacks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    /// The console's error at each second, while the system's clock is off by `error(second)`.
    fn errors(seconds: i64, error: impl Fn(i64) -> i64) -> (Vec<i64>, u32) {
        let mut clock = Clock { offset: START * 1_000, other: None, setbacks: 0 };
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
