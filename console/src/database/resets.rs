//! Resets, a row for each digest.

use serde_json::json;
use sqlx::{Result, SqliteConnection, query_as};
use tidegate_shared::digest::KeyDigest;

use super::batch::Batch;
use super::connection::time;
use crate::model::{App, Reset, Resets};

pub(super) async fn load(db: &mut SqliteConnection, app: &str) -> Result<Resets> {
    let sql = "SELECT rule_id, digest, salt, made_at, needed_until FROM resets WHERE app = $1";
    let rows: Vec<(String, i64, i64, i64, i64)> = query_as(sql).bind(app).fetch_all(db).await?;
    let mut resets = Resets::default();
    for (id, digest, salt, made_at, needed_until) in rows {
        let (made_at, needed_until) = (time(made_at)?, time(needed_until)?);
        let reset = Reset { salt: salt.cast_unsigned(), made_at, needed_until };
        resets.insert(&id, KeyDigest(digest.cast_unsigned()), reset);
    }
    Ok(resets)
}

/// Only the rows that differ.
pub(super) fn add(batch: &mut Batch, old: &App, new: &App) {
    for (id, digest, reset) in new.resets.changes_since(&old.resets) {
        let digest = digest.0.cast_signed();
        let delete = "DELETE FROM resets WHERE (app, rule_id, digest) IN (SELECT * FROM ROWS)";
        batch.add(delete, json!([new.name, id, digest]));
        let Some(Reset { salt, made_at, needed_until }) = reset else { continue };
        let insert = "INSERT INTO resets (app, rule_id, digest, salt, made_at, needed_until) \
                      SELECT * FROM ROWS";
        let [made_at, needed_until] = [made_at, needed_until].map(|it| it.as_microsecond());
        batch.add(insert, json!([new.name, id, digest, salt.cast_signed(), made_at, needed_until]));
    }
}
