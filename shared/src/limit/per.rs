//! The `per` option: finds the budgets that a call belongs to.

use std::hash::Hasher;
use std::net::IpAddr;

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use super::table::{KeyHash, Table};
use super::{BudgetKey, BuildContext, Denied, MAX_TRACKED_KEYS};
use crate::call::{Call, Field};
use crate::rule::{Key, Missing, Per, Place, Scope};

/// The budget of calls without the key.
const MISSING: KeyHash = 0;
/// The budget of calls that repeat a name with differing values, or whose value cannot be read.
/// A budget for each would let a client pick a fresh one for every call.
const AMBIGUOUS: KeyHash = 1;

/// The budgets in which a call must have room. With none, the limit does not apply to it.
pub(crate) type Budgets = SmallVec<[BudgetKey; 1]>;

/// Finds the budget of each call. A limit without `per` has one budget.
pub(crate) struct KeyResolver(Option<Box<Keyed>>);

struct Keyed {
    keys: Vec<Key>,
    missing: Missing,
    naming: Naming,
    overrides: HashMap<KeyHash, u64>,
    hidden_overrides: HashMap<Vec<u8>, u64>,
}

/// How values become keys.
enum Naming {
    /// Quickly, with this machine's secret. Saved counts need it to be the same in every release.
    Local(SipHasher13),
    /// The same on every machine and in every release, salted with the rule's id.
    Shared(Sha256),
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
        let naming = match scope {
            Scope::Machine => {
                let [first, second] = context.host.secret();
                Naming::Local(SipHasher13::new_with_keys(first, second))
            }
            Scope::Cluster => Naming::Shared(Sha256::new_with_prefix(context.id)),
        };
        table.set_max_keys(per.max_keys.unwrap_or(MAX_TRACKED_KEYS));
        let mut keyed = Keyed {
            keys: per.key.clone(),
            missing: per.missing,
            naming,
            overrides: HashMap::default(),
            hidden_overrides: HashMap::default(),
        };
        for (value, threshold) in &per.overrides {
            if let Some(digest) =
                value.strip_prefix("sha256:").and_then(|hex| hex::decode(hex).ok())
            {
                keyed.hidden_overrides.insert(digest, *threshold);
                continue;
            }
            let fields: Vec<Field> = (per.key.iter().zip(value.splitn(per.key.len(), '|')))
                .map(|(key, part)| match (key, part.parse()) {
                    (Key::Ip, Ok(ip)) => Field::Address(ip),
                    _ => Field::Text(context.place.spell(key, part).into()),
                })
                .collect();
            keyed.overrides.insert(keyed.hash(&fields), *threshold);
        }
        Self(Some(Box::new(keyed)))
    }

    pub fn is_keyed(&self) -> bool {
        self.0.is_some()
    }

    pub fn budgets(&self, call: &Call, place: &Place) -> Result<Budgets, Denied> {
        match &self.0 {
            None => Ok([BudgetKey::default()].into()),
            Some(keyed) => keyed.budgets(call, place),
        }
    }
}

impl Keyed {
    fn budgets(&self, call: &Call, place: &Place) -> Result<Budgets, Denied> {
        if let [key] = &self.keys[..]
            && let Some(value) = call.sole_value(key)
        {
            return Ok([self.budget_of(&[value.counted()])].into());
        }
        self.budgets_of_any(call, place)
    }

    fn budgets_of_any(&self, call: &Call, place: &Place) -> Result<Budgets, Denied> {
        let mut fields = SmallVec::<[Field; 2]>::new();
        let mut ambiguous = false;
        for key in &self.keys {
            let mut values = call.values(key, place);
            let Some(value) = values.pop() else {
                return match self.missing {
                    Missing::Shared => {
                        Ok([BudgetKey { key: MISSING, ..BudgetKey::default() }].into())
                    }
                    Missing::Skip => Ok(Budgets::new()),
                    Missing::Refuse => Err(Denied::default()),
                };
            };
            ambiguous |= value == Field::Unknown || values.iter().any(|other| *other != value);
            fields.push(value.counted());
        }
        if ambiguous {
            return Ok([BudgetKey { key: AMBIGUOUS, ..BudgetKey::default() }].into());
        }
        Ok([self.budget_of(&fields)].into())
    }

    fn budget_of(&self, fields: &[Field]) -> BudgetKey {
        let key = self.hash(fields);
        let mut threshold = self.overrides.get(&key).copied();
        if threshold.is_none() && !self.hidden_overrides.is_empty() {
            threshold = self.hidden_override(fields).copied();
        }
        BudgetKey { key, threshold, fault: None }
    }

    fn hash(&self, fields: &[Field]) -> KeyHash {
        let mut hasher = match &self.naming {
            Naming::Local(keyed) => *keyed,
            Naming::Shared(salted) => return digest(salted, fields),
        };
        for (position, field) in fields.iter().enumerate() {
            // Marks where the last one ended.
            if let (1.., Field::Text(text)) = (position, field) {
                hasher.write(&(text.len() as u64).to_le_bytes());
            }
            match field {
                Field::Text(text) => hasher.write(text.as_bytes()),
                Field::Address(IpAddr::V4(ip)) => hasher.write(&ip.octets()),
                Field::Address(IpAddr::V6(ip)) => hasher.write(&ip.octets()),
                Field::Unknown => {}
            }
        }
        hasher.finish()
    }

    fn hidden_override(&self, fields: &[Field]) -> Option<&u64> {
        let value = fields.iter().map(Field::text).collect::<Vec<_>>().join("|");
        self.hidden_overrides.get(&Sha256::digest(value)[..])
    }
}

fn digest(salted: &Sha256, fields: &[Field]) -> KeyHash {
    let mut hasher = salted.clone();
    for text in fields.iter().map(Field::text) {
        hasher.update((text.len() as u64).to_be_bytes());
        hasher.update(&*text);
    }
    hasher.finalize().first_chunk().copied().map_or(0, u64::from_be_bytes)
}
