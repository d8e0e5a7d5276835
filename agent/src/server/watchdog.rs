//! Says when a connection must end: it is idle, stuck or evicted, or the server is stopping.

use std::pin::Pin;
use std::sync::Weak;

use tidegate_shared::time::Nanos;
use tokio::time::timeout;

use super::connection::{Connection, Verdict};
use super::slot_table::{Stage, Usage};
use crate::clock;

/// Once the ports are shut, a connection stays for this long after it was last used. A busy client's
/// next request may be on its way, and only an answer can tell it to send no more.
const LAST_REQUEST: Nanos = Nanos::seconds(1);
/// For an HTTP/2 client to acknowledge that its connection is ending.
const GOODBYE: Nanos = Nanos::seconds(1);
/// For the answers that queued calls get when a drain gives up on them.
const LAST_ANSWERS: Nanos = Nanos::millis(100);
const OFTEN: Nanos = Nanos::millis(25);

pub(super) struct Watchdog<'a> {
    connection: &'a Connection,
    has_said_finish: bool,
}

impl<'a> Watchdog<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, has_said_finish: false }
    }

    /// Runs `work` unless the connection is cut first. `finish` asks it to end soon.
    pub async fn over<F: Future>(
        &mut self,
        mut work: Pin<&mut F>,
        finish: fn(Pin<&mut F>),
    ) -> Option<F::Output> {
        loop {
            tokio::select! {
                biased;
                output = work.as_mut() => return Some(output),
                verdict = self.verdict() => match verdict {
                    Verdict::Finish => finish(work.as_mut()),
                    Verdict::Cut => return None,
                },
            }
        }
    }

    async fn verdict(&mut self) -> Verdict {
        loop {
            match self.judge(clock::now()) {
                Ok(verdict) => {
                    self.has_said_finish |= verdict == Verdict::Finish;
                    return verdict;
                }
                Err(wait) => drop(timeout(wait.into(), self.connection.slot.alerted()).await),
            }
        }
    }

    /// The error is when to look again.
    fn judge(&self, now: Nanos) -> Result<Verdict, Nanos> {
        let Connection { server, slot, wire, state, .. } = self.connection;
        let (usage, head_timeout) = (slot.usage(), Nanos::from(server.settings.head_timeout));
        let (wish, is_half_closed, streams) = {
            let state = state.lock();
            (state.wish, state.is_half_closed, state.streams.clone())
        };
        if usage.is_closed
            || wish == Some(Verdict::Cut)
            || (is_half_closed && wire.lock().is_reset())
            || self.is_in_the_way(&usage, now)
        {
            return Ok(Verdict::Cut);
        }
        let idle_for = if usage.calls == 0 { now - usage.since } else { Nanos::ZERO };
        let mut wait = head_timeout - idle_for;
        if let Some(streams) = streams {
            let stream_timeout = Nanos::from(server.settings.stream_timeout);
            let stalls = streams.iter().filter_map(Weak::upgrade);
            let stalls = stalls.map(|call| call.stalled_since());
            let stuck = stalls
                .filter(|since| *since > Nanos::ZERO && now - *since > stream_timeout)
                .count();
            let is_drained = server.is_draining() && usage.stage == Stage::Used;
            let should_finish = wish.is_some() || is_drained || stuck > 0 || wait == Nanos::ZERO;
            if should_finish && !self.has_said_finish {
                return Ok(Verdict::Finish);
            }
            // A stuck stream takes its connection with it, but not while others still use that.
            if stuck > 0 && stuck >= usage.calls {
                return Ok(Verdict::Cut);
            }
            if self.has_said_finish {
                wait = (head_timeout + GOODBYE - idle_for).min(GOODBYE);
            }
        }
        match wait {
            Nanos::ZERO => Ok(Verdict::Cut),
            _ if server.closing.is_cancelled() => Err(OFTEN),
            _ if is_half_closed => Err(wait.min(OFTEN + OFTEN)),
            _ => Err(wait),
        }
    }

    /// Whether a stopping server should wait for it no longer.
    fn is_in_the_way(&self, usage: &Usage, now: Nanos) -> bool {
        let Connection { server, wire, .. } = self.connection;
        let Some(began) = server.draining.get().filter(|_| server.closing.is_cancelled()) else {
            return false;
        };
        if usage.calls == 0 {
            return now - usage.since.max(wire.lock().last_read) > LAST_REQUEST;
        }
        usage.since < *began && server.gave_up.get().is_some_and(|at| now - *at > LAST_ANSWERS)
    }
}
