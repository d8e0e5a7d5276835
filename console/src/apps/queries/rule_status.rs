//! How one rule stands across a fleet, by its agents' reports.

use tidegate_shared::protocol::BreakerState;

use crate::fleet::{Live, Machine, Process};
use crate::model::StoredRule;

/// Numbers of online machines.
#[derive(Debug, Clone, Default)]
pub(crate) struct RuleStatus {
    /// Those that do not hold the rule as it is stored.
    pub out_of_sync: usize,
    /// Of a rule that expires: those where it would run, but is over by their clock.
    pub expired: usize,
    /// Of a rule that expires: those that run it.
    pub enforcing: usize,
    /// Those where it runs, but cannot do all that it says.
    pub hampered: usize,
    /// Those where a cluster limit has lost its keeper. They do not count as hampered too.
    pub on_fallback: usize,
    pub breakers_open: usize,
    /// Those with a recovering breaker, and no open one.
    pub breakers_recovering: usize,
    pub has_breakers: bool,
}

impl RuleStatus {
    pub(super) fn of(live: &Live, stored: &StoredRule) -> Self {
        let expires = stored.rule.as_ref().is_some_and(|rule| rule.expires_at.is_some());
        let (mut status, sequence) = (Self::default(), live.sequence());
        for (name, machine) in live.machines().iter().filter(|(_, machine)| machine.is_online()) {
            // Most machines hold the latest snapshot, which spares looking into it.
            if !machine.is_in_sync(sequence) && !machine.holds(stored) {
                status.out_of_sync += 1;
            } else if expires && stored.enabled_on(name) {
                status.count_expiry(machine, &stored.id);
            }
            let reports = || machine.processes.iter().filter_map(|process| process.report.as_ref());
            if reports().any(|report| report.fallbacks.contains(&stored.id)) {
                status.on_fallback += 1;
            } else if reports().any(|report| report.notices.contains_key(&stored.id)) {
                status.hampered += 1;
            }
            status.count_breakers(machine, &stored.id);
        }
        status
    }

    fn count_expiry(&mut self, machine: &Machine, id: &str) {
        let on_stored = || machine.processes.iter().filter(|process| process.canary(id).is_none());
        let has_expired = |process: &Process| process.has_expired(id);
        self.expired += usize::from(on_stored().any(has_expired));
        self.enforcing += usize::from(!on_stored().all(has_expired));
    }

    fn count_breakers(&mut self, machine: &Machine, id: &str) {
        let (mut open, mut recovering) = (false, false);
        for process in &machine.processes {
            let reported = process.report.as_ref().and_then(|report| report.breakers.get(id));
            for breaker in reported.map_or(&[][..], Vec::as_slice) {
                self.has_breakers = true;
                open |= breaker.state == BreakerState::Open;
                recovering |= matches!(breaker.state, BreakerState::Recovering { .. });
            }
        }
        self.breakers_open += usize::from(open);
        self.breakers_recovering += usize::from(recovering && !open);
    }
}
