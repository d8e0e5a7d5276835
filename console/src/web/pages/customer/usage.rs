//! What a lookup found, as a table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use tidegate_shared::rule::{Key, Mode, Rate};

use crate::apps::queries::{KeyUsage, Lookup, MissingReason, RuleView};
use crate::clock;
use crate::web::pages::layout::{Badge, Tone, count, names, short};

/// How many machines are listed for one limit.
const SHOWN_MACHINES: usize = 12;
const IDLE: &str = "This rule refuses nobody now: it is disabled, expired or in monitor mode.";

pub(super) struct Usage {
    pub at: Timestamp,
    pub rows: Vec<Row>,
    /// How many rows were left out, none of which has less left than those shown.
    pub left_out: usize,
    /// Why the figures may not be the whole story, as sentences.
    pub gaps: Vec<String>,
    /// The same for machines that have been shut down, which is no fault.
    pub stopped: Option<String>,
}

pub(super) struct Row {
    pub usage: KeyUsage,
    /// Which limit it is, and by what it counts.
    pub limit: String,
    pub state: Badge,
    /// When both its count and its ban are over.
    pub whole_at: Timestamp,
}

impl Usage {
    pub fn new(Lookup { mut limits, missing }: Lookup, view: &RuleView) -> Self {
        limits.sort_by_key(|it| (it.limit, Reverse(it.banned_until), it.remaining));
        let (found, mut listed) = (limits.len(), BTreeMap::<_, usize>::new());
        limits.retain(|usage| {
            let rows = listed.entry(usage.limit).or_default();
            *rows += 1;
            *rows <= SHOWN_MACHINES
        });
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for gap in missing {
            by_reason.entry((gap.reason, gap.message)).or_default().push(gap.machine);
        }
        let in_words = |((reason, message), machines): ((_, &str), Vec<_>)| match &machines[..] {
            [only] => (reason, format!("{only} {message}.")),
            several => (reason, format!("Each of {} {message}.", names(several))),
        };
        let mut gaps = BTreeMap::from_iter(by_reason.into_iter().map(in_words));
        let stopped = gaps.remove(&MissingReason::Stopped);
        if let Some(offline) = gaps.get_mut(&MissingReason::Offline) {
            *offline += " Calls there may be missing from these figures.";
        }
        let monitors = view.stored.rule.as_ref().is_some_and(|rule| rule.mode == Mode::Monitor);
        let is_idle = view.canaries.is_empty() && (monitors || !view.stored.is_in_force());
        let gaps = gaps.into_values().chain(is_idle.then(|| IDLE.to_owned())).collect();
        let rows = Vec::from_iter(limits.into_iter().map(|usage| Row::new(usage, view)));
        Self { at: clock::now(), left_out: found - rows.len(), rows, gaps, stopped }
    }

    pub fn is_unused(&self) -> bool {
        !self.rows.is_empty() && self.rows.iter().all(Row::is_unused)
    }

    /// "in 3 days", to the nearest unit.
    pub fn time_until(&self, then: &Timestamp) -> String {
        let seconds = usize::try_from(then.duration_since(self.at).as_secs()).unwrap_or(0);
        let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
        let (size, unit) =
            units.into_iter().find(|it| seconds >= 2 * it.0).unwrap_or((1, "second"));
        format!("in {}", count(((seconds + size / 2) / size).max(1), unit))
    }
}

impl Row {
    pub fn is_unused(&self) -> bool {
        self.usage.used == 0 && self.usage.banned_until.is_none()
    }

    fn new(mut usage: KeyUsage, view: &RuleView) -> Self {
        let rule = match &usage.canary {
            Some(token) => view.canaries.iter().find(|it| it.token == *token).map(|it| &it.rule),
            None => Some(&view.stored.rule),
        };
        let rate = rule.and_then(|rule| rule.as_ref()?.limits.get(usage.limit)?.rate());
        let mut limit = format!("Limit {}", usage.limit + 1);
        limit.extend(usage.canary.as_deref().map(|token| format!(" of canary {}", short(token))));
        limit.extend(rate.map(|rate| format!(", by {}", keys_of(rate))));
        // As the customer is told them.
        let second = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
        for time in usage.banned_until.iter_mut().chain([&mut usage.resets_at]) {
            *time = time.round(second).unwrap_or(*time);
        }
        let state = match (usage.banned_until, usage.remaining) {
            (Some(_), _) => Badge::new("banned", Tone::Bad),
            (None, 0) => Badge::new("used up", Tone::Bad),
            (None, _) => Badge::new("has room", Tone::Good),
        };
        let whole_at = usage.resets_at.max(usage.banned_until.unwrap_or(usage.resets_at));
        Self { usage, limit, state, whole_at }
    }
}

/// A limit's keys, joined as its values are.
pub(super) fn keys_of(rate: &Rate) -> String {
    Vec::from_iter(rate.per.iter().flat_map(|per| &per.key).map(Key::to_string)).join("|")
}
