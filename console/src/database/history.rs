//! The history file. It is apart from the main database, so no rule write waits behind it.

mod adaptation;
mod handle;
mod refusals;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;

use serde_json::json;
use sqlx::migrate::MigrateError;
use sqlx::sqlite::{
    SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous,
};
use sqlx::{ConnectOptions, Connection, Row, SqliteConnection, query, query_scalar};
use tidegate_shared::protocol::{Answers, Counts};

pub(crate) use self::handle::HistoryFile;
pub(crate) use self::refusals::{Candidate, RefusalFilter};
use super::FileError;
use super::file::{beside, create_private};
use crate::model::{COARSE_STEP, Points, Recent, RefusalBatch, Sample, floor};

/// Each length of step, finest first, and how long such steps are kept, both in seconds.
pub(crate) const TIERS: [(i64, i64); 3] =
    [(COARSE_STEP, 3_900), (120, 25 * 3_600), (3_600, 30 * 86_400 + 3_600)];
/// Two of these still add up to an integer that SQLite can hold.
const MAX_COUNT: u64 = 1 << 61;

/// One statement takes a whole batch, as JSON rows.
const ADD: &str = "INSERT INTO steps SELECT $1, value->>0 / $1 * $1, $2, value->>1, value->>2, \
    value->>3, value->>4, value->>5, value->>6, value->>7, value->>8, value->>9, value->>10, \
    value->>11 FROM json_each($3) WHERE true ON CONFLICT DO UPDATE SET \
    admitted = min(admitted + excluded.admitted, $4), \
    refused = min(refused + excluded.refused, $4), \
    would_refuse = min(would_refuse + excluded.would_refuse, $4), \
    answered = min(answered + excluded.answered, $4), \
    errors = min(errors + excluded.errors, $4), \
    micros = min(micros + excluded.micros, $4), \
    peak_calls = max(peak_calls, excluded.peak_calls), \
    peak_admitted = max(peak_admitted, excluded.peak_admitted), \
    heap_mb = coalesce(max(heap_mb, excluded.heap_mb), heap_mb, excluded.heap_mb), \
    cpu_percent = coalesce(max(cpu_percent, excluded.cpu_percent), cpu_percent, excluded.cpu_percent)";
/// It names each step, since a range would read every other rule's rows too.
const READ: &str = "SELECT * FROM steps WHERE seconds = $1 \
    AND at IN (SELECT value FROM json_each($2)) AND app = $3 AND rule_id = $4";

const ADD_HEARD: &str = "INSERT INTO heard SELECT $1, key / $1 * $1, $2, value FROM json_each($3) \
    WHERE true ON CONFLICT DO UPDATE SET heard = heard + excluded.heard";
const READ_HEARD: &str = "SELECT at, heard FROM heard WHERE seconds = $1 \
    AND at IN (SELECT value FROM json_each($2)) AND app = $3";

/// What is new of one app, in coarse steps.
#[derive(Default)]
pub(crate) struct Batch {
    /// By rule id. The empty id stands for the whole app.
    pub steps: HashMap<String, Points>,
    /// How many more seconds of each step were heard.
    pub heard: BTreeMap<i64, i64>,
    /// How far the app's agents have come with this batch, if any has moved.
    pub progress: Option<String>,
    pub refusals: RefusalBatch,
}

/// Steps of one length, and how many seconds of each were heard.
#[derive(Default)]
pub(crate) struct Recorded {
    pub points: Points,
    pub heard: BTreeMap<i64, i64>,
}

