//! Which window of its calendar a limit is in, by the machine's time of day.

use std::sync::Arc;

use parking_lot::RwLock;

use super::meter::{CalendarWindow, Quota};
use crate::limit::{Host, Reader, Writer};
use crate::rule::Calendar;
use crate::time::{Nanos, Window};

pub(super) struct Windows {
    calendar: Calendar,
    host: Arc<Host>,
    current: RwLock<Current>,
}

#[derive(Default, Clone, Copy)]
struct Current {
    window: Window,
    /// See [`CalendarWindow::label`].
    label: Nanos,
}

impl Windows {
    pub fn new(calendar: Calendar, host: &Arc<Host>) -> Arc<Self> {
        Arc::new(Self { calendar, host: host.clone(), current: RwLock::default() })
    }

    /// Holds a quota to the window that it is in.
    pub fn apply(&self, quota: &mut Quota) {
        let (now, mut current) = (quota.now, *self.current.read());
        let wall = self.host.wall_ms(now);
        if !current.holds(wall) {
            current = self.turn(wall, now);
        }
        let ends = now + Nanos::millis(current.window.end - wall);
        quota.period = Nanos::millis(current.window.length_ms());
        quota.window = Some(CalendarWindow { label: current.label, ends });
    }

    pub fn save(&self, out: &mut Writer) {
        let Current { window, label } = *self.current.read();
        out.number(window.start);
        out.number(window.end);
        out.time(label);
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        let window = Window { start: from.number()?, end: from.number()? };
        *self.current.write() = Current { window, label: from.time()? };
        Some(())
    }

    /// Only a clock that goes forward starts the counts afresh. One that is set far back takes them
    /// along, so they end at its next boundary.
    #[cold]
    fn turn(&self, wall: u64, now: Nanos) -> Current {
        let mut current = self.current.write();
        if !current.holds(wall) {
            let window = self.calendar.window_at(wall);
            if wall >= current.window.end {
                let ends = now + Nanos::millis(window.end - wall);
                current.label = ends.max(current.label + Nanos(1));
            }
            current.window = window;
        }
        *current
    }
}

impl Current {
    /// A clock that is set back a little stays in its window, or it would cross the boundary twice.
    fn holds(&self, wall: u64) -> bool {
        let Window { start, end } = self.window;
        (start.saturating_sub(self.window.length_ms() / 2)..end).contains(&wall)
    }
}
