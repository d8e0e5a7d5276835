//! What the four algorithms have in common.

use super::warmup::WARM;
use crate::limit::{BuildContext, Denied, Reader, Writer};
use crate::protocol::Cause;
use crate::rule::Rate;
use crate::time::Nanos;

/// The numbers that a budget is held to at one moment.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub now: Nanos,
    pub threshold: u64,
    /// The most that can be spent at once.
    pub capacity: u64,
    pub period: Nanos,
    /// When these numbers came into force.
    pub since: Nanos,
    pub max_wait: Nanos,
    pub ban: Nanos,
    /// A key that is counted only approximately is never banned for that count.
    pub starts_bans: bool,
    pub blocks: bool,
    /// The share of the numbers that a warm-up allows, out of [`WARM`].
    pub warmth: u64,
    /// With a calendar. Then `period` is its length.
    pub window: Option<CalendarWindow>,
}

/// The hour, day, week or month that a quota is in.
#[derive(Clone, Copy)]
pub(super) struct CalendarWindow {
    /// What its counts are marked with, which is later for each window. It is when the window was
    /// first expected to end, and stays so while `ends` follows the time of day.
    pub label: Nanos,
    pub ends: Nanos,
}

/// A meter's state, if it is simple. Each algorithm gives the fields its own meaning, and all zero
/// is a fresh one.
#[derive(Default, Clone, Copy)]
pub(super) struct Packed {
    pub at: Nanos,
    pub wide: u64,
    pub narrow: u32,
}

/// An algorithm's arithmetic. Callers `advance` first, and never offer more than the capacity.
pub(super) trait Meter {
    /// Catches up with the clock. Threads read it before they take the lock, so it may run back.
    fn advance(&mut self, quota: &Quota);
    /// How long until `cost` fits, or `None` if it fits now.
    fn shortfall(&self, cost: u64, quota: &Quota) -> Option<Nanos>;
    fn spend(&mut self, cost: u64, quota: &Quota);
    /// Undoes a `spend` that was made with the same quota.
    fn refund(&mut self, cost: u64, quota: &Quota);
    /// The share of the capacity that is in use.
    fn spent(&self, quota: &Quota) -> f64;
    fn pack(&self) -> Option<Packed>;
    fn save(&self, out: &mut Writer);
    /// Fills a fresh meter.
    fn restore(&mut self, from: &mut Reader) -> Option<()>;

    /// Refuses a call that does not fit, and otherwise takes its cost if it `spends`.
    fn offer(&mut self, cost: u64, spends: bool, quota: &Quota) -> Result<(), Denied> {
        self.advance(quota);
        if cost > quota.capacity {
            return Err(Denied::by(Cause::OverCapacity));
        }
        if let Some(wait) = self.shortfall(cost, quota) {
            return Err(Denied::after(wait));
        }
        if spends {
            self.spend(cost, quota);
        }
        Ok(())
    }
}

impl Quota {
    /// The numbers of a limit that comes into force.
    pub fn new(limit: &Rate, &BuildContext { now, blocks, .. }: &BuildContext) -> Self {
        Self {
            now,
            threshold: limit.threshold,
            capacity: limit.capacity(limit.threshold),
            period: Nanos::millis(limit.period_ms),
            since: now,
            max_wait: Nanos::millis(limit.max_wait_ms),
            ban: Nanos::millis(limit.ban_ms),
            starts_bans: true,
            blocks,
            warmth: WARM,
            window: None,
        }
    }

    /// What a window may hold. A cold one still lets a lone call in, or it could never warm up.
    pub fn allowance(&self, cost: u64) -> u64 {
        match self.warmth {
            WARM => self.threshold,
            warmth => (self.threshold * warmth).div_ceil(WARM).max(cost),
        }
    }

    /// `cost` in the unit that drains at `threshold` a nanosecond, so that no gap is ever rounded.
    /// A cold limit charges more.
    pub fn work(&self, cost: u64) -> u128 {
        let work = u128::from(cost) * self.period.wide();
        match self.warmth {
            WARM => work,
            warmth => work * u128::from(WARM) / u128::from(warmth),
        }
    }

    /// How long `work` takes to drain.
    pub fn time_for(&self, work: u128) -> Nanos {
        let threshold = self.threshold.max(1);
        match u64::try_from(work) {
            Ok(work) => Nanos(work.div_ceil(threshold)),
            Err(_) => Nanos(work.div_ceil(threshold.into()).try_into().unwrap_or(u64::MAX)),
        }
    }
}

/// Turns passing time into drained work. Time before an edit drains at the rate of that time.
#[derive(Default, Clone, Copy)]
pub(super) struct Drain {
    pub at: Nanos,
    rate: u64,
}

impl Drain {
    /// Packs a drain with the work that it has left.
    pub fn pack(self, work: u128) -> Option<Packed> {
        Some(Packed {
            at: self.at,
            wide: work.try_into().ok()?,
            narrow: self.rate.try_into().ok()?,
        })
    }

    pub fn unpack(Packed { at, wide, narrow }: Packed) -> (Self, u128) {
        (Self { at, rate: narrow.into() }, wide.into())
    }

    pub fn save(self, work: u128, out: &mut Writer) {
        out.time(self.at);
        out.number(self.rate);
        out.wide(work);
    }

    pub fn restore(from: &mut Reader) -> Option<(Self, u128)> {
        Some((Self { at: from.time()?, rate: from.number()? }, from.wide()?))
    }

    /// The work drained up to the last edit, if there was one since the last call.
    pub fn until_edit(&mut self, quota: &Quota) -> Option<u128> {
        (self.at <= quota.since).then(|| self.until(quota.since))
    }

    pub fn until_now(&mut self, quota: &Quota) -> u128 {
        self.rate = quota.threshold;
        self.until(quota.now)
    }

    fn until(&mut self, time: Nanos) -> u128 {
        let drained = (time - self.at).wide() * u128::from(self.rate);
        self.at = self.at.max(time);
        drained
    }
}
