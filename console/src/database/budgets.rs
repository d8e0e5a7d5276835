//! What is spent of cluster budgets.

use futures_util::TryStreamExt;
use serde_json::json;
use sqlx::sqlite::SqliteRow;
use sqlx::{Result, Row, query};
use tidegate_shared::keeper::Saved;
use tidegate_shared::protocol::cluster::KeyDigest;

use super::Database;
use super::batch::Batch;
use crate::model::SavedBudget;

/// A calendar's budgets all run out at once. A write removes this many more of them than it stores.
const EXPIRED_AT_ONCE: usize = 500;
const REMOVED_AT_ONCE: u64 = 1_000;

impl Database {
    /// Goes through an app's budgets that still count at `now`, and holds few of them at a time.
    pub async fn for_each_budget(
        &self,
        app: &str,
        now: u64,
        mut each: impl FnMut(SavedBudget),
    ) -> Result<()> {
        let sql = "SELECT * FROM budgets WHERE app = $1 AND expires_at > $2";
        let mut rows = query(sql).bind(app).bind(now.cast_signed()).fetch(&self.pool);
        while let Some(row) = rows.try_next().await? {
            each(budget(&row)?);
        }
        Ok(())
    }

    /// Stores nothing for an app that is gone. It also removes some budgets that have run out.
    pub async fn save_budgets(&self, app: &str, budgets: &[SavedBudget], now: u64) -> Result<()> {
        let upsert = "INSERT INTO budgets (app, rule_id, pool, digest, spent, served_at, expires_at) \
                      SELECT * FROM ROWS WHERE EXISTS (SELECT 1 FROM apps WHERE name = column1) \
                      ON CONFLICT (app, rule_id, pool, digest) \
                      DO UPDATE SET spent = excluded.spent, served_at = excluded.served_at, \
                      expires_at = excluded.expires_at";
        let mut batch = Batch::default();
        for SavedBudget { rule, pool, budget } in budgets {
            let Saved { key, spent, served_at, expires_at } = budget;
            let (key, spent) = (key.0.cast_signed(), json!(spent).to_string());
            let (served_at, expires_at) = (served_at.cast_signed(), expires_at.cast_signed());
            batch.add(upsert, json!([app, rule, pool, key, spent, served_at, expires_at]));
        }
        let mut statements = batch.prepare();
        let writer = self.write_lock().await;
        let mut tx = writer.begin().await?;
        statements.run(&mut tx).await?;
        let expired = "DELETE FROM budgets WHERE (app, rule_id, pool, digest) IN ( \
                       SELECT app, rule_id, pool, digest FROM budgets WHERE expires_at <= $1 LIMIT $2)";
        let most = (budgets.len() + EXPIRED_AT_ONCE) as i64;
        query(expired).bind(now.cast_signed()).bind(most).execute(&mut *tx).await?;
        tx.commit().await
    }

    /// Before an app's removal, whose one transaction would keep every other write waiting for them.
    pub async fn remove_budgets(&self, app: &str) -> Result<()> {
        let sql = "DELETE FROM budgets WHERE app = $1 AND (rule_id, pool, digest) IN ( \
                   SELECT rule_id, pool, digest FROM budgets WHERE app = $1 LIMIT $2)";
        loop {
            let writer = self.write_lock().await;
            let delete = query(sql).bind(app).bind(REMOVED_AT_ONCE as i64);
            let removed = delete.execute(&mut *writer.connection().await?).await?;
            if removed.rows_affected() < REMOVED_AT_ONCE {
                return Ok(());
            }
        }
    }
}

fn budget(row: &SqliteRow) -> Result<SavedBudget> {
    let budget = Saved {
        key: KeyDigest(row.try_get::<i64, _>("digest")?.cast_unsigned()),
        spent: serde_json::from_str(row.try_get("spent")?).map_err(sqlx::Error::decode)?,
        served_at: row.try_get::<i64, _>("served_at")?.cast_unsigned(),
        expires_at: row.try_get::<i64, _>("expires_at")?.cast_unsigned(),
    };
    Ok(SavedBudget { rule: row.try_get("rule_id")?, pool: row.try_get("pool")?, budget })
}
