//! The `per` option: finds the budgets that a call belongs to.

mod identity;
mod lookup;
mod naming;
mod resets;

use std::borrow::Cow;

use foldhash::HashMap;
use naming::Naming;
use resets::Salts;
pub use resets::reset_digests;
use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::table::{KeyHash, Table};
use super::{BudgetKey, BuildContext, Denied, MAX_TRACKED_KEYS};
use crate::call::{Call, Fault, Field, Fields, MAX_VALUES, client_of, number};
use crate::protocol::Cause;
use crate::rule::read::MAX_WHOLE;
use crate::rule::{Key, Missing, Per, Place, Scope, Spelling};

/// The budget of calls without the key.
const MISSING: KeyHash = 0;
/// The budget of calls whose key cannot be read. One for each would be a fresh one for every call.
const UNREADABLE: KeyHash = 1;
/// These turn a key into that of its preflights, and an address into that of its keyless ones.
const PREFLIGHTS: KeyHash = 1 << 63;
const KEYLESS_PREFLIGHTS: KeyHash = 1 << 62;
/// An address can have many customers behind it, whose preflights cannot say who they are.
const KEYLESS_PREFLIGHT_FACTOR: u64 = 10;
const MAX_COMBINATIONS: usize = MAX_VALUES * MAX_VALUES;

/// One value of each key.
type Combination<'a> = SmallVec<[Field<'a>; 2]>;

/// The budgets in which a call must have room. With none, the limit does not apply to it.
pub(crate) type Budgets = SmallVec<[BudgetKey; 1]>;

/// Finds the budget of each call. A limit without `per` has one budget.
pub(crate) struct KeyResolver(Option<Box<Keyed>>);

struct Keyed {
    keys: Vec<Key>,
    missing: Missing,
    naming: Naming,
    salts: Option<Salts>,
    spelling: Spelling,
    overrides: HashMap<(KeyHash, Reading), u64>,
    hidden_overrides: HashMap<Vec<u8>, u64>,
    /// The lowest override, if it is under the limit's own threshold.
    strictest: Option<u64>,
    keyless_preflights: u64,
}

/// What differs from call to call in how an override's text is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reading {
    folds_path: bool,
    /// `1e2` names the JSON number 100, but not the text `100`.
    has_number: bool,
}

impl KeyResolver {
    /// With `scope` cluster, other machines find the same keys.
    pub(super) fn new<T>(
        per: Option<&Per>,
        table: Option<&Table<T>>,
        scope: Scope,
        context: &BuildContext,
    ) -> Self {
        let (Some(per), Some(table)) = (per, table) else { return Self(None) };
        table.set_max_keys(per.max_keys.unwrap_or(MAX_TRACKED_KEYS));
        Self::of_per(per, scope, context)
    }

    /// Tells calls apart by one key, for a limit that keeps no table of them.
    pub(super) fn of_key(key: Option<&Key>, context: &BuildContext) -> Self {
        key.map_or(Self(None), |key| Self::of_per(&Per::of(key), Scope::Machine, context))
    }

    fn of_per(per: &Per, scope: Scope, context: &BuildContext) -> Self {
        let naming = match scope {
            Scope::Machine => {
                let [first, second] = context.host.secret();
                Naming::Local(SipHasher13::new_with_keys(first, second))
            }
            Scope::Cluster => Naming::shared(context.id),
        };
        let (threshold, own) = (context.threshold, || per.overrides.values().copied());
        // A threshold of 0 lets in only the overridden keys, which need their preflights too.
        let usual = if threshold == 0 { own().max().unwrap_or(0) } else { threshold };
        let mut keyed = Keyed {
            keys: per.key.clone(),
            missing: per.missing,
            naming,
            salts: Salts::new(scope, context),
            spelling: per.spelling(),
            overrides: HashMap::default(),
            hidden_overrides: HashMap::default(),
            strictest: own().min().filter(|lowest| *lowest < threshold),
            keyless_preflights: usual.saturating_mul(KEYLESS_PREFLIGHT_FACTOR).min(MAX_WHOLE),
        };
        for (value, threshold) in &per.overrides {
            keyed.add_override(value, *threshold, context.place);
        }
        Self(Some(Box::new(keyed)))
    }