impl HistoryFile {
    pub async fn open(path: &Path) -> Result<Self, FileError> {
        if !path.exists() {
            // A log that outlived its database must not be replayed into a new one.
            let _ = std::fs::remove_file(beside(path, "-wal"));
            let _ = std::fs::remove_file(beside(path, "-shm"));
        }
        create_private(path)?;
        // A power cut may lose the latest batches, which is cheaper than a sync for each.
        let options = (SqliteConnectOptions::new().filename(path))
            .auto_vacuum(SqliteAutoVacuum::Full)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal)
            .pragma("journal_size_limit", "1048576")
            .pragma("wal_autocheckpoint", "250")
            .disable_statement_logging();
        let mut connection = options.connect().await?;
        sqlx::migrate!("migrations/history").run_direct(None, &mut connection, false).await?;
        Ok(Self { db: connection, evicted: Recent::default() })
    }

    /// For reading only. It waits for no write, and sees none that ends after its first read.
    pub async fn as_last_saved(path: &Path) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new().filename(path).read_only(true);
        let mut db = options.disable_statement_logging().connect().await?;
        query("BEGIN").execute(&mut db).await?;
        Ok(Self { db, evicted: Recent::default() })
    }

    /// Adds the batch of each app.
    pub async fn add(&mut self, apps: &[(String, Batch)]) -> sqlx::Result<()> {
        let mut transaction = self.db.begin().await?;
        for (app, Batch { steps, heard, progress, refusals }) in apps {
            refusals::add(&mut transaction, refusals).await?;
            let Some(progress) = progress else { continue };
            let rows = steps.iter().flat_map(|(id, points)| points.iter().map(|it| row(id, it)));
            let (rows, heard) =
                (serde_json::Value::from_iter(rows).to_string(), json!(heard).to_string());
            let adapted = adaptation::rows(steps, MAX_COUNT);
            for (step, _) in TIERS {
                for (sql, rows) in [(ADD, &rows), (adaptation::ADD.as_str(), &adapted)] {
                    let add = query(sql).bind(step).bind(app).bind(rows).bind(MAX_COUNT as i64);
                    add.execute(&mut *transaction).await?;
                }
                query(ADD_HEARD)
                    .bind(step)
                    .bind(app)
                    .bind(&heard)
                    .execute(&mut *transaction)
                    .await?;
            }
            let replace = query("REPLACE INTO progress VALUES ($1, $2)");
            replace.bind(app).bind(progress).execute(&mut *transaction).await?;
        }
        transaction.commit().await
    }

    /// That of the app's last batch.
    pub async fn progress(&mut self, app: &str) -> sqlx::Result<Option<String>> {
        let progress = query_scalar("SELECT json FROM progress WHERE app = $1");
        progress.bind(app).fetch_optional(&mut self.db).await
    }

    /// Drops steps once enough newer ones have been heard. Their age plays no part, so a clock that
    /// is wrong deletes nothing.
    pub async fn trim(&mut self, now: i64) -> sqlx::Result<()> {
        let sql = "SELECT DISTINCT at FROM heard WHERE seconds = $1 AND at <= $2 \
                   ORDER BY at DESC LIMIT 1 OFFSET $3";
        for (step, kept) in TIERS {
            let oldest = query_scalar(sql).bind(step).bind(now).bind(kept / step);
            if let Some(oldest) = oldest.fetch_optional(&mut self.db).await? {
                drop_before(&mut self.db, step, oldest).await?;
            }
        }
        Ok(())
    }

    /// Drops a little at a time, until the file is no larger than `bytes`. Charts and records of
    /// refusals can each have half of that, and whatever the other leaves.
    pub async fn shrink_to(&mut self, bytes: u64) -> sqlx::Result<()> {
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        loop {
            let size: u64 = query_scalar(size).fetch_one(&mut self.db).await?;
            if size <= bytes {
                return Ok(());
            }
            // Pages are freed only once enough of their rows have gone.
            let step = (size - bytes).max(bytes / 128);
            let has_freed = match self.refusal_bytes().await?.saturating_sub(bytes / 2) {
                0 => self.drop_oldest_steps().await? || self.evict_refusals(step).await?,
                excess => self.evict_refusals(step.min(excess)).await?,
            };
            if !has_freed {
                return Ok(());
            }
        }
    }

    /// False if there were none.
    async fn drop_oldest_steps(&mut self) -> sqlx::Result<bool> {
        let first_end = "SELECT min(at) + $1 FROM heard WHERE seconds = $1";
        let mut ends = Vec::new();
        for (step, _) in TIERS {
            let end: Option<i64> =
                query_scalar(first_end).bind(step).fetch_one(&mut self.db).await?;
            ends.extend(end);
        }
        let Some(cut) = ends.into_iter().min() else {
            query("DELETE FROM steps; DELETE FROM adaptation").execute(&mut self.db).await?;
            return Ok(false);
        };
        for (step, _) in TIERS {
            drop_before(&mut self.db, step, cut).await?;
        }
        Ok(true)
    }

    /// The steps of one of the [`TIERS`] that begin within `seconds`.
    pub async fn read(
        &mut self,
        app: &str,
        id: &str,
        seconds: Range<i64>,
        step: i64,
    ) -> sqlx::Result<Recorded> {
        let starts = (floor(seconds.start, step)..seconds.end).step_by(step as usize);
        let starts = serde_json::Value::from_iter(starts).to_string();
        let read = |sql: &'static str| query(sql).bind(step).bind(&starts).bind(app).bind(id);
        let mut points: Points = read(READ)
            .fetch_all(&mut self.db)
            .await?
            .iter()
            .map(point)
            .collect::<Result<_, _>>()?;
        for row in read(adaptation::READ).fetch_all(&mut self.db).await? {
            let (at, sums) = adaptation::point(&row)?;
            points.entry(at).or_default().adaptation = Some(Box::new(sums));
        }
        let heard = sqlx::query_as(READ_HEARD).bind(step).bind(&starts).bind(app);
        Ok(Recorded { points, heard: heard.fetch_all(&mut self.db).await?.into_iter().collect() })
    }

    pub async fn remove_app(&mut self, app: &str) -> sqlx::Result<()> {
        let sql = "DELETE FROM steps WHERE app = $1; DELETE FROM heard WHERE app = $1; \
                   DELETE FROM adaptation WHERE app = $1; DELETE FROM progress WHERE app = $1";
        query(sql).bind(app).execute(&mut self.db).await.map(drop)
    }

    pub async fn close(self) {
        let _ = self.db.close().await;
    }
}

