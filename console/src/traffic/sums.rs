//! An app's traffic over all of its machines, and what of it the history file lacks.

use std::collections::{BTreeMap, HashMap};

use tidegate_shared::protocol::{BACKLOG_SECONDS, Busy};
use tidegate_shared::rule::{Key, Limit};

use super::refusals::UnsavedRefusals;
use super::series::{APP_LISTS, FINE_SECONDS, HOUR, Series, TOTALS, VALUES};
use super::streams::Streams;
use super::{Heard, Lists, Ranking};
use crate::clock::{self, Reading};
use crate::database::history::Batch;
use crate::model::{App, COARSE_STEP, Sample, StoredRule, floor};

/// How long a per-key rule's values are kept.
pub(crate) const VALUE_SECONDS: i64 = 60;

/// Maps are by rule id, and the empty id stands for the whole app.
pub(super) struct Sums {
    pub started: i64,
    pub heard: Heard,
    pub streams: Streams,
    pub totals: HashMap<String, Series<Sample>>,
    pub values: HashMap<String, Values>,
    pub lists: Series<Lists>,
    pub unsaved: Batch,
    pub refusals: UnsavedRefusals,
    /// Whether any second has come since the last batch.
    has_progressed: bool,
    /// Whether it is known which seconds an earlier run of the console has counted.
    knows_progress: bool,
    setbacks: u32,
}

pub(super) struct Values {
    pub series: Series<Ranking>,
    pub began: i64,
    /// What they are values of.
    key: Vec<Key>,
    /// Whether the rule has been off everywhere since the last of them.
    has_paused: bool,
}

impl Default for Sums {
    fn default() -> Self {
        let (heard, streams, totals, values, unsaved, refusals) = Default::default();
        Self {
            started: 0,
            heard,
            streams,
            totals,
            values,
            // An hour, so that whoever is paged still finds the level before the flood.
            lists: Series::new(&APP_LISTS, FINE_SECONDS, HOUR),
            unsaved,
            refusals,
            has_progressed: false,
            knows_progress: true,
            setbacks: clock::read().setbacks,
        }
    }
}

impl Sums {
    /// `progress` is that of the last batch, if there was one. It is None if the history file cannot
    /// be read, and then a backlog is left out, since it may have been counted.
    pub fn resume(&mut self, progress: Option<Option<String>>, now: Reading) {
        (self.started, self.knows_progress) = (now.time.as_second(), progress.is_some());
        let Some(json) = progress.flatten() else { return };
        let Ok((heard, streams)) = serde_json::from_str::<(Heard, Streams)>(&json) else {
            self.knows_progress = false;
            return;
        };
        self.heard = heard.within(0..self.started + 2);
        self.started = self.heard.end().unwrap_or(self.started);
        self.streams = streams.resume(now);
    }

    pub fn open(&mut self, machine: &str, process: &str, uptime_ms: u64, now: Reading) -> u32 {
        let next = self.streams.open(machine, process, uptime_ms, now);
        if self.knows_progress {
            return next;
        }
        let running_for = (now.time.as_second() - self.started).unsigned_abs();
        next.max(u32::try_from((uptime_ms / 1_000).saturating_sub(running_for)).unwrap_or(u32::MAX))
    }

    pub fn hear(&mut self, second: i64) {
        self.has_progressed = true;
        if self.heard.add(second) {
            *self.unsaved.heard.entry(floor(second, COARSE_STEP)).or_default() += 1;
        }
    }

