//! The places that calls in flight hold in one budget, and the line of those that wait for one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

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

/// Whether a call should look again, and what wakes it.
#[derive(Default)]
pub(super) struct Signal(Mutex<(bool, Option<Waker>)>);

impl Places {
    pub fn is_empty(&self) -> bool {
        self.held == 0 && self.line.is_empty()
    }

    pub fn first(&self) -> Option<Arc<Signal>> {
        self.line.values().next().cloned()
    }
}

impl Signal {
    pub fn poll(&self, cx: &mut Context) -> Poll<()> {
        let (is_raised, waker) = &mut *self.0.lock();
        if std::mem::take(is_raised) {
            return Poll::Ready(());
        }
        *waker = Some(cx.waker().clone());
        Poll::Pending
    }

    pub fn raise(&self) {
        let (_, waker) = std::mem::replace(&mut *self.0.lock(), (true, None));
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
