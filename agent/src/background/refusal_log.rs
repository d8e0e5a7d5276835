//! One line a period for each rule that refused, never one a call.

use std::collections::HashMap;
use std::time::Duration;

use tidegate_shared::engine::Active;
use tidegate_shared::protocol::Counts;
use tidegate_shared::rule::Limit;
use tidegate_shared::time::Nanos;

use crate::clock;
use crate::logging::log;
use crate::state::core::Core;

#[derive(Default)]
pub(crate) struct RefusalLog {
    /// By rule id: when its current period began, and its counts then.
    periods: HashMap<String, (Nanos, Counts)>,
}

impl RefusalLog {
    /// Logs the periods that are over. Those of rules that have stopped are, and at last all are.
    pub fn write(&mut self, core: &Core, is_last: bool) {
        let stopped = std::mem::take(&mut core.rule_set.lock().stopped);
        let (engine, now) = (core.engine.load_full(), clock::now());
        stopped.iter().for_each(|active| self.write_rule(active, true, now));
        engine.rules().iter().for_each(|running| self.write_rule(running.active(), is_last, now));
        if self.periods.len() > engine.rules().len() {
            let rule_set = core.rule_set.lock();
            // A rule that was deleted just now still needs its period.
            if rule_set.stopped.is_empty() {
                self.periods.retain(|id, _| rule_set.rules.contains_key(id));
            }
        }
    }

    fn write_rule(&mut self, active: &Active, is_last: bool, now: Nanos) {
        let Active { id, rule, counters, .. } = active;
        if !self.periods.contains_key(id) {
            self.periods.insert(id.clone(), (now, Counts::default()));
        }
        let Some((began, before)) = self.periods.get_mut(id) else { return };
        let period = rule.limits.iter().filter_map(Limit::period_ms).min().unwrap_or(10_000);
        if !is_last && now - *began < Nanos::millis(period.min(60_000)) {
            return;
        }
        let total = counters.read();
        let Counts { admitted, refused, would_refuse } = total - *before;
        if refused > 0 || would_refuse > 0 {
            let seconds = Duration::from(now - *began).as_secs();
            let rule = rule.name.clone();
            log!(warn, rule, refused, would_refuse, admitted, seconds, "over the limit");
        }
        (*began, *before) = (now, total);
    }
}
