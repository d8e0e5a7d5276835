//! What all of a machine's limits share: its readings, its time of day, and its caps on keys and
//! waiting calls.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Gauge;
use crate::protocol::cluster::Position;
use crate::time::{Nanos, WallClock};

/// The most keys that one agent tracks, over all of its rules.
pub const MAX_TRACKED_KEYS: u64 = 1_000_000;
/// The most calls that wait in one agent, over all of its queues.
pub const MAX_WAITING_CALLS: u64 = 10_000;
/// The longest that a call waits for the keeper of a cluster limit, unless the agent says otherwise.
pub const KEEPER_TIMEOUT: Nanos = Nanos::millis(100);

/// An older reading counts as none.
pub(super) const STALE_AFTER: Nanos = Nanos::seconds(30);
/// Recent CPU use is kept for every sample, and older use once in `COARSE_STEP`.
const FINE_SPAN: Nanos = Nanos::seconds(600);
const COARSE_STEP: Nanos = Nanos::seconds(10);
const LONGEST_PERIOD: Nanos = Nanos::seconds(86_400);

/// One machine. The agent's probes record their readings here, off the request path.
#[derive(Debug, Default)]
pub struct Host {
    pub(crate) keys: Gauge,
    /// The keys that are remembered beyond their tables' room.
    pub(crate) newcomers: Gauge,
    pub(crate) waiting: Gauge,
    secret: OnceLock<[u64; 2]>,
    max_waiting: OnceLock<u64>,
    keeper_timeout: OnceLock<Nanos>,
    keeper_waits: AtomicU64,
    /// Among the machines of the app, for a cluster limit whose keeper has never answered.
    position: Mutex<Position>,
    readings: Mutex<Readings>,
    wall: Mutex<WallClock>,
    /// That clock's, so that calls read it without a lock.
    wall_offset_ms: AtomicI64,
}

/// A value and when it was measured.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reading {
    pub value: f64,
    pub at: Nanos,
}

#[derive(Debug, Default)]
struct Readings {
    heap_mb: Option<Reading>,
    store_percent: HashMap<String, Reading>,
    /// Running totals of percent × seconds, so that any period's average is one subtraction.
    cpu_fine: VecDeque<Reading>,
    cpu_coarse: VecDeque<Reading>,
}

impl Host {
    /// Records the system's time since 1970, which calendars go by. Call it before the first rules,
    /// and then several times a second.
    pub fn record_wall(&self, wall: Nanos, now: Nanos) {
        let mut clock = self.wall.lock();
        clock.observe(now.as_millis().cast_signed(), wall.as_millis().cast_signed());
        self.wall_offset_ms.store(clock.offset_ms(), Relaxed);
    }

    /// Milliseconds since 1970.
    pub(crate) fn wall_ms(&self, now: Nanos) -> u64 {
        now.as_millis().saturating_add_signed(self.wall_offset_ms.load(Relaxed))
    }

    /// Records the service's memory, or that there is nothing to measure.
    pub fn record_heap(&self, bytes: Option<u64>, now: Nanos) {
        let reading =
            bytes.map(|bytes| Reading { value: bytes as f64 / f64::from(1 << 20), at: now });
        self.readings.lock().heap_mb = reading;
    }

    /// Records the share of its CPU that the service has used since the last sample, or that there
    /// is nothing to measure. The first sample only starts the clock.
    pub fn record_cpu(&self, percent: Option<f64>, now: Nanos) {
        let Readings { cpu_fine: fine, cpu_coarse: coarse, .. } = &mut *self.readings.lock();
        let Some(percent) = percent else {
            fine.clear();
            coarse.clear();
            return;
        };
        let total =
            fine.back().map_or(0.0, |last| last.value + percent * (now - last.at).as_seconds());
        fine.push_back(Reading { value: total, at: now });
        while let Some(old) = fine.pop_front_if(|old| old.at + FINE_SPAN < now) {
            if coarse.back().is_none_or(|last| last.at + COARSE_STEP <= old.at) {
                coarse.push_back(old);
            }
        }
        while coarse.pop_front_if(|old| old.at + LONGEST_PERIOD + COARSE_STEP < now).is_some() {}
    }

