//! What is spent of cluster budgets.

use serde_json::json;
use sqlx::sqlite::SqliteRow;
use sqlx::{Result, Row, query};
use tidegate_shared::keeper::Saved;
use tidegate_shared::protocol::cluster::KeyDigest;

use super::Database;
use super::batch::Batch;
use crate::model::SavedBudget;

impl Database {
    /// An app's budgets that still count at `now`.
    pub async fn budgets(&self, app: &str, now: u64) -> Result<Vec<SavedBudget>> {
        let sql = "SELECT budgets.* FROM budgets JOIN rules ON id = rule_id \
                   WHERE app = $1 AND expires_at > $2";
        let rows = query(sql).bind(app).bind(now.cast_signed()).fetch_all(&self.pool).await?;
        rows.iter().map(budget).collect()
    }

    /// Skips the budgets of rules that are gone, and removes all that have run out.
    pub async fn save_budgets(&self, budgets: &[SavedBudget], now: u64) -> Result<()> {
        let upsert = "INSERT INTO budgets (rule_id, pool, digest, spent, expires_at) \
                      SELECT * FROM ROWS WHERE EXISTS (SELECT 1 FROM rules WHERE id = column1) \
                      ON CONFLICT (rule_id, pool, digest) \
                      DO UPDATE SET spent = excluded.spent, expires_at = excluded.expires_at";
        let mut batch = Batch::default();
        for SavedBudget { rule, pool, budget: Saved { key, spent, expires_at } } in budgets {
            let (key, spent) = (key.0.cast_signed(), json!(spent).to_string());
            batch.add(upsert, json!([rule, pool, key, spent, expires_at.cast_signed()]));
        }
        let mut statements = batch.prepare();
        let writer = self.write_lock().await;
        let mut tx = writer.begin().await?;
        statements.run(&mut tx).await?;
        let expired = query("DELETE FROM budgets WHERE expires_at <= $1").bind(now.cast_signed());
        expired.execute(&mut *tx).await?;
        tx.commit().await
    }
}

fn budget(row: &SqliteRow) -> Result<SavedBudget> {
    let budget = Saved {
        key: KeyDigest(row.try_get::<i64, _>("digest")?.cast_unsigned()),
        spent: serde_json::from_str(row.try_get("spent")?).map_err(sqlx::Error::decode)?,
        expires_at: row.try_get::<i64, _>("expires_at")?.cast_unsigned(),
    };
    Ok(SavedBudget { rule: row.try_get("rule_id")?, pool: row.try_get("pool")?, budget })
}
