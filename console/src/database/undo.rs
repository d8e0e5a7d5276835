//! What undoing a change reads of the past.

use jiff::Timestamp;
use sqlx::{Result, query, query_scalar};

use super::Database;
use super::audit::event;
use crate::model::Event;

impl Database {
    pub async fn event(&self, app: &str, id: i64) -> Result<Option<Event>> {
        let sql = "SELECT * FROM audit WHERE id = $1 AND present_app = $2";
        let row = query(sql).bind(id).bind(app).fetch_optional(&self.lookups).await?;
        row.map(|row| Ok(event(&row)?.1)).transpose()
    }

    /// The events of one write, which all have its time. Each is parsed only as it is taken.
    pub async fn events_of_write(
        &self,
        app: &str,
        at: Timestamp,
    ) -> Result<impl Iterator<Item = Result<Event>> + Send + use<>> {
        let sql = "SELECT * FROM audit WHERE present_app = $1 AND at = $2 AND NOT is_read";
        let rows = query(sql).bind(app).bind(at.as_microsecond()).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|row| Ok(event(&row)?.1)))
    }

    /// The id of the rule that last had this name.
    pub async fn rule_once_named(&self, app: &str, name: &str) -> Result<Option<String>> {
        let sql = "SELECT rule_id FROM audit WHERE present_app = $1 AND subject = $2 \
                   AND rule_id IS NOT NULL ORDER BY id DESC LIMIT 1";
        query_scalar(sql).bind(app).bind(name).fetch_optional(&self.searches).await
    }
}
