//! The queue: calls leave evenly spaced.
//!
//! A place is a stretch of a line of work, not a time. A call leaves when the line has been served
//! up to its place, so a new threshold speeds or slows every waiting call and keeps their order.

use std::collections::BTreeMap;
use std::ops::Range;

use super::meter::{Drain, Meter, Packed, Quota};
use crate::limit::{Reader, Writer};
use crate::time::Nanos;

/// Timers fire a millisecond or two late, which is many gaps at a high rate. The next calls may
/// make up this much lost time, or the rate would fall short.
const TIMER_SLACK: Nanos = Nanos::millis(4);

#[derive(Default, Clone)]
pub(super) struct Queue {
    pub served: u128,
    end: u128,
    /// Places that their callers left, from start to end.
    vacated: BTreeMap<u128, u128>,
    pub waiting: u64,
    pub drain: Drain,
}

impl Queue {
    fn next_start(&self, work: u128) -> u128 {
        let first_vacated = self.vacated.first_key_value();
        let usable = first_vacated.map(|(start, end)| self.served.max(*start)..*end);
        usable.filter(|room| room.start + work <= room.end).map_or(self.end, |room| room.start)
    }

    pub fn reserve(&mut self, work: u128) -> Range<u128> {
        let start = self.next_start(work);
        if start == self.end {
            self.end += work;
        } else if let Some((_, end)) =
            self.vacated.pop_first().filter(|(_, end)| start + work < *end)
        {
            self.vacated.insert(start + work, end);
        }
        start..start + work
    }

    pub fn vacate(&mut self, mut stretch: Range<u128>) {
        let before = self.vacated.range(..stretch.start).next_back();
        if let Some((&start, _)) = before.filter(|(_, end)| **end == stretch.start) {
            self.vacated.remove(&start);
            stretch.start = start;
        }
        stretch.end = self.vacated.remove(&stretch.end).unwrap_or(stretch.end);
        if stretch.end == self.end {
            self.end = stretch.start;
            self.served = self.served.min(self.end);
        } else {
            self.vacated.insert(stretch.start, stretch.end);
        }
    }
}

impl Meter for Queue {
    fn advance(&mut self, quota: &Quota) {
        let is_catching_up = self.served > self.end && quota.now - self.drain.at < TIMER_SLACK;
        let slack = if self.waiting > 0 || is_catching_up { TIMER_SLACK } else { Nanos::ZERO };
        let drained = self.drain.until_edit(quota).unwrap_or(0) + self.drain.until_now(quota);
        self.served =
            (self.served + drained).min(self.end + slack.wide() * u128::from(quota.threshold));
        // A vacated place that is too short for any call would hide the ones behind it.
        while let Some(first) = self.vacated.first_entry() {
            if self.served.max(*first.key()) + quota.period.wide() <= *first.get() {
                break;
            }
            first.remove();
        }
    }

    fn shortfall(&self, cost: u64, quota: &Quota) -> Option<Nanos> {
        let wait = quota.time_for(self.next_start(quota.work(cost)).saturating_sub(self.served));
        (wait > quota.max_wait).then(|| wait - quota.max_wait)
    }

    /// A monitor's calls take their place and go ahead without waiting.
    fn spend(&mut self, cost: u64, quota: &Quota) {
        self.reserve(quota.work(cost));
    }

    fn refund(&mut self, cost: u64, quota: &Quota) {
        if self.waiting == 0 {
            self.vacate(self.end.saturating_sub(quota.work(cost))..self.end);
        }
    }

    fn spent(&self, quota: &Quota) -> f64 {
        let backlog = quota.time_for(self.end.saturating_sub(self.served));
        match self.waiting {
            0 => backlog.as_seconds() / (quota.max_wait + quota.period).as_seconds(),
            _ => 1.0,
        }
    }

    /// Where the line began matters only to the calls that wait in it.
    fn pack(&self) -> Option<Packed> {
        let is_plain = self.waiting == 0 && self.vacated.is_empty();
        self.drain.pack(self.end.checked_sub(self.served).filter(|_| is_plain)?)
    }

    fn save(&self, out: &mut Writer) {
        self.drain.save(self.end.saturating_sub(self.served), out);
    }

    fn restore(&mut self, from: &mut Reader) -> Option<()> {
        (self.drain, self.end) = Drain::restore(from)?;
        Some(())
    }
}

impl From<Packed> for Queue {
    fn from(packed: Packed) -> Self {
        let (drain, end) = Drain::unpack(packed);
        Self { end, drain, ..Self::default() }
    }
}
