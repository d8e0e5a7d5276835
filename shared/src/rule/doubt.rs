//! What a rule makes of a call whose body it cannot read.

use super::{Place, Rule};
use crate::call::{Call, Fault};

impl Rule {
    /// Whether one of the rule's keys cannot be read from `call`, which matched `place`.
    pub(crate) fn cannot_read(&self, call: &Call, place: &Place) -> bool {
        call.has_unreadable_keys()
            && self.keys().any(|key| key.is_in_body() && call.fault_of(key, place).is_some())
    }

    /// Why a refused call might have passed, had its body been read: it might have missed the
    /// targets, met an exception, or cost less. The budgets of a `per` speak for themselves.
    pub(crate) fn doubt(&self, call: &Call, place: &Place) -> Option<Fault> {
        if !call.has_unreadable_keys() {
            return None;
        }
        let matched = self.targets.iter().filter(|target| target.matches(call));
        let of_targets = matched.map(|target| target.doubt(call)).reduce(|a, b| b.and(a)).flatten();
        let mut costs = self.limits.iter().flat_map(|limit| {
            let is_per = |key: &&_| limit.per().is_some_and(|per| per.key.contains(key));
            limit.mentions().keys.into_iter().filter(move |key| !is_per(key))
        });
        of_targets
            .or_else(|| self.except.iter().find_map(|exception| exception.doubt(call)))
            .or_else(|| costs.find_map(|key| call.fault_of(key, place)))
    }
}
