//! What users, API tokens and webhooks have in common: the apps that they are limited to.

use sqlx::sqlite::SqliteRow;
use sqlx::{Result, Row, SqliteConnection, query};

use super::WriteLock;
use super::connection::time;
use crate::model::{Access, Account, Event, Role, Scope};

impl WriteLock {
    /// `update` takes the role, whether it is limited, and the id.
    pub(super) async fn change_access(
        &self,
        update: &'static str,
        id: &str,
        to: &Access,
        event: &Event,
    ) -> Result<()> {
        let mut tx = self.begin_recording(event).await?;
        let update = query(update).bind(to.role.name()).bind(!to.apps.is_all()).bind(id);
        update.execute(&mut *tx).await?;
        limit(&mut tx, id, &to.apps).await?;
        tx.commit().await
    }

    pub(super) async fn remove_holder(
        &self,
        delete: &'static str,
        id: &str,
        event: &Event,
    ) -> Result<()> {
        let mut tx = self.begin_recording(event).await?;
        query(delete).bind(id).execute(&mut *tx).await?;
        limit(&mut tx, id, &Scope::default()).await?;
        tx.commit().await
    }
}

pub(super) async fn limit(db: &mut SqliteConnection, holder: &str, to: &Scope) -> Result<()> {
    query("DELETE FROM grants WHERE holder = $1").bind(holder).execute(&mut *db).await?;
    for app in to.0.iter().flatten() {
        let insert = query("INSERT INTO grants (holder, app) VALUES ($1, $2)");
        insert.bind(holder).bind(app).execute(&mut *db).await?;
    }
    Ok(())
}

pub(super) fn scope(row: &SqliteRow) -> Result<Scope> {
    let apps = row.try_get::<Option<&str>, _>("apps")?.unwrap_or_default();
    let apps = apps.split_terminator(',').map(str::to_owned);
    Ok(Scope(row.try_get::<bool, _>("limited")?.then(|| apps.collect())))
}

pub(super) fn account(row: &SqliteRow) -> Result<Account> {
    let role = Role::named(row.try_get("role")?);
    let role = role.ok_or_else(|| sqlx::Error::Decode("this version lacks a role".into()))?;
    Ok(Account {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        access: Access { role, apps: scope(row)? },
        author: row.try_get("author")?,
        created_at: time(row.try_get("created_at")?)?,
    })
}
