//! Adaptive limits across a fleet: which versions have one, and what each process last said of it.

use std::collections::BTreeMap;

use tidegate_shared::protocol::{Stats, Switch};
use tidegate_shared::rule::{Mode, Rule};

use crate::clock;
use crate::model::{AdaptationSums, App};

/// An older second is part of a backlog, or the last word of an agent that has stalled.
const FRESH_SECONDS: u64 = 4;

/// How the adaptive limits among some versions of rules run.
#[derive(Clone, Copy, Default)]
pub(crate) struct AdaptiveModes {
    pub blocks: bool,
    /// A monitor cannot tell what its adaptive limit would refuse, so its count is no total.
    pub monitors: bool,
}

/// One process's latest second.
#[derive(Default)]
pub(crate) struct LatestAdaptation {
    pub serves_gateway: bool,
    by_rule: BTreeMap<String, AdaptationSums>,
    second: i64,
}

impl AdaptiveModes {
    pub fn of<'a>(versions: impl IntoIterator<Item = &'a Rule>, switch: Switch) -> Self {
        let mut modes = Self::default();
        for rule in versions {
            if rule.adaptive().is_some() {
                let monitors = rule.mode == Mode::Monitor || switch == Switch::Monitor;
                *if monitors { &mut modes.monitors } else { &mut modes.blocks } = true;
            }
        }
        modes
    }
}

impl LatestAdaptation {
    pub(super) fn new(stats: &Stats, app: &App, second: i64) -> Self {
        let ids = stats.rule_adaptation.keys().filter(|id| app.rules.contains_key(*id));
        let by_rule = ids.filter_map(|id| Some((id.clone(), AdaptationSums::of_rule(stats, id)?)));
        Self { serves_gateway: stats.serves_gateway, by_rule: by_rule.collect(), second }
    }

    pub fn of_rule(&self, id: &str) -> Option<AdaptationSums> {
        let sums = self.by_rule.get(id)?;
        (self.second.abs_diff(clock::now().as_second()) <= FRESH_SECONDS).then_some(*sums)
    }
}
