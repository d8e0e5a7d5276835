//! Storing records of refusals, and making room for them.

mod search;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use serde_json::json;
use sqlx::{Connection, QueryBuilder, Result, SqliteConnection, query, query_as, query_scalar};

pub(crate) use self::search::{Candidate, RefusalFilter};
use super::handle::HistoryFile;
use crate::model::{
    HOUR_MS, Lack, NewRefusal, REFUSALS_KEPT_MS, RefusalBatch, RefusalGroup, fair_level,
};

const ROWS_AT_ONCE: usize = 500;
/// How many old records one save deletes, so that a flood's hour leaves without a stall.
const EXPIRED_AT_ONCE: i64 = 10_000;
/// What rows and their index entries take beside their text, in pages that are half full.
const GROUP_BYTES: i64 = 300;
const RECORD_BYTES: usize = 300;
const DIGEST_BYTES: usize = 130;

const UPSERT: &str = " ON CONFLICT (number) DO UPDATE SET earlier_count = refusals.count, \
    earlier_bytes = refusals.bytes, bytes = excluded.bytes, \
    count = excluded.count, last_at = excluded.last_at, weight = excluded.weight \
    WHERE excluded.count > refusals.count \
    AND excluded.app = refusals.app AND excluded.machine = refusals.machine \
    RETURNING number, group_id, first_at, earlier_count, bytes - earlier_bytes";
const ADD_TO_GROUP: &str = "UPDATE refusal_groups SET bytes = bytes + $2, \
    last_at = CASE WHEN last_at < $3 THEN $3 ELSE last_at END, \
    dropped = dropped + $4, merged = CASE WHEN merged < $8 THEN merged + $5 ELSE merged END, \
    lacking_from = CASE WHEN lacking_from > $6 THEN $6 ELSE lacking_from END, \
    lacking_until = CASE WHEN lacking_until < $7 THEN $7 ELSE lacking_until END WHERE id = $1";

/// What to add to a group's row.
#[derive(Default)]
struct Growth {
    bytes: i64,
    last_at: i64,
    lack: Lack,
}

/// Of two copies of a record, the one with the higher count stays.
pub(super) async fn add(db: &mut SqliteConnection, batch: &RefusalBatch) -> Result<()> {
    let (mut groups, mut growths) = (HashSet::new(), HashMap::<i64, Growth>::new());
    for (group, lack) in &batch.lacks {
        groups.insert(group);
        growths.entry(group.id()).or_default().lack = *lack;
    }
    for records in batch.records.chunks(ROWS_AT_ONCE) {
        let sent: HashMap<_, _> = records.iter().map(|new| (new.record.number, new)).collect();
        let mut digests = Vec::new();
        for (number, group_id, first_at, earlier_count, bytes) in upsert(db, records).await? {
            let Some(NewRefusal { record, group, values, addresses, .. }) = sent.get(&number)
            else {
                continue;
            };
            // A later copy stays in the group of the first, even if its rule has gone since.
            let growth = growths.entry(group_id).or_default();
            if earlier_count == 0 {
                groups.insert(group);
            }
            growth.bytes += bytes;
            growth.last_at = growth.last_at.max(record.last_at);
            if record.grounds.is_catch_all {
                let merged = record.count - earlier_count;
                growth.lack.add(Lack { dropped: 0, merged, from: first_at, until: record.last_at });
            }
            let values = values.iter().map(|it| (it, false));
            let own = values.chain(addresses.iter().map(|it| (it, true)));
            digests.extend(own.map(|(it, is_address)| (number, it.0 as i64, is_address, first_at)));
        }
        add_digests(db, &digests).await?;
    }
    for group in groups {
        let (id, RefusalGroup { app, rule_id, hour, key_check }) = (group.id(), group);
        let sql = "INSERT INTO refusal_groups VALUES ($1, $2, $3, $4, $5, 0, 0, 0, 0, $6, 0) \
                   ON CONFLICT DO NOTHING";
        let insert = query(sql).bind(id).bind(app).bind(rule_id).bind(hour).bind(key_check);
        insert.bind(i64::MAX).execute(&mut *db).await?;
    }
    for (id, growth) in growths {
        grow(db, id, growth).await?;
    }
    Ok(())
}

/// The number, group, first time, earlier count and growth in bytes of each row that it changed.
async fn upsert(
    db: &mut SqliteConnection,
    records: &[NewRefusal],
) -> Result<Vec<(i64, i64, i64, i64, i64)>> {
    let mut sql = QueryBuilder::new("INSERT INTO refusals ");
    sql.push_values(records, |mut row, new| {
        let NewRefusal { record, group, weight, ignores_case, values, addresses } = new;
        let grounds = json!(record.grounds).to_string();
        let text = record.machine.len() + 2 * record.rule_id.len() + grounds.len();
        let bytes = RECORD_BYTES + 2 * text + DIGEST_BYTES * (values.len() + addresses.len());
        row.push_bind(record.number).push_bind(group.app).push_bind(&record.machine);
        row.push_bind(&record.rule_id).push_bind(group.id()).push_bind(weight);
        row.push_bind(bytes as i64).push_bind(record.first_at).push_bind(record.last_at);
        row.push_bind(record.count).push("0, 0").push_bind(ignores_case).push_bind(grounds);
    });
    sql.push(UPSERT).build_query_as().persistent(false).fetch_all(db).await
}

