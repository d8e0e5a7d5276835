//! Password hashing, off the threads that serve requests.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};

use crate::blocking::BlockingPool;
use crate::model::error::{Error, Result};

/// Each hash takes a core and 19 MiB.
static HASHES: BlockingPool = BlockingPool::new(2);

pub(crate) async fn hash(password: &str) -> Result<String> {
    let password = password.to_owned();
    let hash = move || Argon2::default().hash_password(password.as_bytes());
    Ok(HASHES.run(hash).await?.map_err(Error::internal)?.to_string())
}

/// With no `stored` hash this fails, but takes as long, so that timing reveals no user names.
pub(crate) async fn verify(password: &str, stored: Option<String>) -> Result<bool> {
    let Some(stored) = stored else { return hash(password).await.map(|_| false) };
    let hash = PasswordHash::new(&stored).map_err(Error::internal)?;
    let password = password.to_owned();
    HASHES.run(move || Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()).await
}

pub(super) fn check(password: &str) -> Result<()> {
    if (8..=1_024).contains(&password.chars().count()) {
        return Ok(());
    }
    Err(Error::invalid("password", "must be 8 to 1,024 characters"))
}
