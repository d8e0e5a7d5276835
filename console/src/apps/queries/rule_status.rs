//! How one rule stands across a fleet, by its agents' reports.

use tidegate_shared::protocol::BreakerState;

use super::machines::proxies_that_mislead;
use crate::fleet::Live;
use crate::model::StoredRule;

/// Numbers of online machines.
#[derive(Default)]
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
    /// Those where it reads `ip`, and gets the address of a proxy that is not trusted.
    pub behind_proxy: usize,
    /// Those where its adaptive limit is in force.
    pub limited: usize,
    pub breakers_open: usize,
    /// Those with a recovering breaker, and no open one.
    pub breakers_recovering: usize,
    pub has_breakers: bool,
    /// Whether machines are online, and their own settings or their labels disable it on every one.
    pub is_disabled_on_all: bool,
}

impl RuleStatus {
    pub(super) fn of(live: &Live, stored: &StoredRule) -> Self {
        let expires = stored.rule.as_ref().is_some_and(|rule| rule.expires_at.is_some());
        let (mut status, id, sequence) = (Self::default(), &stored.id, live.sequence());
        let online = || live.machines.values().filter(|machine| machine.is_online());
        status.is_disabled_on_all = stored.enabled_anywhere()
            && online().next().is_some()
            && !online().any(|machine| stored.enabled_on(&machine.record));
        for machine in online() {
            // Most machines hold the latest snapshot, which spares looking into it.
            if !machine.is_in_sync(sequence) && !machine.holds(stored) {
                status.out_of_sync += 1;
            } else if expires && stored.enabled_on(&machine.record) {
                let on_stored = || machine.processes.iter().filter(|it| it.canary(id).is_none());
                status.expired += usize::from(on_stored().any(|it| it.has_expired(id)));
                status.enforcing += usize::from(on_stored().any(|it| !it.has_expired(id)));
            }
            if machine.reports().any(|report| report.fallbacks.contains(id)) {
                status.on_fallback += 1;
            } else if machine.reports().any(|report| report.notices.contains_key(id)) {
                status.hampered += 1;
            }
            status.behind_proxy += usize::from(!proxies_that_mislead(machine, stored).is_empty());
            let mut latest = machine.processes.iter().filter_map(|it| it.adaptation.of_rule(id));
            status.limited += usize::from(latest.any(|it| it.limit().is_some()));
            let breakers =
                || machine.reports().filter_map(|report| report.breakers.get(id)).flatten();
            status.has_breakers |= breakers().next().is_some();
            if breakers().any(|it| it.state == BreakerState::Open) {
                status.breakers_open += 1;
            } else if breakers().any(|it| matches!(it.state, BreakerState::Recovering { .. })) {
                status.breakers_recovering += 1;
            }
        }
        status
    }
}
