//! Limits on a reading: `heap`, `cpu` and `storage`.
//!
//! The agent's timer turns readings into a refused share. A call only reads that share.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::host::{Reading, STALE_AFTER};
use super::{BuildContext, Denied, Host, Intent, Trouble};
use crate::protocol::{Cause, Evidence};
use crate::rule::{Cpu, Heap, Shed, Storage};
use crate::time::Nanos;

const MOST_SHED: f64 = 0.95;
/// Gradual shedding follows the CPU of the last second, but starts only when this longer average
/// is over the threshold too, so that a short spike refuses nothing.
const CPU_LATEST: Nanos = Nanos::seconds(1);
const CPU_ONSET: Nanos = Nanos::seconds(5);
/// Adding 2³²/φ again and again spreads the refusals evenly, in step with no traffic pattern.
const GOLDEN_STEP: u32 = 0x9E37_79B9;

pub(crate) struct LoadLimiter {
    gate: Gate,
    /// Out of `u32::MAX`.
    refused_share: AtomicU32,
    /// The share counts until here, which is `STALE_AFTER` past the last reading.
    fresh_until: AtomicU64,
    lot: AtomicU32,
}

pub(super) struct Gate {
    measure: Measure,
    threshold: f64,
    shed: Shed,
}

enum Measure {
    Heap,
    Cpu { period: Nanos },
    Store(String),
    Nothing,
}

impl LoadLimiter {
    pub(super) fn new(gate: Gate, earlier: Option<&Self>, context: &BuildContext) -> Self {
        let limiter = Self {
            gate,
            refused_share: earlier.map_or(0, |earlier| earlier.refused_share.load(Relaxed)).into(),
            fresh_until: earlier.map_or(0, |earlier| earlier.fresh_until.load(Relaxed)).into(),
            lot: 0.into(),
        };
        limiter.follow(context.host, context.now);
        limiter
    }

    pub fn offer(&self, now: Nanos, intent: Intent) -> Result<(), Denied> {
        let refuses = match self.refused_share.load(Relaxed) {
            0 => false,
            _ if self.is_stale(now) => false,
            u32::MAX => true,
            _ if matches!(intent, Intent::Recheck | Intent::Take) => false,
            share => self.lot.fetch_add(GOLDEN_STEP, Relaxed) < share,
        };
        if refuses { Err(Denied::by(Cause::Reading)) } else { Ok(()) }
    }

    pub fn follow(&self, host: &Host, now: Nanos) {
        let reading = self.reading(host).filter(|reading| now <= reading.at + STALE_AFTER);
        let share = match (reading, self.gate.shed) {
            (None, _) => 0.0,
            (Some(reading), Shed::All) => f64::from(reading.value > self.gate.threshold),
            (Some(reading), Shed::Gradual) => self.steer(reading, host),
        };
        self.refused_share.store((share * f64::from(u32::MAX)) as u32, Relaxed);
        self.fresh_until.store(reading.map_or(0, |reading| (reading.at + STALE_AFTER).0), Relaxed);
    }

    pub fn evidence(&self, host: &Host) -> Evidence {
        let measured = self.reading(host).map(|reading| reading.value);
        Evidence { measured, threshold: Some(self.gate.threshold), ..Evidence::default() }
    }

    pub fn trouble(&self, now: Nanos) -> Option<Trouble> {
        match &self.gate.measure {
            _ if !self.is_stale(now) => None,
            Measure::Heap => Some(Trouble::NoHeapReading),
            Measure::Cpu { .. } => Some(Trouble::NoCpuReading),
            Measure::Store(name) => Some(Trouble::NoStoreReading(name.clone())),
            Measure::Nothing => None,
        }
    }

    pub fn heap_threshold_mb(&self) -> Option<u64> {
        matches!(self.gate.measure, Measure::Heap).then_some(self.gate.threshold as u64)
    }

    fn reading(&self, host: &Host) -> Option<Reading> {
        match (&self.gate.measure, self.gate.shed) {
            (Measure::Heap, _) => host.heap_mb(),
            (Measure::Cpu { period }, Shed::All) => host.cpu_percent(*period),
            (Measure::Cpu { .. }, Shed::Gradual) => host.cpu_percent(CPU_LATEST),
            (Measure::Store(name), _) => host.store_percent(name),
            (Measure::Nothing, _) => None,
        }
    }

    fn is_stale(&self, now: Nanos) -> bool {
        let until = self.fresh_until.load(Relaxed);
        until == 0 || now.0 > until
    }

    /// Load follows the admitted share, so that share is scaled by how far off the reading is. It
    /// moves only part of the way each second, because a reading lags behind its cause.
    fn steer(&self, reading: Reading, host: &Host) -> f64 {
        let refused = f64::from(self.refused_share.load(Relaxed)) / f64::from(u32::MAX);
        let pace = match self.gate.measure {
            Measure::Cpu { period } => {
                let onset = host.cpu_percent(period.min(CPU_ONSET));
                if refused == 0.0 && onset.is_none_or(|onset| onset.value <= self.gate.threshold) {
                    return 0.0;
                }
                0.8
            }
            _ => 0.4,
        };
        let last_reading = Nanos(self.fresh_until.load(Relaxed)) - STALE_AFTER;
        let elapsed = (reading.at - last_reading).min(Nanos::seconds(1)).as_seconds();
        let headroom = (self.gate.threshold / reading.value.max(f64::MIN_POSITIVE)).clamp(0.5, 2.0);
        let admitted = (1.0 - refused.min(MOST_SHED)) * headroom.powf(pace * elapsed);
        (1.0 - admitted).clamp(0.0, MOST_SHED)
    }
}

impl Gate {
    pub fn heap(&Heap { threshold_mb, period_ms: _, shed }: &Heap) -> Self {
        Self { measure: Measure::Heap, threshold: threshold_mb as f64, shed }
    }

    pub fn cpu(&Cpu { threshold_percent, period_ms, shed }: &Cpu) -> Self {
        let measure = Measure::Cpu { period: Nanos::millis(period_ms) };
        Self { measure, threshold: threshold_percent.0, shed }
    }

    pub fn storage(limit @ Storage { store, threshold_percent }: &Storage) -> Self {
        let measure = if limit.is_on() { Measure::Store(store.clone()) } else { Measure::Nothing };
        Self { measure, threshold: threshold_percent.0, shed: Shed::All }
    }
}
