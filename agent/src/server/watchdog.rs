//! Says when a connection must end: it is idle, stuck or evicted, or the server is stopping.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Weak;

use tidegate_shared::time::Nanos;
use tokio::time::timeout;

use super::connection::{Connection, Shutdown};
use super::slot_table::{ConnectionStage, SlotUsage};
use crate::clock;

/// Once the ports are shut, a connection stays for this long after it was last used. A busy client's
/// next request may be on its way, and only an answer can tell it to send no more.
const LAST_REQUEST: Nanos = Nanos::seconds(1);
/// For an HTTP/2 client to acknowledge that its connection is ending.
const GOAWAY_TIMEOUT: Nanos = Nanos::seconds(1);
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
        let tcp = &self.connection.tcp;
        loop {
            let working = poll_fn(|cx| {
                let polled = work.as_mut().poll(cx);
                // Once it waits, every whole request that it has read is an open call.
                if polled.is_pending() {
                    tcp.lock().is_parsing = false;
                }
                polled
            });
            tokio::select! {
                biased;
                output = working => return Some(output),
                shutdown = self.shutdown() => match shutdown {
                    Shutdown::Finish => finish(work.as_mut()),
                    Shutdown::Cut => return None,
                },
            }
        }
    }

    async fn shutdown(&mut self) -> Shutdown {
        loop {
            match self.judge(clock::now()) {
                Ok(shutdown) => {
                    self.has_said_finish |= shutdown == Shutdown::Finish;
                    return shutdown;
                }
                Err(wait) => drop(timeout(wait.into(), self.connection.slot.alerted()).await),
            }
        }
    }

    /// The error is when to look again.
    fn judge(&self, now: Nanos) -> Result<Shutdown, Nanos> {
        let Connection { server, slot, tcp, state, .. } = self.connection;
        let (usage, head_timeout) = (slot.usage(), Nanos::from(server.settings.head_timeout));
        let (wanted_shutdown, is_half_closed, streams) = {
            let state = state.lock();
            (state.wanted_shutdown, state.is_half_closed, state.streams.clone())
        };
        if usage.is_closed
            || wanted_shutdown == Some(Shutdown::Cut)
            || (is_half_closed && tcp.lock().is_reset())
            || self.is_in_the_way(&usage, now)
        {
            return Ok(Shutdown::Cut);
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
            let is_drained = server.is_draining() && usage.stage == ConnectionStage::Used;
            let should_finish =
                wanted_shutdown.is_some() || is_drained || stuck > 0 || wait == Nanos::ZERO;
            if should_finish && !self.has_said_finish {
                return Ok(Shutdown::Finish);
            }
            // A stuck stream takes its connection with it, but not while others still use that.
            if stuck > 0 && stuck >= usage.calls {
                return Ok(Shutdown::Cut);
            }
            if self.has_said_finish {
                wait = (head_timeout + GOAWAY_TIMEOUT - idle_for).min(GOAWAY_TIMEOUT);
            }
        }
        match wait {
            Nanos::ZERO => Ok(Shutdown::Cut),
            _ if server.closing.is_cancelled() => Err(OFTEN),
            _ if is_half_closed => Err(wait.min(OFTEN + OFTEN)),
            _ => Err(wait),
        }
    }

    /// Whether a stopping server should wait for it no longer.
    fn is_in_the_way(&self, usage: &SlotUsage, now: Nanos) -> bool {
        let Connection { server, tcp, .. } = self.connection;
        let Some(began) = server.draining.get().filter(|_| server.closing.is_cancelled()) else {
            return false;
        };
        if usage.calls == 0 {
            return now - usage.since.max(tcp.lock().last_read) > LAST_REQUEST;
        }
        usage.since < *began && server.gave_up.get().is_some_and(|at| now - *at > LAST_ANSWERS)
    }
}
