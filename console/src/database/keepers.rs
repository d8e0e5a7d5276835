//! Which keeper each app had last, for a lookup while none of its machines is online to say.

use sqlx::{Result, query, query_scalar};

use super::Database;

impl Database {
    /// None if no agent has said.
    pub async fn is_kept_by_store(&self, app: &str) -> Result<Option<bool>> {
        let is_store = query_scalar("SELECT is_store FROM keepers WHERE app = $1");
        is_store.bind(app).fetch_optional(&self.pool).await
    }

    /// Does nothing for an app that is gone.
    pub async fn save_keeper(&self, app: &str, is_store: bool) -> Result<()> {
        let upsert = "INSERT INTO keepers (app, is_store) SELECT name, $2 FROM apps WHERE name = $1 \
                      ON CONFLICT (app) DO UPDATE SET is_store = excluded.is_store";
        let writer = self.write_lock().await;
        let mut tx = writer.begin().await?;
        query(upsert).bind(app).bind(is_store).execute(&mut *tx).await?;
        tx.commit().await
    }
}
