//! One budget of a rate limit: a meter, and a ban.

use super::fixed_window::FixedWindow;
use super::meter::{Meter, Packed, Quota};
use super::places::Places;
use super::queue::Queue;
use super::sliding_window::SlidingWindow;
use super::token_bucket::TokenBucket;
use super::warmup::WARM;
use crate::limit::{Denied, Reader, Remaining, Writer};
use crate::protocol::Cause;
use crate::rule::Algorithm;
use crate::time::Nanos;

/// A budget as a table keeps it. Most keys need only three numbers, so a million fit in 33 MiB.
pub(super) enum KeptBudget {
    /// The fields of a [`Packed`], which would not leave room for the tag.
    Packed(Nanos, u64, u32),
    Whole(Box<Budget>),
}

const _: () = assert!(size_of::<KeptBudget>() <= 24);

pub(super) struct Budget {
    meter: AnyMeter,
    banned_at: Option<Nanos>,
    /// A monitor must cause no refusal, so its ban ends once the limit blocks.
    is_banned_by_monitor: bool,
    /// The key's override at its last call, by which it drains between calls.
    pub own_threshold: Option<u64>,
    places: Option<Box<Places>>,
}

/// An explicit tag is quicker to read than one that hides in a field.
#[derive(Clone)]
#[repr(u8)]
enum AnyMeter {
    SlidingWindow(SlidingWindow),
    FixedWindow(FixedWindow),
    TokenBucket(TokenBucket),
    Queue(Box<Queue>),
}

impl KeptBudget {
    pub const FRESH: Self = Self::Packed(Nanos::ZERO, 0, 0);

    #[inline]
    pub fn with<R>(&mut self, algorithm: Algorithm, work: impl FnOnce(&mut Budget) -> R) -> R {
        match self {
            Self::Whole(budget) => work(budget),
            Self::Packed(at, wide, narrow) => {
                let mut budget =
                    Budget::unpack(algorithm, Packed { at: *at, wide: *wide, narrow: *narrow });
                let result = work(&mut budget);
                *self = budget.pack().unwrap_or_else(|| Self::Whole(Box::new(budget)));
                result
            }
        }
    }

    /// Packs it again if it has come to fit.
    pub fn shrink(&mut self) {
        if let Self::Whole(budget) = self
            && let Some(packed) = budget.pack()
        {
            *self = packed;
        }
    }
}

impl Budget {
    pub fn new(algorithm: Algorithm) -> Self {
        Self::unpack(algorithm, Packed::default())
    }

    /// The same counts and ban, without the calls that are under way.
    pub fn fork(&self) -> Self {
        let meter = match &self.meter {
            AnyMeter::Queue(queue) if queue.waiting > 0 => AnyMeter::Queue(Box::default()),
            meter => meter.clone(),
        };
        Self { meter, places: None, ..*self }
    }

    /// The same counts, line and ban to look at, and the cost of the calls that hold places.
    pub fn copy(&self) -> (Self, u64) {
        let held = self.places.as_ref().map_or(0, |places| places.held);
        (Self { meter: self.meter.clone(), places: None, ..*self }, held)
    }

    /// Takes over a fork's counts and ban.
    pub fn adopt(&mut self, fork: Self) {
        *self = Self { places: self.places.take(), ..fork };
    }

    #[inline]
    pub fn offer(&mut self, cost: u64, spends: bool, quota: &Quota) -> Result<(), Denied> {
        if let Some(left) = self.ban_left(quota) {
            // The count may refuse for longer than the ban does.
            let counted = self.meter().offer(cost, false, quota).err().unwrap_or_default();
            return Err(Denied::after(left).because(Cause::Ban).and(counted));
        }
        let verdict = self.meter().offer(cost, spends, quota);
        verdict.map_err(|mut denied| {
            if matches!((&self.meter, denied.cause), (AnyMeter::Queue(_), Cause::Count)) {
                denied.cause = Cause::QueueFull;
            }
            if quota.ban == Nanos::ZERO || !quota.starts_bans {
                return denied;
            }
            (self.banned_at, self.is_banned_by_monitor) = (Some(quota.now), !quota.blocks);
            denied.and(Denied::after(quota.ban))
        })
    }

