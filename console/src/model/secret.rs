//! Random identifiers and secrets.

use sha2::{Digest, Sha256};

/// A token, at the one moment that the console knows it.
pub(crate) struct NewToken {
    pub id: String,
    pub token: String,
}

/// An id, revision or base: unique, but no secret.
pub(crate) fn random_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}

/// A token or session key.
pub(crate) fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

/// One that a person has to type.
pub(crate) fn random_password() -> String {
    hex::encode(rand::random::<[u8; 12]>())
}

/// What is stored in a secret's place. Secrets are random, so a fast hash is enough, and the time
/// that comparing two digests takes says nothing about the secret.
pub(crate) fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// The token in a request's `Authorization: Bearer` header.
pub(crate) fn bearer(headers: &axum::http::HeaderMap) -> Option<&str> {
    let value = headers.get(axum::http::header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
