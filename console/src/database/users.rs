//! Users' passwords and sessions.

use std::path::Path;

use jiff::Timestamp;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Result, SqliteConnection, query, query_as};

use super::accounts::account;
use super::file::set_aside_stale_log;
use super::{Database, FileError, WriteLock, audit};
use crate::model::{Account, Event};

impl Database {
    /// A user's name as it is stored, and the hash of the password. The case of `name` matters only
    /// between users who differ in nothing else.
    pub async fn credentials(&self, name: &str) -> Result<Option<(String, String)>> {
        let sql = "SELECT name, password_hash FROM users WHERE name = $1 COLLATE NOCASE \
                   ORDER BY name = $1 DESC, created_at LIMIT 1";
        query_as(sql).bind(name).fetch_optional(&self.lookups).await
    }

    pub async fn session_user(&self, digest: &str, now: Timestamp) -> Result<Option<Account>> {
        let sql = "SELECT it.* FROM users_with_apps it JOIN sessions ON user_name = it.name \
                   WHERE digest = $1 AND expires_at > $2";
        let select = query(sql).bind(digest).bind(now.as_microsecond());
        select.fetch_optional(&self.lookups).await?.as_ref().map(account).transpose()
    }
}

impl WriteLock {
    /// Also ends the user's sessions, but for the one with the digest `spared`.
    pub async fn set_password(&self, hash: &str, spared: &str, event: &Event) -> Result<bool> {
        let mut tx = self.begin().await?;
        let found = set_password(&mut tx, hash, spared, event).await?;
        tx.commit().await.map(|()| found)
    }

    /// Starts a session, unless the password is no longer the one whose `hash` was checked. Also
    /// clears out the sessions that have expired.
    pub async fn add_session(
        &self,
        digest: &str,
        (user, hash): (&str, &str),
        now: Timestamp,
        expires_at: Timestamp,
    ) -> Result<bool> {
        let mut tx = self.begin().await?;
        let expired = query("DELETE FROM sessions WHERE expires_at <= $1");
        expired.bind(now.as_microsecond()).execute(&mut *tx).await?;
        let sql = "INSERT INTO sessions (digest, user_name, expires_at) \
                   SELECT $1, name, $2 FROM users WHERE name = $3 AND password_hash = $4";
        let insert = query(sql).bind(digest).bind(expires_at.as_microsecond()).bind(user);
        let added = insert.bind(hash).execute(&mut *tx).await?.rows_affected();
        tx.commit().await.map(|()| added > 0)
    }

    pub async fn remove_session(&self, digest: &str) -> Result<()> {
        let delete = query("DELETE FROM sessions WHERE digest = $1");
        delete.bind(digest).execute(&mut *self.connection().await?).await.map(drop)
    }
}

/// For the user that is the event's subject. Says whether there is one.
async fn set_password(
    db: &mut SqliteConnection,
    hash: &str,
    spared: &str,
    event: &Event,
) -> Result<bool> {
    let update = query("UPDATE users SET password_hash = $1 WHERE name = $2");
    if update.bind(hash).bind(&event.subject).execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(false);
    }
    let delete = query("DELETE FROM sessions WHERE user_name = $1 AND digest <> $2");
    delete.bind(&event.subject).bind(spared).execute(&mut *db).await?;
    audit::record(db, event).await.map(|()| true)
}

/// Sets the password of the event's subject, and says whether there is such a user. This needs no
/// lock: a running console reads passwords and sessions from the database at every request.
pub(crate) async fn reset_password(
    path: &Path,
    hash: &str,
    event: &Event,
) -> Result<bool, FileError> {
    path.metadata()?;
    set_aside_stale_log(&path.canonicalize()?)?;
    let mut connection = SqliteConnectOptions::new().filename(path).connect().await?;
    let mut tx = connection.begin_with("BEGIN IMMEDIATE").await?;
    let found = set_password(&mut tx, hash, "", event).await?;
    tx.commit().await?;
    connection.close().await?;
    Ok(found)
}