    pub fn is_keyed(&self) -> bool {
        self.0.is_some()
    }

    pub fn budgets(&self, call: &Call, places: &[&Place]) -> Result<Budgets, Denied> {
        let (Some(keyed), [first, others @ ..]) = (&self.0, places) else {
            return Ok([BudgetKey::default()].into());
        };
        let mut budgets = keyed.budgets(call, first)?;
        for place in others {
            for budget in keyed.budgets(call, place)? {
                if budgets.iter().all(|known| known.key != budget.key) {
                    budgets.push(budget);
                }
            }
        }
        Ok(budgets)
    }
}

impl Keyed {
    fn add_override(&mut self, value: &str, threshold: u64, place: &Place) {
        if let Some(digest) = value.strip_prefix("sha256:").and_then(|hex| hex::decode(hex).ok()) {
            self.hidden_overrides.insert(digest, threshold);
            return;
        }
        for (folds_path, has_number) in [(false, false), (false, true), (true, false), (true, true)]
        {
            let field = |(key, part): (&Key, &str)| match (key, part.parse(), number::respelt(part))
            {
                (Key::Ip, Ok(ip), _) => Field::Address(ip),
                (Key::Path | Key::Segment(_), ..) => Field::Text(part.to_owned().into()),
                (_, _, Some(number)) if has_number && key.is_in_json() => {
                    Field::Number(number.into_owned().into())
                }
                _ => Field::Text(place.spell_whole(key, part).into()),
            };
            let parts = value.splitn(self.keys.len(), '|');
            let given: Combination = self.keys.iter().zip(parts).map(field).collect();
            let key = self.naming.hash(&self.counted(&given, place, folds_path));
            // Of two spellings of one value, the stricter holds.
            let known = self.overrides.entry((key, Reading { folds_path, has_number }));
            known.and_modify(|known| *known = threshold.min(*known)).or_insert(threshold);
        }
    }

    fn budgets(&self, call: &Call, place: &Place) -> Result<Budgets, Denied> {
        let preflight = call.request().filter(|web| web.is_preflight());
        if let ([key], None) = (&self.keys[..], preflight)
            && let Some(value) = call.sole_value(key)
            && value.fault().is_none()
        {
            return Ok([self.budget_of(&[value], place)].into());
        }
        let values = self.keys.iter().map(|key| call.counted_values(key, place));
        let values: SmallVec<[Fields; 2]> = values.collect();
        if values.iter().any(|values| values.is_empty()) {
            let (key, threshold) = match (self.missing, preflight) {
                (Missing::Skip, _) => return Ok(Budgets::new()),
                (_, Some(web)) => {
                    let client =
                        web.ip.map(|ip| self.naming.hash(&[Field::Address(client_of(ip))]));
                    (client.unwrap_or(MISSING) ^ KEYLESS_PREFLIGHTS, Some(self.keyless_preflights))
                }
                (Missing::Shared, None) => (MISSING, None),
                (Missing::Refuse, None) => return Err(Denied::by(Cause::MissingKey)),
            };
            return Ok([BudgetKey { key, threshold, fault: None }].into());
        }
        let mut budgets = match values.iter().flatten().find_map(Field::fault) {
            Some(fault) => return self.strictest(fault),
            None => match self.overridden_whole(call, &values, place) {
                Some(budget) => [budget].into(),
                None => self.budgets_of_each(values, place)?,
            },
        };
        if preflight.is_some() {
            budgets.iter_mut().for_each(|budget| budget.key ^= PREFLIGHTS);
        }
        Ok(budgets)
    }

    /// A key that cannot be read could have any value, or none.
    fn strictest(&self, fault: Fault) -> Result<Budgets, Denied> {
        if self.missing == Missing::Refuse || fault == Fault::TooManyValues {
            return Err(refusal(fault));
        }
        Ok([BudgetKey { key: UNREADABLE, threshold: self.strictest, fault: Some(fault) }].into())
    }

