//! A value of a `per` key as a person types it, to ask about one client.

use std::net::{IpAddr, SocketAddr};

use super::per::Per;
use crate::call::header::split_port;
use crate::call::{Field, Key, Place, trimmed};
use crate::digest::{AppKey, KeyDigest};

/// The longest value that can be asked about.
pub const MAX_TYPED_BYTES: usize = 8 << 10;

/// One value for each key of a `per`. It can be a secret, so it cannot be printed.
pub struct Typed {
    /// As a call would give them.
    pub(crate) given: Vec<Field<'static>>,
    /// As the limit counts them.
    pub(crate) counted: Vec<Field<'static>>,
}

/// An address as logs and pages have it: perhaps in brackets, with a port, or as a /64.
pub fn typed_address(text: &str) -> Option<IpAddr> {
    let bare = text.trim_end_matches("/64").trim_matches(['[', ']']);
    bare.parse().or_else(|_| text.parse().map(|it: SocketAddr| it.ip())).ok()
}

impl Per {
    /// Reads a value as an override names it, for calls to `place`. An error never quotes it.
    pub fn typed(&self, text: &str, place: &Place) -> Result<Typed, String> {
        let keys = || Vec::from_iter(self.key.iter().map(Key::to_string)).join("|");
        if text.len() > MAX_TYPED_BYTES {
            return Err(format!("is longer than {} KiB", MAX_TYPED_BYTES >> 10));
        }
        let parts = Vec::from_iter(text.splitn(self.key.len(), '|').map(trimmed));
        if parts.len() < self.key.len() {
            return Err(format!("needs a value for each key, joined by |, as in {}", keys()));
        } else if parts.iter().all(|part| part.is_empty()) {
            return Err(format!("is empty; give the client's {}", keys()));
        } else if parts[0].starts_with("sha256:") {
            return Err(format!("is a hash; give the client's {} itself", keys()));
        }
        let field = |(key, part): (&Key, &str)| match key {
            Key::Ip => typed_address(part).map(Field::Address).ok_or_else(|| {
                "needs an IP address for the key ip, such as 203.0.113.7".to_owned()
            }),
            Key::Host => Ok(Field::Text(place.spell_whole(key, split_port(part).0).into())),
            Key::Path | Key::Segment(_) => Ok(Field::Text(part.to_owned().into())),
            _ => Ok(Field::Text(place.spell_whole(key, part).into())),
        };
        let given: Vec<_> = self.key.iter().zip(parts).map(field).collect::<Result<_, _>>()?;
        let counted =
            |(key, value)| match self.spelling().counted(key, value, place, place.folds_path()) {
                Field::Address(client) => Field::Address(client),
                text => Field::Text(text.text().into_owned().into()),
            };
        Ok(Typed { counted: self.key.iter().zip(&given).map(counted).collect(), given })
    }
}

impl Typed {
    /// What stands for it in the records of refusals.
    pub fn digest(&self, key: &AppKey) -> KeyDigest {
        key.value(&self.counted)
    }
}
