//! The `per` option: finds the budget that a call belongs to.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::table::{KeyHash, Table};
use super::{BuildContext, Denied, MatchedCall};
use crate::call::Field;
use crate::rule::{Key, Missing, Per, Scope};

/// The budget of calls without the key.
const MISSING: KeyHash = 0;
/// The budget of calls that repeat a name with differing values, or whose value cannot be read.
/// A budget for each would let a client pick a fresh one for every call.
const AMBIGUOUS: KeyHash = 1;

/// One budget of a limit.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct BudgetKey {
    pub key: KeyHash,
    /// The key's own threshold, if it has an override.
    pub threshold: Option<u64>,
}

/// Finds the budget of each call. A limit without `per` has one budget.
pub(super) struct KeyResolver(Option<Box<Keyed>>);

struct Keyed {
    keys: Vec<Key>,
    missing: Missing,
    naming: Naming,
    overrides: HashMap<KeyHash, u64>,
    hidden_overrides: HashMap<Vec<u8>, u64>,
}

/// How values become keys.
enum Naming {
    /// Quickly, with a seed of this machine's own.
    Local(RandomState),
    /// The same on every machine and in every release, salted with the rule's id.
    Shared(Sha256),
}

impl KeyResolver {
    /// With `scope` cluster, other machines find the same keys.
    pub fn new<T>(
        per: Option<&Per>,
        table: Option<&Table<T>>,
        scope: Scope,
        context: &BuildContext,
    ) -> Self {
        let (Some(per), Some(table)) = (per, table) else { return Self(None) };
        let naming = match scope {
            Scope::Machine => Naming::Local(table.hasher.clone()),
            Scope::Cluster => Naming::Shared(Sha256::new_with_prefix(context.id)),
        };
        table.set_max_keys(per.max_keys);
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

    /// The call's budget, or `None` if the limit does not apply to it.
    pub fn slot(&self, matched: &MatchedCall) -> Result<Option<BudgetKey>, Denied> {
        match &self.0 {
            None => Ok(Some(BudgetKey::default())),
            Some(keyed) => keyed.slot(matched),
        }
    }
}

impl Keyed {
    fn slot(&self, matched: &MatchedCall) -> Result<Option<BudgetKey>, Denied> {
        if let [key] = &self.keys[..]
            && let Some(value) = matched.call.sole_value(key)
        {
            return Ok(Some(self.budget_of(&[value.counted()])));
        }
        self.budget_of_any(matched)
    }

    fn budget_of_any(&self, matched: &MatchedCall) -> Result<Option<BudgetKey>, Denied> {
        let mut fields = SmallVec::<[Field; 2]>::new();
        let mut ambiguous = false;
        for key in &self.keys {
            let mut values = matched.call.values(key, matched.place);
            let Some(value) = values.pop() else {
                return match self.missing {
                    Missing::Shared => Ok(Some(BudgetKey { key: MISSING, threshold: None })),
                    Missing::Skip => Ok(None),
                    Missing::Refuse => Err(Denied::default()),
                };
            };
            ambiguous |= value == Field::Unknown || values.iter().any(|other| *other != value);
            fields.push(value.counted());
        }
        if ambiguous {
            return Ok(Some(BudgetKey { key: AMBIGUOUS, threshold: None }));
        }
        Ok(Some(self.budget_of(&fields)))
    }

    fn budget_of(&self, fields: &[Field]) -> BudgetKey {
        let key = self.hash(fields);
        let mut threshold = self.overrides.get(&key).copied();
        if threshold.is_none() && !self.hidden_overrides.is_empty() {
            threshold = self.hidden_override(fields).copied();
        }
        BudgetKey { key, threshold }
    }

    fn hash(&self, fields: &[Field]) -> KeyHash {
        let mut hasher = match &self.naming {
            Naming::Local(state) => state.build_hasher(),
            Naming::Shared(salted) => return digest(salted, fields),
        };
        for (position, field) in fields.iter().enumerate() {
            // Marks where the last one ended.
            if let (1.., Field::Text(text)) = (position, field) {
                hasher.write_usize(text.len());
            }
            match field {
                Field::Text(text) => hasher.write(text.as_bytes()),
                Field::Address(ip) => ip.hash(&mut hasher),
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
