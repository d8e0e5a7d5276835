//! What a rule has decided, and what those counts leave out.

use super::adaptive::AdaptiveModes;
use super::counts::Activity;
use super::live::Live;
use crate::model::StoredRule;

impl Live {
    /// What a rule has decided on one machine, or on all.
    pub fn activity(&self, stored: &StoredRule, machine: Option<&str>) -> Activity {
        let counted = match machine {
            Some(name) => self.counts.on_machine(&stored.id, name),
            None => self.counts.of_rule(&stored.id),
        };
        Activity { may_refuse_more: self.adaptive_modes(stored, machine).monitors, ..counted }
    }

    /// Of the versions of a rule that one machine has, or that any has.
    pub fn adaptive_modes(&self, stored: &StoredRule, machine: Option<&str>) -> AdaptiveModes {
        let canaries: Vec<_> = match machine {
            Some(name) => {
                self.machines.get(name).iter().flat_map(|it| it.canaries(&stored.id)).collect()
            }
            None if stored.open_canaries().next().is_none() => Vec::new(),
            None => self.machines.values().flat_map(|it| it.canaries(&stored.id)).collect(),
        };
        let own = stored.rule.as_ref().filter(|_| machine.is_none() || canaries.is_empty());
        let tried = canaries.iter().filter_map(|canary| canary.rule.as_ref());
        AdaptiveModes::of(tried.chain(own), self.app.switch)
    }
}
