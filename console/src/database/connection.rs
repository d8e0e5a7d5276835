//! Opening, locking and copying the database's file, and queueing its writers.

use std::fs::{File, OpenOptions, TryLockError};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Sqlite, SqlitePool, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Clone)]
pub(crate) struct Database {
    pub(super) pool: SqlitePool,
    writers: Arc<Mutex<()>>,
    jobs: Arc<Mutex<()>>,
    pub(super) keep_events: Option<NonZeroU32>,
    _lock: Arc<File>,
}

/// SQLite has one writer at a time. Writers queue here, since its own waiting is not fair.
pub(crate) struct WriteLock {
    pub(super) pool: SqlitePool,
    _held: OwnedMutexGuard<()>,
}

/// Why a database file cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("another console is using it")]
    InUse,
    #[error("the copy's file exists already; choose another name")]
    TargetExists,
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
}

impl Database {
    /// Opens a database, creating or upgrading it as needed. With `keep_events`, each app's audit
    /// trail is cut to that length.
    pub async fn open(path: &Path, keep_events: Option<NonZeroU32>) -> Result<Self, FileError> {
        create_private(path)?;
        let path = path.canonicalize()?;
        let lock = lock(&path)?;
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // In KiB. A large transaction holds up other writers less if it does not spill to files.
            .pragma("cache_size", "-16384")
            .pragma("temp_store", "memory")
            .foreign_keys(true);
        let pool = SqlitePoolOptions::new().max_connections(4).connect_with(options).await?;
        sqlx::migrate!().run(&pool).await?;
        let (writers, jobs) = Default::default();
        Ok(Self { pool, writers, jobs, keep_events, _lock: Arc::new(lock) })
    }

    pub async fn write_lock(&self) -> WriteLock {
        let _held = self.writers.clone().lock_owned().await;
        WriteLock { pool: self.pool.clone(), _held }
    }

    /// Every app's jobs save at about the same moment. Each takes this first, so that a user's
    /// write queues behind one of them at most.
    pub async fn job_lock(&self) -> OwnedMutexGuard<()> {
        self.jobs.clone().lock_owned().await
    }

    /// Waits for writes in progress, and folds the write-ahead log into the database file.
    pub async fn close(&self) {
        let _writer = self.write_lock().await;
        self.pool.close().await;
    }
}

impl WriteLock {
    pub(super) async fn begin(&self) -> sqlx::Result<Transaction<'static, Sqlite>> {
        self.pool.begin_with("BEGIN IMMEDIATE").await
    }
}

/// Copies a database as of one moment, even while a console writes to it. The target appears
/// complete or not at all.
pub(crate) async fn backup(source: &Path, target: &Path) -> Result<(), FileError> {
    source.metadata()?;
    if target.symlink_metadata().is_ok() {
        return Err(FileError::TargetExists);
    }
    let target = std::path::absolute(target)?;
    let partial = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    let mut connection = SqliteConnectOptions::new().filename(source).connect().await?;
    // Any empty file is a valid SQLite database, but no backup of a console.
    sqlx::query("SELECT 1 FROM apps LIMIT 1").execute(&mut connection).await?;
    let name = partial.path().as_os_str().as_encoded_bytes();
    sqlx::query("VACUUM INTO CAST($1 AS TEXT)").bind(name).execute(&mut connection).await?;
    connection.close().await?;
    partial.as_file().sync_all()?;
    partial.persist_noclobber(target).map_err(|failure| failure.error)?;
    Ok(())
}

/// Creates a missing file that only its owner can read. SQLite gives its side files the same mode.
pub(super) fn create_private(path: &Path) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path).map(drop)
}

/// A console serves from its own copy of the state, so two on one database would disagree.
fn lock(database: &Path) -> Result<File, FileError> {
    let file = OpenOptions::new().append(true).create(true).open(beside(database, "-lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(FileError::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// `path` with more letters at its end.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn time(microseconds: i64) -> sqlx::Result<Timestamp> {
    Timestamp::from_microsecond(microseconds).map_err(sqlx::Error::decode)
}
