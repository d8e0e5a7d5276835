//! The few numbers about each app that monitoring wants.

use tidegate_shared::protocol::{Counts, Switch};

use crate::fleet::{Activity, Live};
use crate::model::StoredRule;

pub(crate) struct AppFigures {
    pub name: String,
    pub enforcing: bool,
    pub in_sync: usize,
    pub out_of_sync: usize,
    pub offline: usize,
    /// Without those that are only canaries.
    pub rules: Vec<RuleFigures>,
}

pub(crate) struct RuleFigures {
    pub name: String,
    pub enabled: bool,
    /// Since the console started.
    pub totals: Counts,
    /// See [`Activity::may_refuse_more`].
    pub may_refuse_more: bool,
}

impl AppFigures {
    pub fn of(live: &Live) -> Self {
        let online = || live.machines.values().filter(|machine| machine.is_online());
        let in_sync = online().filter(|machine| machine.is_in_sync(live.sequence())).count();
        let rule = |stored: &StoredRule| {
            let Activity { totals, may_refuse_more, .. } = live.activity(stored, None);
            Some(RuleFigures {
                name: stored.rule.as_ref()?.name.clone(),
                enabled: stored.is_in_force(),
                totals,
                may_refuse_more,
            })
        };
        Self {
            name: live.app.name.clone(),
            enforcing: live.app.switch == Switch::On,
            in_sync,
            out_of_sync: online().count() - in_sync,
            offline: live.machines.len() - online().count(),
            rules: live.app.rules.values().filter_map(|stored| rule(stored)).collect(),
        }
    }
}
