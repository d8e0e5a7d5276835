//! Turns a call's values into the key of a budget.

use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;

use crate::call::Field;
use crate::digest::hash_fields;
use crate::limit::table::KeyHash;

/// How values become keys.
pub(super) enum Naming {
    /// Quickly, with this machine's secret. Saved counts need it to be the same in every release.
    Local(SipHasher13),
    /// The same on every machine and in every release, salted with the rule's id.
    Shared(Sha256),
}

impl Naming {
    pub fn shared(rule_id: &str) -> Self {
        Self::Shared(Sha256::new_with_prefix(rule_id))
    }

    pub fn hash(&self, fields: &[Field]) -> KeyHash {
        match self {
            Self::Local(keyed) => hash_fields(*keyed, fields),
            Self::Shared(salted) => digest(salted, fields),
        }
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
