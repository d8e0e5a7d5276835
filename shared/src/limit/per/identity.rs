//! Which of a call's values a budget belongs to, for the record of a refusal.

use super::{Combination, KeyResolver, MAX_COMBINATIONS, PREFLIGHTS, UNREADABLE};
use crate::call::{Call, Field};
use crate::digest::{AppKey, KeyDigest};
use crate::limit::table::KeyHash;
use crate::rule::Place;

/// A budget's value, without its text.
pub(crate) struct Identity {
    pub digest: KeyDigest,
    /// The budget's key before any reset.
    pub first_key: KeyHash,
}

impl KeyResolver {
    /// False for the budgets that calls share because their key is missing or cannot be read.
    #[inline]
    pub fn is_own_budget(budget: KeyHash) -> bool {
        budget > UNREADABLE
    }

    /// The value of the call that has this budget, since a call can give several.
    pub fn identify(
        &self,
        call: &Call,
        places: &[&Place],
        budget: KeyHash,
        app_key: &AppKey,
    ) -> Option<Identity> {
        let keyed = self.0.as_ref()?;
        places.iter().find_map(|place| {
            let choices = Vec::from_iter(keyed.keys.iter().map(|key| {
                let mut values = call.counted_values(key, place);
                values.extend(call.wholes(key, values.len()).into_iter().map(Field::Text));
                values
            }));
            let combinations = choices.iter().map(|it| it.len()).fold(1, usize::saturating_mul);
            // Wholes and repeated values add to the combinations that are counted.
            (0..combinations.min(4 * MAX_COMBINATIONS)).find_map(|mut number| {
                let given = Combination::from_iter(choices.iter().map(|values| {
                    let position = number % values.len();
                    number /= values.len();
                    values[position].borrowed()
                }));
                let key = keyed.budget_of(&given, place).key;
                (budget == key || budget == key ^ PREFLIGHTS).then(|| {
                    let counted = keyed.counted(&given, place, place.folds_path());
                    let first_key = keyed.naming.hash(&counted);
                    Identity { digest: app_key.value(&counted), first_key }
                })
            })
        })
    }

    /// The digest of the call's first value, if it has one that can be read.
    pub fn first_value(&self, call: &Call, place: &Place, app_key: &AppKey) -> Option<KeyDigest> {
        let keyed = self.0.as_ref()?;
        let first = |key| {
            let value = call.sole_value(key);
            let value = value.or_else(|| call.counted_values(key, place).into_iter().next());
            value.filter(|value| value.fault().is_none())
        };
        let given: Combination = keyed.keys.iter().map(first).collect::<Option<_>>()?;
        Some(app_key.value(&keyed.counted(&given, place, place.folds_path())))
    }

    pub fn reads_the_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(|it| &it.keys) == other.0.as_ref().map(|it| &it.keys)
    }
}