    /// The service may take any value of each key, so every combination must have room.
    fn budgets_of_each(
        &self,
        mut values: SmallVec<[Fields; 2]>,
        place: &Place,
    ) -> Result<Budgets, Denied> {
        for (key, values) in self.keys.iter().zip(&mut values).filter(|it| it.1.len() > 1) {
            let counted = |value| self.spelling.counted(key, value, place, place.folds_path());
            let (mut distinct, mut positions) = (Vec::new(), Vec::new());
            for (position, counted) in values.iter().map(counted).enumerate() {
                if !distinct.contains(&counted) {
                    distinct.push(counted);
                    positions.push(position);
                }
                if distinct.len() > MAX_VALUES {
                    return Err(refusal(Fault::TooManyValues));
                }
            }
            *values = positions.into_iter().map(|position| values[position].clone()).collect();
        }
        let combinations = values.iter().map(|values| values.len()).product();
        if combinations > MAX_COMBINATIONS {
            return Err(refusal(Fault::TooManyValues));
        }
        let mut budgets = Budgets::new();
        for mut number in 0..combinations {
            let given = values.iter().map(|values| {
                let position = number % values.len();
                number /= values.len();
                values[position].borrowed()
            });
            let budget = self.budget_of(&Combination::from_iter(given), place);
            if budgets.iter().all(|known| known.key != budget.key) {
                budgets.push(budget);
            }
        }
        Ok(budgets)
    }

    /// An override may name a header as it is written, commas and all. That is then one value.
    fn overridden_whole(&self, call: &Call, values: &[Fields], place: &Place) -> Option<BudgetKey> {
        if self.overrides.is_empty() && self.hidden_overrides.is_empty() {
            return None;
        }
        let wholes =
            self.keys.iter().zip(values).map(|(key, values)| call.wholes(key, values.len()));
        let wholes: SmallVec<[_; 2]> = wholes.collect();
        let spellings = wholes.iter().map(|wholes| wholes.len()).max().filter(|most| *most > 0)?;
        let joined = values.iter().zip(&wholes).map(|(values, wholes)| match &values[..] {
            [only] => Some(only.borrowed()),
            _ => wholes.first().map(|joined| Field::Text(Cow::Borrowed(joined))),
        });
        let joined: Combination = joined.collect::<Option<_>>()?;
        let written = |nth: usize| {
            let fields = joined.iter().zip(&wholes).map(|(joined, wholes)| {
                let whole = wholes.get(nth).or(wholes.last());
                whole.map_or(joined.borrowed(), |whole| Field::Text(Cow::Borrowed(whole)))
            });
            self.hidden_override(&Combination::from_iter(fields))
        };
        let as_written = (0..spellings).find_map(written);
        if as_written.is_none() && values.iter().all(|values| values.len() == 1) {
            return None;
        }
        let budget = self.budget_of(&joined, place);
        let threshold = budget.threshold.or(as_written)?;
        Some(BudgetKey { threshold: Some(threshold), ..budget })
    }

    fn budget_of(&self, given: &[Field], place: &Place) -> BudgetKey {
        let folds_path = place.folds_path();
        let counted = self.counted(given, place, folds_path);
        let key = self.naming.hash(&counted);
        let has_hidden = !self.hidden_overrides.is_empty();
        let has_number = given.iter().any(|field| matches!(field, Field::Number(_)));
        let threshold = (self.overrides.get(&(key, Reading { folds_path, has_number })).copied())
            .or_else(|| self.hidden_override(&counted))
            // A digest cannot be respelt, so it may be that of the value as it came.
            .or_else(|| {
                (has_hidden && *given != counted[..]).then(|| self.hidden_override(given))?
            });
        let salt = self.salts.as_ref().map_or(0, |salts| salts.of(key, &counted));
        BudgetKey { key: key ^ salt, threshold, fault: None }
    }

    fn counted<'v>(&self, given: &'v [Field], place: &Place, folds_path: bool) -> Combination<'v> {
        let counted = |(key, value)| self.spelling.counted(key, value, place, folds_path);
        self.keys.iter().zip(given).map(counted).collect()
    }

    #[inline]
    fn hidden_override(&self, fields: &[Field]) -> Option<u64> {
        if self.hidden_overrides.is_empty() {
            return None;
        }
        let value = fields.iter().map(Field::text).collect::<Vec<_>>().join("|");
        self.hidden_overrides.get(&Sha256::digest(value)[..]).copied()
    }
}

fn refusal(fault: Fault) -> Denied {
    Denied { fault: Some(fault), ..Denied::by(Cause::Fault) }
}
