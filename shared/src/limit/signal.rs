//! What wakes a call that waits for a place.

use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

/// Whether a call should look again, and what wakes it.
#[derive(Default)]
pub(super) struct Signal(Mutex<(bool, Option<Waker>)>);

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