impl FileError {
    /// Whether the file's content is at fault, so that only a new file can help.
    pub fn is_damage(&self) -> bool {
        const SQL_ERROR_CORRUPT_OR_NO_DATABASE: [i32; 3] = [1, 11, 26];
        let cause = match self {
            Self::Database(cause)
            | Self::Migration(
                MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _),
            ) => cause,
            other => return matches!(other, Self::Migration(_)),
        };
        let code = cause.as_database_error().and_then(|it| it.code()?.parse::<i32>().ok());
        code.is_some_and(|code| SQL_ERROR_CORRUPT_OR_NO_DATABASE.contains(&(code & 0xff)))
    }
}

/// Drops the steps of one length that ended by `time`.
async fn drop_before(file: &mut SqliteConnection, step: i64, time: i64) -> sqlx::Result<()> {
    let delete = query(
        "DELETE FROM steps WHERE seconds = $1 AND at <= $2; \
         DELETE FROM adaptation WHERE seconds = $1 AND at <= $2; \
         DELETE FROM heard WHERE seconds = $1 AND at <= $2",
    );
    delete.bind(step).bind(time - step).execute(file).await.map(drop)
}

fn row(id: &str, (at, sample): (&i64, &Sample)) -> serde_json::Value {
    let Sample { counts, answers, peak_calls, peak_admitted, heap_mb, cpu_percent, adaptation: _ } =
        sample;
    let [a, b, c] =
        [counts.admitted, counts.refused, counts.would_refuse].map(|n| n.min(MAX_COUNT));
    let [d, e, f] = [answers.calls, answers.errors, answers.micros].map(|n| n.min(MAX_COUNT));
    json!([at, id, a, b, c, d, e, f, peak_calls, peak_admitted, heap_mb, cpu_percent])
}

fn point(row: &SqliteRow) -> sqlx::Result<(i64, Sample)> {
    let sample = Sample {
        counts: Counts {
            admitted: row.try_get("admitted")?,
            refused: row.try_get("refused")?,
            would_refuse: row.try_get("would_refuse")?,
        },
        answers: Answers {
            calls: row.try_get("answered")?,
            errors: row.try_get("errors")?,
            micros: row.try_get("micros")?,
        },
        peak_calls: row.try_get("peak_calls")?,
        peak_admitted: row.try_get("peak_admitted")?,
        heap_mb: row.try_get("heap_mb")?,
        cpu_percent: row.try_get("cpu_percent")?,
        adaptation: None,
    };
    Ok((row.try_get("at")?, sample))
}
