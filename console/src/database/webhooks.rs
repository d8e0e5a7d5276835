//! Webhooks. Their deliveries are never stored.

use serde_json::json;
use sqlx::sqlite::SqliteRow;
use sqlx::{Result, Row, query};

use super::accounts::scope;
use super::connection::time;
use super::{Database, WriteLock};
use crate::model::{AppScope, Event, Webhook};

impl Database {
    pub async fn webhooks(&self) -> Result<Vec<Webhook>> {
        let select = query("SELECT * FROM webhooks_with_apps");
        select.fetch_all(&self.pool).await?.iter().map(webhook).collect()
    }
}

impl WriteLock {
    pub async fn add_webhook(&self, hook: &Webhook, event: &Event) -> Result<()> {
        let Webhook { id, name, url, secret, topics, apps, author, created_at } = hook;
        let sql = "INSERT INTO webhooks (id, name, url, secret, topics, limited, author, created_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let insert = query(sql).bind(id).bind(name).bind(url.as_str()).bind(secret);
        let insert = insert.bind(json!(topics).to_string()).bind(!apps.is_all()).bind(author);
        self.write_holder(insert.bind(created_at.as_microsecond()), id, apps, event).await
    }

    pub async fn remove_webhook(&self, id: &str, event: &Event) -> Result<()> {
        let delete = query("DELETE FROM webhooks WHERE id = $1").bind(id);
        self.write_holder(delete, id, &AppScope::default(), event).await
    }
}

fn webhook(row: &SqliteRow) -> Result<Webhook> {
    Ok(Webhook {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        url: url::Url::parse(row.try_get("url")?).map_err(sqlx::Error::decode)?,
        secret: row.try_get("secret")?,
        topics: serde_json::from_str(row.try_get("topics")?).map_err(sqlx::Error::decode)?,
        apps: scope(row)?,
        author: row.try_get("author")?,
        created_at: time(row.try_get("created_at")?)?,
    })
}
