//! The history file. It is apart from the main database, so no rule write waits behind it.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use serde_json::json;
use sqlx::migrate::MigrateError;
use sqlx::sqlite::{
    SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous,
};
use sqlx::{ConnectOptions, Connection, Row, SqliteConnection, query, query_scalar};
use tidegate_shared::protocol::{Answers, Counts};

use super::FileError;
use super::file::{beside, create_private};
use crate::model::{COARSE_STEP, Points, Sample, floor};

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

pub(crate) struct HistoryFile(SqliteConnection);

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
        Ok(Self(connection))
    }

    /// Adds each app's new steps, which are by rule id, and drops the steps that are too old.
    pub async fn add(
        &mut self,
        apps: &[(String, HashMap<String, Points>)],
        now: i64,
    ) -> sqlx::Result<()> {
        let mut transaction = self.0.begin().await?;
        for (app, rules) in apps.iter().filter(|(_, rules)| !rules.is_empty()) {
            let rows = rules.iter().flat_map(|(id, points)| points.iter().map(|it| row(id, it)));
            let rows = serde_json::Value::from_iter(rows).to_string();
            for (step, _) in TIERS {
                let add = query(ADD).bind(step).bind(app).bind(&rows).bind(MAX_COUNT as i64);
                add.execute(&mut *transaction).await?;
            }
        }
        for (step, kept) in TIERS {
            drop_before(&mut transaction, step, now - kept).await?;
        }
        transaction.commit().await
    }

    /// Drops the oldest history, a tenth at a time, until the file is no larger than `bytes`.
    pub async fn shrink_to(&mut self, bytes: u64, now: i64) -> sqlx::Result<()> {
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let mut cut = None;
        while query_scalar::<_, u64>(size).fetch_one(&mut self.0).await? > bytes {
            let from = match cut {
                Some(cut) => cut,
                None => self.oldest().await?.unwrap_or(now),
            };
            let next = from + ((now - from) / 10).max(COARSE_STEP);
            if from > now {
                // Not even the steps that are still open fit.
                return query("DELETE FROM steps").execute(&mut self.0).await.map(drop);
            }
            for (step, _) in TIERS {
                drop_before(&mut self.0, step, next).await?;
            }
            cut = Some(next);
        }
        Ok(())
    }

    async fn oldest(&mut self) -> sqlx::Result<Option<i64>> {
        let [.., (longest, _)] = TIERS;
        let oldest = query_scalar("SELECT min(at) FROM steps WHERE seconds = $1");
        oldest.bind(longest).fetch_one(&mut self.0).await
    }

    /// The steps of one of the [`TIERS`] that begin within `seconds`.
    pub async fn read(
        &mut self,
        app: &str,
        id: &str,
        seconds: Range<i64>,
        step: i64,
    ) -> sqlx::Result<Points> {
        let starts = (floor(seconds.start, step)..seconds.end).step_by(step as usize);
        let starts = serde_json::Value::from_iter(starts).to_string();
        let read = query(READ).bind(step).bind(starts).bind(app).bind(id);
        read.fetch_all(&mut self.0).await?.iter().map(point).collect()
    }

    pub async fn remove_app(&mut self, app: &str) -> sqlx::Result<()> {
        query("DELETE FROM steps WHERE app = $1").bind(app).execute(&mut self.0).await.map(drop)
    }

    pub async fn close(self) {
        let _ = self.0.close().await;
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
    let delete = query("DELETE FROM steps WHERE seconds = $1 AND at <= $2");
    delete.bind(step).bind(time - step).execute(file).await.map(drop)
}

fn row(id: &str, (at, sample): (&i64, &Sample)) -> serde_json::Value {
    let Sample { counts, answers, peak_calls, peak_admitted, heap_mb, cpu_percent } = sample;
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
    };
    Ok((row.try_get("at")?, sample))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 20_000 * DAY;

    fn batch(
        rules: usize,
        at: i64,
        heap_mb: Option<f32>,
    ) -> [(String, HashMap<String, Points>); 1] {
        let counts = Counts { admitted: 2, refused: u64::MAX, would_refuse: 0 };
        let points = Points::from([(at, Sample { counts, heap_mb, ..Sample::default() })]);
        [("shop".to_owned(), (0..rules).map(|id| (id.to_string(), points.clone())).collect())]
    }

    #[tokio::test]
    async fn steps_roll_up_and_each_length_leaves_at_its_own_age() {
        let dir = tempfile::tempdir().unwrap();
        let mut file = HistoryFile::open(&dir.path().join("history")).await.unwrap();
        for (at, heap_mb) in [(START, None), (START + 10, Some(7.5)), (START + 130, Some(3.0))] {
            file.add(&batch(2, at, heap_mb), at).await.unwrap();
        }
        let hour = file.read("shop", "1", START..START + 1, 3_600).await.unwrap()[&START];
        assert_eq!((hour.counts.refused, hour.heap_mb), (MAX_COUNT, Some(7.5)));
        for (age, expected) in [
            (3_600, [&[2, 2, 2][..], &[4, 2], &[6]]),
            (DAY, [&[], &[4, 2], &[6]]),
            (30 * DAY, [&[], &[], &[6]]),
            (31 * DAY, [&[], &[], &[]]),
        ] {
            file.add(&[], START + age).await.unwrap();
            for ((step, _), expected) in TIERS.into_iter().zip(expected) {
                let points = file.read("shop", "1", START..START + 3_600, step).await.unwrap();
                assert_eq!(Vec::from_iter(points.values().map(|it| it.counts.admitted)), expected);
            }
        }
    }

    #[tokio::test]
    async fn the_cap_shortens_history_from_its_old_end() {
        const CAP: u64 = 256 << 10;
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("history");
        let mut file = HistoryFile::open(&path).await.unwrap();
        let hours = Vec::from_iter((0..100).map(|hour| START + hour * 3_600));
        for &at in &hours {
            file.add(&batch(100, at, None), at).await.unwrap();
            file.shrink_to(CAP, at).await.unwrap();
        }
        let kept = file.read("shop", "7", START..START + 30 * DAY, 3_600).await.unwrap();
        assert!((5..50).contains(&kept.len()), "{}", kept.len());
        assert!(hours.ends_with(&Vec::from_iter(kept.into_keys())));
        file.close().await;
        assert!(path.metadata().unwrap().len() <= CAP);
    }
}
