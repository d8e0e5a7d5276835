//! Digests that stand for clients' values, so that no value has to be stored.

use std::fmt;
use std::hash::Hasher;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use crate::call::{Field, client_of};

/// A digest of a `per` value or an address. It is text in JSON, since Lua's numbers would round it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub struct KeyDigest(pub u64);

/// An app's secret. Without it, nobody can test a guess against the app's digests.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct AppKey(pub [u8; 16]);

impl AppKey {
    /// The digest of a `per` value, as it is counted.
    #[inline]
    pub(crate) fn value(&self, counted: &[Field]) -> KeyDigest {
        KeyDigest(hash_fields(SipHasher13::new_with_key(&self.0), counted))
    }

    /// The digest of a client, which is also that of its value under the key `ip`.
    #[inline]
    pub fn address(&self, ip: IpAddr) -> KeyDigest {
        self.value(&[Field::Address(client_of(ip))])
    }

    /// Hides a cluster budget's key, which has no secret in it. Sealing it again reveals it.
    pub fn seal(&self, budget: KeyDigest, record_id: u64) -> KeyDigest {
        let mut pad = SipHasher13::new_with_key(&self.0);
        // Neither text nor an address has these bytes, so no value's digest is a pad.
        pad.write(&[0xff]);
        pad.write(&record_id.to_le_bytes());
        KeyDigest(budget.0 ^ pad.finish())
    }
}

/// Stored digests and saved counts need this to be the same in every release.
#[inline]
pub(crate) fn hash_fields(mut hasher: SipHasher13, fields: &[Field]) -> u64 {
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

impl From<KeyDigest> for String {
    fn from(key: KeyDigest) -> Self {
        format!("{:x}", key.0)
    }
}

impl TryFrom<String> for KeyDigest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

impl From<AppKey> for String {
    fn from(key: AppKey) -> Self {
        hex::encode(key.0)
    }
}

impl TryFrom<String> for AppKey {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl fmt::Debug for AppKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("AppKey(..)")
    }
}
