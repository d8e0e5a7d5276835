//! The places that calls in flight hold in one budget, and the line of those that wait for one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::limit::signal::Signal;
use crate::time::Nanos;

#[derive(Default)]
pub(super) struct Places {
    /// The cost of the calls in flight.
    pub held: u64,
    /// When one of them last ended.
    pub moved: Nanos,
    /// By order of arrival. Only the first is woken, and it wakes the next when it leaves.
    pub line: BTreeMap<u64, Arc<Signal>>,
}

impl Places {
    pub fn is_empty(&self) -> bool {
        self.held == 0 && self.line.is_empty()
    }

    pub fn first(&self) -> Option<Arc<Signal>> {
        self.line.values().next().cloned()
    }
}
