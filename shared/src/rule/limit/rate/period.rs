//! What a rate is counted over. A calendar takes the place of `period_ms` and `algorithm`, so code
//! that may meet one asks here, and does not read those fields.

use std::borrow::Cow;

use serde::Serialize;

use super::{Algorithm, Calendar, Rate};
use crate::rule::wording::every;

/// Its JSON is hashed into the names of stored counts, so it must not change.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Period {
    Millis(u64),
    Calendar(Calendar),
}

impl Period {
    pub fn calendar(self) -> Option<Calendar> {
        if let Self::Calendar(calendar) = self { Some(calendar) } else { None }
    }

    /// For a month, that of the longest.
    pub fn length_ms(self) -> u64 {
        match self {
            Self::Millis(ms) => ms,
            Self::Calendar(calendar) => calendar.unit.length_ms(),
        }
    }

    /// "a minute", "every 90 seconds" or "a calendar month (UTC)".
    pub fn in_words(self) -> String {
        match self {
            Self::Millis(ms) => every(ms),
            Self::Calendar(calendar) => format!("a {calendar}"),
        }
    }
}

impl Rate {
    pub fn period(&self) -> Period {
        let calendar = |unit| Period::Calendar(Calendar { unit, zone: self.time_zone });
        self.calendar.map_or(Period::Millis(self.period_ms), calendar)
    }

    /// The algorithm that counts its calls.
    pub fn meter(&self) -> Algorithm {
        if self.calendar.is_some() { Algorithm::FixedWindow } else { self.algorithm }
    }

    /// The limit as limiters get it, with those two in its fields.
    pub(crate) fn as_counted(&self) -> Cow<'_, Self> {
        let (algorithm, period_ms) = (self.meter(), self.period().length_ms());
        match self.calendar {
            Some(_) => Cow::Owned(Self { algorithm, period_ms, ..self.clone() }),
            None => Cow::Borrowed(self),
        }
    }
}
