//! The sliding window: no span of one period ever holds more than the threshold.
//!
//! Calls that are close in time form a group, which leaves the window a full period after its
//! last call. So a call is never forgotten early, and at most 1/34 of a period late.

use std::collections::VecDeque;

use super::meter::{Meter, Packed, Quota};
use crate::limit::{Reader, Writer};
use crate::time::Nanos;

/// Under steady overload this admits 34/35 of the threshold or more, which is over 97%.
const GROUPS: u64 = 34;

#[derive(Default, Clone)]
pub(super) struct SlidingWindow {
    now: Nanos,
    total: u64,
    /// Kept out of `older`, so that a key which calls once allocates nothing.
    newest: Group,
    newest_began: Nanos,
    /// Nothing in `older` leaves before this, so most calls never load its memory.
    first_leaves: Nanos,
    #[expect(clippy::box_collection, reason = "a smaller key keeps more of them in the cache")]
    older: Option<Box<VecDeque<Group>>>,
}

#[derive(Default, Clone, Copy)]
struct Group {
    last_call: Nanos,
    spent: u64,
}

impl Meter for SlidingWindow {
    fn advance(&mut self, quota: &Quota) {
        self.now = self.now.max(quota.now);
        if self.first_leaves <= self.now {
            self.forget_older(quota.period);
        }
        if self.newest.last_call + quota.period <= self.now {
            self.newest.spent = 0;
            self.total = 0;
        }
    }

    fn shortfall(&self, cost: u64, quota: &Quota) -> Option<Nanos> {
        let mut excess =
            self.total.saturating_add(cost).checked_sub(quota.allowance(cost) + 1)? + 1;
        let frees_enough = |group: &&Group| {
            excess = excess.saturating_sub(group.spent);
            excess == 0
        };
        let older = self.older.as_ref().and_then(|older| older.iter().find(frees_enough));
        let group = older.unwrap_or(&self.newest);
        Some(group.last_call + quota.period - self.now)
    }

    fn spend(&mut self, cost: u64, quota: &Quota) {
        if self.newest.spent > 0 && (self.now - self.newest_began).0 >= quota.period.0 / GROUPS {
            self.close_group(quota.period);
        }
        if self.newest.spent == 0 {
            self.newest_began = self.now;
        }
        self.newest = Group { last_call: self.now, spent: self.newest.spent.saturating_add(cost) };
        self.total = self.total.saturating_add(cost);
    }

    /// Takes from the oldest groups that could hold the call, so no other call leaves early.
    fn refund(&mut self, mut cost: u64, quota: &Quota) {
        if quota.now + quota.period <= self.now {
            return;
        }
        let groups =
            self.older.iter_mut().flat_map(|older| older.iter_mut()).chain([&mut self.newest]);
        for group in groups.filter(|group| group.last_call >= quota.now) {
            let taken = cost.min(group.spent);
            group.spent -= taken;
            self.total = self.total.saturating_sub(taken);
            cost -= taken;
        }
    }

    fn spent(&self, quota: &Quota) -> f64 {
        self.total as f64 / quota.capacity.max(1) as f64
    }

    fn pack(&self) -> Option<Packed> {
        if self.older.as_ref().is_some_and(|older| !older.is_empty()) {
            return None;
        }
        let Group { last_call, spent } = self.newest;
        let at = if spent == 0 { self.now } else { last_call };
        Some(Packed { at, wide: self.newest_began.0, narrow: spent.try_into().ok()? })
    }

    /// A restored window starts a new group with its next call, so only the ends of groups count.
    fn save(&self, out: &mut Writer) {
        let groups = self.older.iter().flat_map(|older| older.iter()).chain([&self.newest]);
        for group in groups.filter(|group| group.spent > 0) {
            out.number(group.spent);
            out.time(group.last_call);
        }
        out.number(0);
    }

    fn restore(&mut self, from: &mut Reader) -> Option<()> {
        while let spent @ 1.. = from.number()? {
            if self.newest.spent > 0 {
                self.close_group(Nanos::ZERO);
            }
            self.newest = Group { last_call: from.time()?, spent };
            (self.now, self.total) = (self.newest.last_call, self.total.saturating_add(spent));
        }
        Some(())
    }
}

impl From<Packed> for SlidingWindow {
    #[inline]
    fn from(Packed { at, wide, narrow }: Packed) -> Self {
        Self {
            now: at,
            total: narrow.into(),
            newest: Group { last_call: at, spent: narrow.into() },
            newest_began: Nanos(wide),
            first_leaves: Nanos(u64::MAX),
            older: None,
        }
    }
}

impl SlidingWindow {
    fn forget_older(&mut self, period: Nanos) {
        self.first_leaves = Nanos(u64::MAX);
        let Some(older) = &mut self.older else { return };
        while let Some(group) = older.pop_front_if(|it| it.last_call + period <= self.now) {
            self.total = self.total.saturating_sub(group.spent);
        }
        if let Some(first) = older.front() {
            self.first_leaves = first.last_call + period;
        }
    }

    fn close_group(&mut self, period: Nanos) {
        let older = self.older.get_or_insert_default();
        if older.len() == older.capacity() {
            older.reserve_exact(older.len().clamp(1, 5));
        }
        self.first_leaves = self.first_leaves.min(self.newest.last_call + period);
        older.push_back(std::mem::take(&mut self.newest));
    }
}
