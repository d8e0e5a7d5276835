//! The span of time that a reader asks about.

use jiff::Timestamp;

use crate::clock;
use crate::database::history::TIERS;
use crate::model::error::{Error, Result};

const DEFAULT_SECONDS: i64 = 3_600;
const OLDEST_SECONDS: i64 = 30 * 86_400;

/// Whole seconds since 1970, cut down to the last 30 days. `to` is the first that is left out.
#[derive(Clone, Copy)]
pub(crate) struct TimeRange {
    pub from: i64,
    pub to: i64,
    pub now: Timestamp,
}

impl TimeRange {
    /// Without `to` it ends now, and without `from` it is an hour long.
    pub fn parse(from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let now = clock::now();
        let (from, to) = (time("from", from)?, time("to", to)?);
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(Error::invalid("from", "must be before to"));
        }
        if from.is_some_and(|from| from > now) {
            let why = format!("is in the future; the console's clock says {now:.0}");
            return Err(Error::invalid("from", why));
        }
        let latest = now.as_second() + 1;
        let end = to.map_or(latest, |to| to.as_second() + i64::from(to.subsec_nanosecond() > 0));
        let start = from.map_or(end.min(latest) - DEFAULT_SECONDS, Timestamp::as_second);
        Ok(Self::within_history(start, end, now))
    }

    pub fn last(seconds: u32) -> Self {
        let now = clock::now();
        Self::within_history(now.as_second() - i64::from(seconds), now.as_second() + 1, now)
    }

    fn within_history(from: i64, to: i64, now: Timestamp) -> Self {
        let kept =
            |second: i64| second.clamp(now.as_second() - OLDEST_SECONDS, now.as_second() + 1);
        Self { from: kept(from), to: kept(to), now }
    }

    pub fn is_live(&self) -> bool {
        self.to > self.now.as_second()
    }

    /// The finest step that history still has for the start of the range.
    pub fn saved_step(&self) -> i64 {
        let [.., coarsest] = TIERS;
        let age = self.now.as_second() - self.from;
        TIERS.into_iter().find(|(step, kept)| age + step < *kept).unwrap_or(coarsest).0
    }
}

/// A second of a [`TimeRange`], which is always near the present.
pub(crate) fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

fn time(field: &str, text: Option<&str>) -> Result<Option<Timestamp>> {
    let why = "must be an RFC 3339 time such as 2030-01-31T18:00:00Z, with any + written as %2B";
    text.map(|text| text.parse().map_err(|_| Error::invalid(field, why))).transpose()
}
