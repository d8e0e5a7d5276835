//! Steps of time that grow coarser with age, within a share of a fixed amount of memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::model::{COARSE_STEP, Sample, floor};

/// How long single seconds are kept: five minutes, and some slack.
pub(crate) const FINE_SECONDS: i64 = 310;
pub(super) const HOUR: i64 = 3_600 + COARSE_STEP;
/// Queues grow by this many steps. Doubling would waste up to half of a share.
const GROWTH: usize = 8;

/// What a series holds for each step.
pub(crate) trait Step: Default {
    fn merge(&mut self, other: &Self);

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Step for Sample {
    fn merge(&mut self, other: &Self) {
        Sample::merge(self, other);
    }

    fn heap_bytes(&self) -> usize {
        self.adaptation.as_deref().map_or(0, size_of_val)
    }
}

// Every series in the process belongs to one of these, so together they bound it: 320 MiB.
pub(super) static TOTALS: MemoryPool = MemoryPool::of_mib(40);
pub(super) static VALUES: MemoryPool = MemoryPool::of_mib(16);
pub(super) static APP_LISTS: MemoryPool = MemoryPool::of_mib(24);
pub(super) static MACHINES: MemoryPool = MemoryPool::of_mib(40);
pub(super) static MACHINE_RULES: MemoryPool = MemoryPool::of_mib(128);
pub(super) static MACHINE_LISTS: MemoryPool = MemoryPool::of_mib(72);

/// Memory that its series divide evenly, so more of them means a shorter past for each.
pub(super) struct MemoryPool {
    bytes: usize,
    members: AtomicUsize,
}

pub(crate) struct Series<T> {
    pool: &'static MemoryPool,
    fine: Tier<T>,
    coarse: Tier<T>,
}

struct Tier<T> {
    /// Oldest first, without the steps in which nothing happened.
    steps: VecDeque<(i64, T)>,
    bytes: usize,
    kept_seconds: i64,
    /// Every step before this has left.
    since: i64,
}

impl MemoryPool {
    pub const fn of_mib(mib: usize) -> Self {
        Self { bytes: mib << 20, members: AtomicUsize::new(0) }
    }
}

impl<T: Step> Series<T> {
    /// With `coarse_seconds` of zero, old seconds are dropped and not summed.
    pub(super) fn new(pool: &'static MemoryPool, fine_seconds: i64, coarse_seconds: i64) -> Self {
        pool.members.fetch_add(1, Relaxed);
        let tier = |kept_seconds| Tier { steps: VecDeque::new(), bytes: 0, kept_seconds, since: 0 };
        Self { pool, fine: tier(fine_seconds), coarse: tier(coarse_seconds) }
    }

    pub fn add(&mut self, second: i64, step: &T) {
        self.fine.add(second, step);
        self.sweep(second);
    }

    /// Fits the series to its ages and its share, and says whether it is still of use.
    pub fn sweep(&mut self, now: i64) -> bool {
        let share = self.pool.bytes / self.pool.members.load(Relaxed).max(1);
        let has_coarse = self.coarse.kept_seconds > 0;
        let fine_share = if has_coarse { share / 2 } else { share };
        while let Some((at, step)) = self.fine.shed(now, fine_share, 1) {
            if has_coarse {
                self.coarse.add(floor(at, COARSE_STEP), &step);
            }
        }
        while self.coarse.shed(now, share - self.fine.bytes, COARSE_STEP).is_some() {}
        !self.fine.steps.is_empty() || !self.coarse.steps.is_empty()
    }

    /// Oldest first. No call is in two of them.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &(i64, T)> {
        self.coarse.steps.iter().chain(&self.fine.steps)
    }

    /// The same, each with the seconds that it is of.
    pub fn spans(&self) -> impl Iterator<Item = (Range<i64>, &T)> {
        let coarse = self.coarse.steps.iter();
        let coarse = coarse.map(|(at, step)| (*at..self.fine.since.min(at + COARSE_STEP), step));
        coarse.chain(self.fine.steps.iter().map(|(at, step)| (*at..at + 1, step)))
    }

