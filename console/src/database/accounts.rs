//! Users and API tokens, and the apps that they and webhooks are limited to.

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Result, Row, Sqlite, query};

use super::connection::time;
use super::{Database, WriteLock, audit};
use crate::model::{Access, Account, AppScope, Event, Kind, Role};

const ADD_USER: &str = "INSERT INTO users (id, name, password_hash, role, limited, author, \
    created_at) VALUES ($1, $2, $3, $4, $5, $6, $7)";
const ADD_TOKEN: &str = "INSERT INTO api_tokens \
    (id, name, digest, role, limited, author, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7)";

impl Database {
    /// In name order.
    pub async fn accounts(&self, kind: Kind) -> Result<Vec<Account>> {
        let sql = match kind {
            Kind::User => "SELECT * FROM users_with_apps ORDER BY name",
            Kind::Token => "SELECT * FROM api_tokens_with_apps ORDER BY name, created_at",
        };
        query(sql).fetch_all(&self.lookups).await?.iter().map(account).collect()
    }

    pub async fn api_token(&self, digest: &str) -> Result<Option<Account>> {
        let select = query("SELECT * FROM api_tokens_with_apps WHERE digest = $1").bind(digest);
        select.fetch_optional(&self.lookups).await?.as_ref().map(account).transpose()
    }
}

impl WriteLock {
    /// `hash` is that of a user's password, or of the token.
    pub async fn add_account(
        &self,
        kind: Kind,
        account: &Account,
        hash: &str,
        event: &Event,
    ) -> Result<()> {
        let Account { id, name, access: Access { role, apps }, author, created_at } = account;
        let sql = if kind == Kind::User { ADD_USER } else { ADD_TOKEN };
        let insert = query(sql).bind(id).bind(name).bind(hash).bind(role.name());
        let insert = insert.bind(!apps.is_all()).bind(author).bind(created_at.as_microsecond());
        self.write_holder(insert, id, apps, event).await
    }

    /// Stores its access.
    pub async fn change_account(&self, kind: Kind, account: &Account, event: &Event) -> Result<()> {
        let Account { id, access: Access { role, apps }, .. } = account;
        let sql = match kind {
            Kind::User => "UPDATE users SET role = $1, limited = $2 WHERE id = $3",
            Kind::Token => "UPDATE api_tokens SET role = $1, limited = $2 WHERE id = $3",
        };
        let update = query(sql).bind(role.name()).bind(!apps.is_all()).bind(id);
        self.write_holder(update, id, apps, event).await
    }

    pub async fn remove_account(&self, kind: Kind, id: &str, event: &Event) -> Result<()> {
        let sql = match kind {
            Kind::User => "DELETE FROM users WHERE id = $1",
            Kind::Token => "DELETE FROM api_tokens WHERE id = $1",
        };
        self.write_holder(query(sql).bind(id), id, &AppScope::default(), event).await
    }

    /// Adds, changes or removes a user, token or webhook, and leaves it with grants of `apps`.
    pub(super) async fn write_holder(
        &self,
        statement: Query<'_, Sqlite, SqliteArguments>,
        id: &str,
        apps: &AppScope,
        event: &Event,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        audit::record(&mut tx, event).await?;
        statement.execute(&mut *tx).await?;
        query("DELETE FROM grants WHERE holder = $1").bind(id).execute(&mut *tx).await?;
        for app in apps.0.iter().flatten() {
            let insert = query("INSERT INTO grants (holder, app) VALUES ($1, $2)");
            insert.bind(id).bind(app).execute(&mut *tx).await?;
        }
        tx.commit().await
    }
}

pub(super) fn scope(row: &SqliteRow) -> Result<AppScope> {
    let apps = row.try_get::<Option<&str>, _>("apps")?.unwrap_or_default();
    let apps = apps.split_terminator(',').map(str::to_owned);
    Ok(AppScope(row.try_get::<bool, _>("limited")?.then(|| apps.collect())))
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