    /// Whether a call would not fit if every call in flight were to spend.
    pub fn lacks_place(&mut self, cost: u64, quota: &Quota) -> bool {
        let held = self.places.as_ref().map_or(0, |places| places.held);
        held > 0 && self.meter().offer(held.saturating_add(cost), false, quota).is_err()
    }

    pub fn places(&mut self) -> &mut Places {
        self.places.get_or_insert_default()
    }

    pub fn lift_ban(&mut self) {
        self.banned_at = None;
    }

    /// Whether it has anything to remember.
    pub fn is_in_use(&mut self, quota: &Quota) -> bool {
        self.meter().advance(quota);
        self.meter().spent(quota) > 0.0 || self.ban_left(quota).is_some() || self.has_places()
    }

    pub fn remaining(&mut self, quota: &Quota) -> Remaining {
        let (ban, meter) = (self.ban_left(quota), self.meter());
        meter.advance(quota);
        let wait = ban.max(meter.shortfall(1, quota));
        let allowed = quota.capacity as f64 * quota.warmth as f64 / WARM as f64;
        let left = (allowed - meter.spent(quota) * quota.capacity as f64 + 1e-6) as u64;
        let remaining = if wait.is_some() { 0 } else { left };
        let at_latest = quota.window.map_or(quota.period, |window| window.ends - quota.now);
        Remaining {
            threshold: quota.threshold,
            period: quota.period,
            remaining,
            more_after: wait.unwrap_or(at_latest),
        }
    }

    pub fn meter(&mut self) -> &mut dyn Meter {
        match &mut self.meter {
            AnyMeter::SlidingWindow(meter) => meter,
            AnyMeter::FixedWindow(meter) => meter,
            AnyMeter::TokenBucket(meter) => meter,
            AnyMeter::Queue(meter) => &mut **meter,
        }
    }

    pub fn queue(&mut self) -> Option<&mut Queue> {
        match &mut self.meter {
            AnyMeter::Queue(queue) => Some(queue),
            _ => None,
        }
    }

    pub fn save(&mut self, out: &mut Writer) {
        out.option(self.banned_at.filter(|_| !self.is_banned_by_monitor), Writer::time);
        out.option(self.own_threshold, Writer::number);
        self.meter().save(out);
    }

    pub fn restore(algorithm: Algorithm, from: &mut Reader) -> Option<Self> {
        let (banned_at, own_threshold) = (from.option(Reader::time)?, from.option(Reader::number)?);
        let mut budget = Self { banned_at, own_threshold, ..Self::new(algorithm) };
        budget.meter().restore(from)?;
        Some(budget)
    }

    pub fn kept(mut self) -> KeptBudget {
        self.pack().unwrap_or_else(|| KeptBudget::Whole(Box::new(self)))
    }

    #[inline]
    fn unpack(algorithm: Algorithm, packed: Packed) -> Self {
        let meter = match algorithm {
            Algorithm::SlidingWindow => AnyMeter::SlidingWindow(packed.into()),
            Algorithm::FixedWindow => AnyMeter::FixedWindow(packed.into()),
            Algorithm::TokenBucket => AnyMeter::TokenBucket(packed.into()),
            Algorithm::Queue => AnyMeter::Queue(Box::new(packed.into())),
        };
        Self {
            meter,
            banned_at: None,
            is_banned_by_monitor: false,
            own_threshold: None,
            places: None,
        }
    }

    #[inline]
    fn pack(&mut self) -> Option<KeptBudget> {
        if self.banned_at.is_some() || self.own_threshold.is_some() || self.has_places() {
            return None;
        }
        self.meter().pack().map(|Packed { at, wide, narrow }| KeptBudget::Packed(at, wide, narrow))
    }

    fn has_places(&self) -> bool {
        self.places.as_ref().is_some_and(|places| !places.is_empty())
    }

    pub fn ban_left(&mut self, quota: &Quota) -> Option<Nanos> {
        let left = quota.ban - (quota.now - self.banned_at?);
        if left == Nanos::ZERO || (self.is_banned_by_monitor && quota.blocks) {
            self.banned_at = None;
        }
        self.banned_at.map(|_| left)
    }
}
