//! Finds the budget of a value that comes from a person, and not from a call.

use foldhash::HashMap;

use super::naming::Naming;
use super::{KeyResolver, Keyed, Reading};
use crate::limit::BudgetKey;
use crate::limit::table::KeyHash;
use crate::rule::{Per, Place, Typed};

impl KeyResolver {
    /// A cluster limit's, away from any machine. It finds keys as they are before any reset.
    pub(in crate::limit) fn of_pool(rule_id: &str, per: &Per, place: &Place) -> Self {
        let mut keyed = Keyed {
            keys: per.key.clone(),
            missing: per.missing,
            naming: Naming::shared(rule_id),
            salts: None,
            spelling: per.spelling(),
            overrides: HashMap::default(),
            hidden_overrides: HashMap::default(),
            strictest: None,
            keyless_preflights: 0,
        };
        for (value, threshold) in &per.overrides {
            keyed.add_override(value, *threshold, place);
        }
        Self(Some(Box::new(keyed)))
    }

    pub(crate) fn budget_of_typed(&self, typed: &Typed, place: &Place) -> Option<BudgetKey> {
        Some(self.0.as_ref()?.budget_of(&typed.given, place))
    }

    /// The override of a key from before any reset. None if a hashed one may be its value's.
    pub(in crate::limit) fn override_of_key(
        &self,
        key: KeyHash,
        place: &Place,
    ) -> Option<Option<u64>> {
        let (keyed, folds_path) = (self.0.as_ref()?, place.folds_path());
        let read = |has_number| keyed.overrides.get(&(key, Reading { folds_path, has_number }));
        let own = read(false).or_else(|| read(true)).copied();
        (own.is_some() || keyed.hidden_overrides.is_empty()).then_some(own)
    }
}
