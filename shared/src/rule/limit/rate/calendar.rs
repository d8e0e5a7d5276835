//! The hours, days, weeks and months of a time zone.

use std::fmt;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;

use crate::rule::fields::declare::*;
use crate::rule::fields::zone::Zone;
use crate::rule::read::words;
use crate::time::Window;

words! {
    /// What a calendar quota is counted over.
    pub enum CalendarUnit {
        Hour = "hour",
        Day = "day",
        Week = "week",
        Month = "month",
    }
}

/// When a quota starts afresh.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Calendar {
    pub unit: CalendarUnit,
    pub zone: Zone,
}

impl CalendarUnit {
    pub(super) fn in_form(self) -> Alternative {
        match self {
            Self::Hour => label("Calendar hour").hint("Starts afresh on the hour."),
            Self::Day => label("Calendar day").hint("Starts afresh at midnight."),
            Self::Week => label("Calendar week").hint("Starts afresh on Monday, at 00:00."),
            Self::Month => label("Calendar month").hint("Starts afresh on the 1st, at 00:00."),
        }
    }

    /// The longest that it lasts, unless the clocks change in it.
    pub fn length_ms(self) -> u64 {
        match self {
            Self::Hour => 60 * MINUTE,
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 31 * DAY,
        }
    }

    /// What a clock on the wall shows when the next one starts.
    fn next_after(self, time: DateTime) -> Option<DateTime> {
        let (start, length) = match self {
            Self::Hour => (time.date().at(time.hour(), 0, 0, 0), 1.hour()),
            Self::Day => (time.start_of_day(), 1.day()),
            Self::Week => {
                (time.start_of_day(), (7 - time.weekday().to_monday_zero_offset()).days())
            }
            Self::Month => (time.first_of_month().start_of_day(), 1.month()),
        };
        start.checked_add(length).ok()
    }

    /// The first boundary after `time`. None at the end of the year 9999.
    fn boundary_after(self, mut time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        loop {
            let offset = zone.to_offset(time);
            let next = self.next_after(offset.to_datetime(time))?;
            let boundary = offset.to_timestamp(next).ok()?;
            let change = zone.following(time).next().map(|change| change.timestamp());
            let Some(change) = change.filter(|change| *change <= boundary) else {
                return Some(boundary);
            };
            // The clocks may jump over the boundary, or go back to the start of an hour.
            let shown = zone.to_datetime(change);
            let is_on_the_hour =
                Time::new(shown.hour(), 0, 0, 0).is_ok_and(|it| it == shown.time());
            if shown >= next || (self == Self::Hour && is_on_the_hour) {
                return Some(change);
            }
            time = change;
        }
    }
}

impl Calendar {
    /// The window that holds a time, in milliseconds since 1970. It reads the zone's rules, so
    /// whoever decides calls keeps the result.
    pub fn window_at(self, ms: u64) -> Window {
        let (zone, length) = (self.zone.rules(), self.unit.length_ms());
        let after = |ms: i64| {
            let time = Timestamp::from_millisecond(ms).ok()?;
            Some(self.unit.boundary_after(time, &zone)?.as_millisecond())
        };
        let find = |time: i64| {
            let mut window = (0, after(time - 3 * length.cast_signed())?);
            while window.1 <= time {
                window = (window.1, after(window.1)?);
            }
            Some(Window { start: window.0.max(0).cast_unsigned(), end: window.1.cast_unsigned() })
        };
        // A clock beyond every calendar still gets a window.
        let beyond = Window { start: ms, end: ms.saturating_add(length) };
        ms.try_into().ok().and_then(find).unwrap_or(beyond)
    }
}

/// "calendar month (UTC)".
impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "calendar {} ({})", self.unit.as_str(), self.zone.name())
    }
}

#[cfg(test)]
mod tests;