    pub fn add_totals<'a>(
        &mut self,
        second: i64,
        samples: impl Iterator<Item = &'a (&'a str, Sample)>,
    ) {
        for (id, sample) in samples {
            let totals = self.totals.entry((*id).to_owned());
            totals.or_insert_with(|| Series::new(&TOTALS, FINE_SECONDS, HOUR)).add(second, sample);
            let unsaved = self.unsaved.steps.entry((*id).to_owned()).or_default();
            unsaved.entry(floor(second, COARSE_STEP)).or_default().merge(sample);
        }
    }

    /// Values begin anew with another key or after a pause, so that a rate is never over seconds in
    /// which they were not counted.
    pub fn add_values(&mut self, second: i64, app: &App, by_rule: BTreeMap<String, Vec<Busy>>) {
        for (id, list) in by_rule {
            let Some(stored) = app.rules.get(&id) else { continue };
            let new = || Values {
                series: Series::new(&VALUES, VALUE_SECONDS + 2, 0),
                began: second,
                key: key_of(stored).to_vec(),
                has_paused: false,
            };
            let values = self.values.entry(id).or_insert_with(new);
            if values.key != key_of(stored) || (values.has_paused && runs(stored)) {
                *values = new();
            }
            values.began = values.began.min(second);
            values.series.add(second, &Ranking::of(list));
        }
    }

    /// Memory would hold the future, and so have no room for the present. The file keeps the past.
    pub fn start_anew_if_set_back(&mut self, now: Reading) -> bool {
        let is_set_back = now.setbacks > self.setbacks;
        if is_set_back {
            let Self { streams, unsaved, refusals, has_progressed, .. } = std::mem::take(self);
            (self.streams, self.unsaved, self.has_progressed) = (streams, unsaved, has_progressed);
            self.refusals = refusals;
            (self.started, self.setbacks) = (now.time.as_second(), now.setbacks);
        }
        is_set_back
    }

    pub fn sweep(&mut self, app: &App, reading: Reading) {
        let now = reading.time.as_second();
        self.streams.sweep(reading);
        self.heard.forget_before(now - HOUR);
        // A deleted rule keeps its totals, since it may be restored.
        self.totals.retain(|_, series| series.sweep(now));
        self.values.retain(|id, values| {
            let Some(stored) = app.rules.get(id) else { return false };
            values.has_paused |= !runs(stored);
            values.series.sweep(now)
        });
        self.lists.sweep(now);
    }

    pub fn take_unsaved(&mut self) -> Batch {
        let progress = std::mem::take(&mut self.has_progressed).then(|| {
            // Only these can come again, from a machine that was behind the others.
            let from = self.heard.end().unwrap_or(0) - i64::from(BACKLOG_SECONDS);
            serde_json::to_string(&(self.heard.within(from..i64::MAX), &self.streams)).ok()
        });
        let (progress, refusals) = (progress.flatten(), self.refusals.take());
        Batch { progress, refusals, ..std::mem::take(&mut self.unsaved) }
    }
}

fn key_of(stored: &StoredRule) -> &[Key] {
    let mut limits = stored.rule.iter().flat_map(|rule| &rule.limits);
    limits.find_map(Limit::per).map_or(&[], |per| &per.key)
}

fn runs(stored: &StoredRule) -> bool {
    stored.enabled_anywhere() || stored.open_canaries().next().is_some()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn figures_go_on_after_the_clock_is_set_back_and_none_that_is_unsaved_is_lost() {
        const START: i64 = 1_800_000_000;
        let mut sums = Sums::default();
        let count = |sums: &mut Sums, second| {
            sums.hear(second);
            sums.add_totals(second, [("", Sample::default())].iter());
        };
        (START..START + 400).for_each(|second| count(&mut sums, second));
        let now = START + 400 - 600;
        let time = Timestamp::from_second(now).unwrap();
        let reading = Reading { time, uptime_ms: 0, setbacks: sums.setbacks + 1 };
        assert_eq!([(); 2].map(|()| sums.start_anew_if_set_back(reading)), [true, false]);
        count(&mut sums, now);
        assert!(sums.heard.seconds().eq([now]) && sums.totals[""].complete_since(1) <= now);
        assert_eq!(sums.take_unsaved().heard.values().sum::<i64>(), 401);
    }
}