    /// Records how full a store is, or that it did not say.
    pub fn record_store(&self, name: &str, percent: Option<f64>, now: Nanos) {
        let stores = &mut self.readings.lock().store_percent;
        match percent {
            Some(value) => stores.insert(name.to_owned(), Reading { value, at: now }),
            None => stores.remove(name),
        };
    }

    /// The service's latest memory in MiB, and its CPU over the last second, unless they are stale.
    pub fn latest(&self, now: Nanos) -> (Option<f64>, Option<f64>) {
        let value = |reading: Reading| (reading.value * 10.0).round() / 10.0;
        let fresh = |it: Option<Reading>| it.filter(|it| now <= it.at + STALE_AFTER).map(value);
        (fresh(self.heap_mb()), fresh(self.cpu_percent(Nanos::seconds(1))))
    }

    /// The key of the hashes that stand for `per` values on this machine, so that no client can
    /// choose values that collide.
    pub(crate) fn secret(&self) -> [u64; 2] {
        *self.secret.get_or_init(|| [0, 1].map(|half| RandomState::new().hash_one(half)))
    }

    /// Sets the secret, once: to a saved one, or to one that makes a simulation repeat.
    pub fn set_secret(&self, secret: [u64; 2]) {
        self.secret.get_or_init(|| secret);
    }

    /// Lowers the cap on waiting calls, once, for a process in which each takes a connection.
    pub fn cap_waiting_calls(&self, most: u64) {
        self.max_waiting.get_or_init(|| most.min(MAX_WAITING_CALLS));
    }

    pub(crate) fn max_waiting(&self) -> u64 {
        *self.max_waiting.get().unwrap_or(&MAX_WAITING_CALLS)
    }

    /// Sets, once, the longest that a call waits for a keeper.
    pub fn set_keeper_timeout(&self, timeout: Nanos) {
        self.keeper_timeout.get_or_init(|| timeout);
    }

    pub fn keeper_timeout(&self) -> Nanos {
        *self.keeper_timeout.get().unwrap_or(&KEEPER_TIMEOUT)
    }

    pub(crate) fn count_keeper_wait(&self) {
        self.keeper_waits.fetch_add(1, Relaxed);
    }

    /// How many calls have had to ask a keeper.
    pub fn keeper_waits(&self) -> u64 {
        self.keeper_waits.load(Relaxed)
    }

    /// Records the latest word on how many machines there are.
    pub fn note_position(&self, position: Position) {
        *self.position.lock() = position;
    }

    pub fn position(&self) -> Position {
        *self.position.lock()
    }

    pub fn waiting_calls(&self) -> u64 {
        self.waiting.get()
    }

    pub fn tracked_keys(&self) -> u64 {
        self.keys.get()
    }

    pub(super) fn heap_mb(&self) -> Option<Reading> {
        self.readings.lock().heap_mb
    }

    pub(super) fn store_percent(&self, name: &str) -> Option<Reading> {
        self.readings.lock().store_percent.get(name).copied()
    }

    /// The average over the `period` before the last sample. Time before the first counts as idle.
    pub(super) fn cpu_percent(&self, period: Nanos) -> Option<Reading> {
        let Readings { cpu_fine: fine, cpu_coarse: coarse, .. } = &*self.readings.lock();
        let last = *fine.back()?;
        let start = last.at - period;
        let split = |totals: &VecDeque<Reading>| {
            let index = totals.partition_point(|total| total.at <= start);
            (index.checked_sub(1).map(|index| totals[index]), totals.get(index).copied())
        };
        let ((fine_before, fine_after), (coarse_before, coarse_after)) =
            (split(fine), split(coarse));
        let after = coarse_after.or(fine_after).unwrap_or(last);
        let at_start = match fine_before.or(coarse_before).filter(|before| before.at < after.at) {
            Some(before) => {
                let share = (start - before.at).as_seconds() / (after.at - before.at).as_seconds();
                before.value + (after.value - before.value) * share
            }
            None => after.value,
        };
        // Rounding must not lift a steady 100% over a threshold of 100.
        let average = ((last.value - at_start) / period.as_seconds() * 1e3).round() / 1e3;
        Some(Reading { value: average, at: last.at })
    }
}
