//! Turns a call's values into the key of a budget.

use std::hash::Hasher;
use std::net::IpAddr;

use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;

use crate::call::Field;
use crate::limit::table::KeyHash;

/// How values become keys.
pub(super) enum Naming {
    /// Quickly, with this machine's secret. Saved counts need it to be the same in every release.
    Local(SipHasher13),
    /// The same on every machine and in every release, salted with the rule's id.
    Shared(Sha256),
}

impl Naming {
    pub fn hash(&self, fields: &[Field]) -> KeyHash {
        let mut hasher = match self {
            Self::Local(keyed) => *keyed,
            Self::Shared(salted) => return digest(salted, fields),
        };
        for (position, field) in fields.iter().enumerate() {
            // Marks where the last one ended.
            if let (1.., Field::Text(text) | Field::Number(text)) = (position, field) {
                hasher.write(&(text.len() as u64).to_le_bytes());
            }
            match field {
                Field::Text(text) | Field::Number(text) => hasher.write(text.as_bytes()),
                Field::Address(IpAddr::V4(ip)) => hasher.write(&ip.octets()),
                Field::Address(IpAddr::V6(ip)) => hasher.write(&ip.octets()),
                Field::Unknown(_) => {}
            }
        }
        hasher.finish()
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
