//! Webhooks. Their deliveries are never stored.

use serde_json::json;
use sqlx::sqlite::SqliteRow;
use sqlx::{Result, Row, query};

use super::connection::time;
use super::{Database, WriteLock, access};
use crate::model::{Event, Webhook};

impl Database {
    pub async fn webhooks(&self) -> Result<Vec<Webhook>> {
        let select = query("SELECT * FROM webhooks_with_apps");
        select.fetch_all(&self.pool).await?.iter().map(webhook).collect()
    }
}

impl WriteLock {
    pub async fn add_webhook(&self, hook: &Webhook, event: &Event) -> Result<()> {
        let sql = "INSERT INTO webhooks (id, name, url, secret, topics, limited, author, created_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let mut tx = self.begin_recording(event).await?;
        (query(sql).bind(&hook.id).bind(&hook.name).bind(hook.url.as_str()).bind(&hook.secret))
            .bind(json!(hook.topics).to_string())
            .bind(!hook.apps.is_all())
            .bind(&hook.author)
            .bind(hook.created_at.as_microsecond())
            .execute(&mut *tx)
            .await?;
        access::limit(&mut tx, &hook.id, &hook.apps).await?;
        tx.commit().await
    }

    pub async fn remove_webhook(&self, id: &str, event: &Event) -> Result<()> {
        self.remove_holder("DELETE FROM webhooks WHERE id = $1", id, event).await
    }
}

fn webhook(row: &SqliteRow) -> Result<Webhook> {
    Ok(Webhook {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        url: url::Url::parse(row.try_get("url")?).map_err(sqlx::Error::decode)?,
        secret: row.try_get("secret")?,
        topics: serde_json::from_str(row.try_get("topics")?).map_err(sqlx::Error::decode)?,
        apps: access::scope(row)?,
        author: row.try_get("author")?,
        created_at: time(row.try_get("created_at")?)?,
    })
}
