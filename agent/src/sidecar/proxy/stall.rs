//! When a stalled upload means that the service is idle on its call.
//!
//! The proxy cannot see whether the service reads a body. If it does not, a client could withhold
//! one, and have the work done without holding a place. Such calls are answered while they stall, so
//! for a while afterwards every stall counts as work for as long as those took.

use std::cell::Cell;
use std::pin::Pin;
use std::task::Context;

use http::StatusCode;
use tidegate_shared::engine::{Outcome, Permit};
use tidegate_shared::time::Nanos;
use tokio::time::{Sleep, sleep};

use super::upload::Upload;
use crate::clock;

const REMEMBERED_FOR: Nanos = Nanos::seconds(5);
const LONGEST_DOUBT: Nanos = Nanos::seconds(2);

/// How long a stall may still be work, and until when that is remembered.
#[derive(Default)]
pub(super) struct StallDoubt(Cell<(Nanos, Nanos)>);

/// Tells one call's permit of its stalls.
#[derive(Default)]
pub(super) struct StallWatch {
    is_idle: bool,
    doubt_ends: Option<Pin<Box<Sleep>>>,
}

impl StallDoubt {
    /// Learns from an answer to this upload. One that gave up on the body is no sign of work.
    pub fn learn(&self, upload: &Upload, status: StatusCode) {
        let gave_up =
            matches!(status.as_u16(), 400 | 408) || Outcome::is_error_status(status.as_u16());
        let Some(since) = upload.stalled_since().filter(|_| !gave_up) else { return };
        let now = clock::now();
        // Twice as long, since a backlog may be growing.
        let length = ((now - since) + (now - since)).min(LONGEST_DOUBT);
        if length >= self.length(now) {
            self.0.set((length, now + REMEMBERED_FOR));
        }
    }

    fn length(&self, now: Nanos) -> Nanos {
        let (length, until) = self.0.get();
        if now < until { length } else { Nanos::ZERO }
    }
}

impl StallWatch {
    /// `cx` is woken when there is more to tell.
    pub fn poll(
        &mut self,
        cx: &mut Context,
        upload: &Upload,
        doubt: &StallDoubt,
        permit: &mut Permit,
    ) {
        match (upload.awaits_client(cx), self.is_idle) {
            (true, false) => {
                let (waited, now) = (upload.waited_for_client(), clock::now());
                let left = doubt.length(now) - waited;
                self.is_idle = left == Nanos::ZERO
                    || self
                        .doubt_ends
                        .insert(Box::pin(sleep(left.into())))
                        .as_mut()
                        .poll(cx)
                        .is_ready();
                if self.is_idle {
                    permit.await_client(now);
                }
            }
            (false, true) => {
                self.is_idle = false;
                permit.resume(clock::now());
            }
            _ => {}
        }
    }
}