async fn add_digests(db: &mut SqliteConnection, rows: &[(i64, i64, bool, i64)]) -> Result<()> {
    for rows in rows.chunks(ROWS_AT_ONCE) {
        let mut sql = QueryBuilder::new("INSERT INTO refusal_digests ");
        sql.push_values(rows, |mut row, (number, digest, is_address, first_at)| {
            row.push_bind(number).push_bind(digest).push_bind(is_address).push_bind(first_at);
        });
        sql.push(" ON CONFLICT DO NOTHING").build().persistent(false).execute(&mut *db).await?;
    }
    Ok(())
}

async fn grow(db: &mut SqliteConnection, group: i64, growth: Growth) -> Result<()> {
    let Growth { bytes, last_at, lack: Lack { dropped, merged, from, until } } = growth;
    let update = query(ADD_TO_GROUP).bind(group).bind(bytes).bind(last_at).bind(dropped);
    update.bind(merged).bind(from).bind(until).bind(1_i64 << 50).execute(db).await.map(drop)
}

impl HistoryFile {
    /// Makes the records of all other apps expire.
    pub async fn keep_refusals_of(&mut self, apps: &[i64]) -> Result<()> {
        let held = query_scalar("SELECT DISTINCT app FROM refusal_groups WHERE hour > 0");
        let held: Vec<i64> = held.fetch_all(&mut self.db).await?;
        for app in held.into_iter().filter(|app| !apps.contains(app)) {
            let expire = query("UPDATE refusal_groups SET hour = 0 WHERE app = $1");
            expire.bind(app).execute(&mut self.db).await?;
        }
        Ok(())
    }

    /// Deletes some of the records that are too old, or whose app has gone.
    pub async fn expire_refusals(&mut self, now_ms: i64) -> Result<()> {
        let old = query_scalar("SELECT id FROM refusal_groups WHERE hour <= $1 LIMIT 1000");
        let old = old.bind(now_ms - REFUSALS_KEPT_MS - HOUR_MS).fetch_all(&mut self.db).await?;
        let (mut left, mut db) = (EXPIRED_AT_ONCE, self.db.begin().await?);
        for group in Vec::<i64>::into_iter(old) {
            let sql = "DELETE FROM refusals WHERE number IN \
                       (SELECT number FROM refusals WHERE group_id = $1 LIMIT $2)";
            left -=
                query(sql).bind(group).bind(left).execute(&mut *db).await?.rows_affected() as i64;
            if left == 0 {
                break;
            }
            query("DELETE FROM refusal_groups WHERE id = $1").bind(group).execute(&mut *db).await?;
        }
        db.commit().await
    }

    /// An estimate of what records take of the file.
    pub(super) async fn refusal_bytes(&mut self) -> Result<u64> {
        let sum = query_scalar("SELECT COALESCE(SUM(bytes + $1), 0) FROM refusal_groups");
        Ok(i64::max(sum.bind(GROUP_BYTES).fetch_one(&mut self.db).await?, 0) as u64)
    }

    /// Frees about `bytes` from the largest groups, and within each from the heaviest records.
    /// False if there was nothing left to free.
    pub(super) async fn evict_refusals(&mut self, bytes: u64) -> Result<bool> {
        let mut db = self.db.begin().await?;
        // Emptied groups still say what was dropped, but may not take more room than records do.
        let sql = "DELETE FROM refusal_groups WHERE id IN \
                   (SELECT id FROM refusal_groups WHERE bytes <= 0 ORDER BY hour LIMIT 100) AND \
                   (SELECT SUM(CASE WHEN bytes > 0 THEN bytes ELSE $1 END) FROM refusal_groups) < 0";
        let emptied = query(sql).bind(-GROUP_BYTES).execute(&mut *db).await?.rows_affected();
        let sql = "SELECT id, bytes FROM refusal_groups WHERE bytes > 0 \
                   ORDER BY bytes DESC, hour LIMIT 1000";
        let largest: Vec<(i64, i64)> = query_as(sql).fetch_all(&mut *db).await?;
        if emptied > 0 || largest.is_empty() {
            return db.commit().await.map(|()| emptied > 0);
        }
        // No lower than the groups that were not read.
        let floor = largest.get(999).map_or(0, |(_, size)| size - 1);
        let mut left = bytes.max(1) as i64;
        let level = fair_level(largest.iter().map(|(_, size)| *size), left).max(floor);
        for (group, size) in largest.into_iter().take_while(|(_, size)| *size > level) {
            let mut growth = Growth::default();
            while size + growth.bytes > level && left + growth.bytes > 0 {
                // Records are far smaller than this, so it closes in without taking too many.
                let count = (size + growth.bytes - level).min(left + growth.bytes) / 8_192 + 1;
                let sql = "DELETE FROM refusals WHERE number IN (SELECT number FROM refusals \
                           WHERE group_id = $1 ORDER BY weight DESC LIMIT $2) \
                           RETURNING number, bytes, weight, first_at, last_at";
                let gone: Vec<(i64, i64, i64, i64, i64)> =
                    query_as(sql).bind(group).bind(count).fetch_all(&mut *db).await?;
                if gone.is_empty() {
                    growth.bytes = -size;
                }
                for (number, bytes, weight, from, until) in gone {
                    // A catch-all's refusals are counted already.
                    let dropped = (weight >= 0 && self.evicted.count(number) == 1).into();
                    growth.bytes -= bytes;
                    growth.lack.add(Lack { dropped, merged: 0, from, until });
                }
            }
            left += growth.bytes;
            grow(&mut db, group, growth).await?;
        }
        db.commit().await.map(|()| true)
    }
}
