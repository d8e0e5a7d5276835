//! Resets: a value that has one is counted under a new key, and its old counts run out unused.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::naming::Naming;
use crate::call::Field;
use crate::digest::{AppKey, KeyDigest};
use crate::limit::BuildContext;
use crate::limit::table::KeyHash;
use crate::protocol::Resets;
use crate::rule::{Limit, Rule, Scope};

/// Finds the salts of one limit's values.
pub(super) struct Salts {
    resets: Arc<Resets>,
    /// For a limit on each machine, whose keys no console knows.
    key: Option<AppKey>,
}

impl Salts {
    /// None if nothing has been reset, so that calls pay nothing.
    pub fn new(scope: Scope, context: &BuildContext) -> Option<Self> {
        let resets = context.resets.filter(|resets| !resets.is_empty())?.clone();
        let key = if scope == Scope::Machine { Some(context.key?) } else { None };
        Some(Self { resets, key })
    }

    /// `own` is the key that the value has without a reset.
    pub fn of(&self, own: KeyHash, counted: &[Field]) -> u64 {
        let digest = self.key.map_or(KeyDigest(own), |key| key.value(counted));
        self.resets.get(&digest).copied().unwrap_or(0)
    }
}

/// The digests under which a reset of a typed value is stored, for each `rate` limit that it fits.
/// A cluster limit's needs no secret, so that it lasts as long as the budget that it is about.
///
/// There is none if the rule has no `rate` limit with `per`. An error says why the value fits none.
pub fn reset_digests(
    rule_id: &str,
    rule: &Rule,
    key: &AppKey,
    text: &str,
) -> Result<BTreeSet<KeyDigest>, String> {
    let (mut digests, mut misfit) = (BTreeSet::new(), None);
    for rate in rule.limits.iter().filter_map(Limit::rate) {
        for typed in
            rule.targets.iter().filter_map(|it| Some(rate.per.as_ref()?.typed(text, &it.place)))
        {
            match (typed, rate.scope) {
                (Ok(typed), Scope::Machine) => _ = digests.insert(typed.digest(key)),
                (Ok(typed), Scope::Cluster) => {
                    digests.insert(KeyDigest(Naming::shared(rule_id).hash(&typed.counted)));
                }
                (Err(why), _) => misfit = misfit.or(Some(why)),
            }
        }
    }
    misfit.filter(|_| digests.is_empty()).map_or(Ok(digests), Err)
}
