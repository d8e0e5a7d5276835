//! The keeper's clock as a machine reckons it, and the window of a calendar that it is in.
//!
//! Each request names that window, and a keeper serves only asks about the one that holds its own
//! time. So no machine's clock can move a boundary, and nothing of one window reaches the next.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::limit::{Host, Reader, Writer};
use crate::rule::Calendar;
use crate::time::{Nanos, Window};

pub(super) struct KeeperCalendar {
    calendar: Calendar,
    host: Arc<Host>,
    state: RwLock<State>,
}

#[derive(Default, Clone, Copy)]
struct State {
    /// One moment on the machine's monotonic clock, and on the keeper's.
    heard: Option<(Nanos, u64)>,
    window: Window,
}

impl KeeperCalendar {
    pub fn new(calendar: Calendar, host: &Arc<Host>) -> Self {
        Self { calendar, host: host.clone(), state: RwLock::default() }
    }

    /// The keeper's time, and its window. Until a keeper has answered, the machine's own stands in.
    pub fn at(&self, now: Nanos) -> (u64, Window) {
        let state = *self.state.read();
        let time = state.keeper_ms(now).unwrap_or_else(|| self.host.wall_ms(now));
        if state.window.contains(time) {
            return (time, state.window);
        }
        let window = self.calendar.window_at(time);
        self.state.write().window = window;
        (time, window)
    }

    /// The keeper's clock said `said` at some time since `sent_at`. A reckoning that fits this
    /// stands, so that a slow reply does not set it back.
    pub fn hear(&self, said: u64, sent_at: Nanos, now: Nanos) {
        let mut state = self.state.write();
        let latest = said.saturating_add((now - sent_at).as_millis());
        state.heard = Some((now, state.keeper_ms(now).map_or(said, |it| it.clamp(said, latest))));
    }

    pub fn save(&self, out: &mut Writer) {
        out.option(self.state.read().heard, |out, (at, said)| {
            out.time(at);
            out.number(said);
        });
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        self.state.write().heard = from.option(|from| Some((from.time()?, from.number()?)))?;
        Some(())
    }
}

impl State {
    fn keeper_ms(&self, now: Nanos) -> Option<u64> {
        let (at, said) = self.heard?;
        Some(said.saturating_add(now.as_millis()).saturating_sub(at.as_millis()))
    }
}
