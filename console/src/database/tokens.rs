//! API tokens.

use sqlx::{Result, query};

use super::access::{self, account};
use super::{Database, WriteLock};
use crate::model::{Access, Account, Event};

impl Database {
    /// In name order.
    pub async fn api_tokens(&self) -> Result<Vec<Account>> {
        let select = query("SELECT * FROM api_tokens_with_apps ORDER BY name, created_at");
        select.fetch_all(&self.pool).await?.iter().map(account).collect()
    }

    pub async fn api_token(&self, digest: &str) -> Result<Option<Account>> {
        let select = query("SELECT * FROM api_tokens_with_apps WHERE digest = $1").bind(digest);
        select.fetch_optional(&self.pool).await?.as_ref().map(account).transpose()
    }
}

impl WriteLock {
    pub async fn add_api_token(&self, token: &Account, digest: &str, event: &Event) -> Result<()> {
        let sql = "INSERT INTO api_tokens (id, name, digest, role, limited, author, created_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7)";
        let mut tx = self.begin_recording(event).await?;
        (query(sql).bind(&token.id).bind(&token.name).bind(digest))
            .bind(token.access.role.name())
            .bind(!token.access.apps.is_all())
            .bind(&token.author)
            .bind(token.created_at.as_microsecond())
            .execute(&mut *tx)
            .await?;
        access::limit(&mut tx, &token.id, &token.access.apps).await?;
        tx.commit().await
    }

    pub async fn change_api_token(&self, id: &str, to: &Access, event: &Event) -> Result<()> {
        let update = "UPDATE api_tokens SET role = $1, limited = $2 WHERE id = $3";
        self.change_access(update, id, to, event).await
    }

    pub async fn remove_api_token(&self, id: &str, event: &Event) -> Result<()> {
        self.remove_holder("DELETE FROM api_tokens WHERE id = $1", id, event).await
    }
}