    /// The single seconds that it has of these.
    pub fn within(&self, seconds: Range<i64>) -> impl Iterator<Item = &(i64, T)> {
        let index = |second: i64| self.fine.steps.partition_point(|(at, _)| *at < second);
        self.fine.steps.range(index(seconds.start)..index(seconds.end.max(seconds.start)))
    }

    /// From when nothing has been lost, for a reader who wants steps of this length.
    pub fn complete_since(&self, step: i64) -> i64 {
        if step < COARSE_STEP { self.fine.since } else { self.coarse.since }
    }
}

impl<T> Drop for Series<T> {
    fn drop(&mut self) {
        self.pool.members.fetch_sub(1, Relaxed);
    }
}

impl<T: Step> Tier<T> {
    const STEP_BYTES: usize = size_of::<(i64, T)>();

    fn add(&mut self, at: i64, step: &T) {
        // From the back, where it nearly always belongs. Old steps are in no cache.
        let index = self.steps.iter().rposition(|(other, _)| *other < at).map_or(0, |it| it + 1);
        if self.steps.get(index).is_none_or(|(other, _)| *other != at) {
            if self.steps.len() == self.steps.capacity() {
                self.steps.reserve_exact(GROWTH);
            }
            self.steps.insert(index, (at, T::default()));
            self.bytes += Self::STEP_BYTES;
        }
        if let Some((_, held)) = self.steps.get_mut(index) {
            self.bytes -= held.heap_bytes();
            held.merge(step);
            self.bytes += held.heap_bytes();
        }
    }

    /// Removes the oldest step, if it is too old or there is no room for it.
    fn shed(&mut self, now: i64, room: usize, length: i64) -> Option<(i64, T)> {
        let (is_full, oldest) = (self.bytes > room, now - self.kept_seconds);
        let (at, step) = self.steps.pop_front_if(|(at, _)| is_full || *at < oldest)?;
        self.bytes -= Self::STEP_BYTES + step.heap_bytes();
        self.since = self.since.max(at + length);
        if self.steps.capacity() > self.steps.len() + 2 * GROWTH {
            self.steps.shrink_to_fit();
        }
        Some((at, step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A count that weighs as much as 1,000 busy rules do.
    #[derive(Default)]
    struct Heavy(u64);

    impl Step for Heavy {
        fn merge(&mut self, other: &Self) {
            self.0 += other.0;
        }

        fn heap_bytes(&self) -> usize {
            if self.0 == 0 { 0 } else { 56_000 }
        }
    }

    #[test]
    fn old_seconds_are_summed_into_coarse_steps_and_leave_after_an_hour() {
        static POOL: MemoryPool = MemoryPool::of_mib(128);
        let mut series = Series::new(&POOL, FINE_SECONDS, HOUR);
        (0..10_000).for_each(|second| series.add(second, &Heavy(1)));
        assert_eq!((series.complete_since(1), series.complete_since(10)), (9_689, 6_390));
        assert_eq!(series.steps().map(|(_, it)| it.0).sum::<u64>(), 10_000 - 6_390);
        assert!(!series.sweep(14_000));
    }

    #[test]
    fn a_thousand_machines_with_a_thousand_busy_rules_fit_the_pool_and_keep_their_latest_second() {
        static POOL: MemoryPool = MemoryPool::of_mib(128);
        let mut first = Series::new(&POOL, FINE_SECONDS, HOUR);
        (0..100).for_each(|second| first.add(second, &Heavy(1)));
        let mut others = Vec::from_iter((1..1_000).map(|_| Series::new(&POOL, FINE_SECONDS, HOUR)));
        for second in 0..100 {
            others.iter_mut().for_each(|series| series.add(second, &Heavy(1)));
        }
        first.sweep(99);
        others.push(first);
        let held = others.iter().flat_map(Series::steps).map(|(_, it)| it.heap_bytes());
        assert!(held.sum::<usize>() <= POOL.bytes);
        assert!(others.iter().all(|series| series.complete_since(1) == 99));
    }
}
