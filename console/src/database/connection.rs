//! The database's connections. Each kind of work has its own, so no read keeps a write waiting.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, Sqlite, SqliteConnection, SqlitePool, Transaction,
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::file::{FileError, OwnFile, create_private, lock, set_aside_log, set_aside_stale_log};
use super::key_file::Secret;
use crate::model::App;
use crate::model::secret::random_id;

/// Of each pool that reads.
const READERS: u32 = 2;
const REPLACED: &str = "Nothing was changed, because the database's file was moved or replaced \
    while the console ran, so the change would be lost. Restart the console to use the file that \
    is there now. Agents go on enforcing their rules.";

#[derive(Clone)]
pub(crate) struct Database {
    /// For the few rows that a write needs first, such as who is asking.
    pub(super) lookups: SqlitePool,
    /// For lists, which follow an index.
    pub(super) pool: SqlitePool,
    /// For reads that go through the text of every row.
    pub(super) searches: SqlitePool,
    /// One connection, which only a [`WriteLock`] uses.
    writer: SqlitePool,
    writers: Arc<Mutex<()>>,
    jobs: Arc<Mutex<()>>,
    pub(super) keep_events: Option<NonZeroU32>,
    pub(super) secret: Arc<Secret>,
    file: Arc<OwnFile>,
}

/// SQLite has one writer at a time. Writers queue here, since its own waiting is not fair.
pub(crate) struct WriteLock {
    database: Database,
    _held: OwnedMutexGuard<()>,
}

impl Database {
    /// Opens a database, creating or upgrading it as needed. With `keep_events`, each app's audit
    /// trail is cut to that length.
    pub async fn open(given: &Path, keep_events: Option<NonZeroU32>) -> Result<Self, FileError> {
        create_private(given)?;
        let path = given.canonicalize()?;
        let lock = lock(&path)?;
        set_aside_stale_log(&path)?;
        let options = SqliteConnectOptions::new().filename(&path);
        let writing = (options.clone())
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // In KiB. A large transaction holds up other writers less if it does not spill to files.
            .pragma("cache_size", "-16384")
            .pragma("temp_store", "memory")
            .foreign_keys(true);
        let writer = connect(writing, 1).await?;
        sqlx::migrate!().run(&writer).await?;
        let starts: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&writer).await?;
        let sql = format!("PRAGMA user_version = {}; PRAGMA wal_checkpoint(PASSIVE)", starts + 1);
        // A console on a full disk must still start, and give agents their rules.
        let _best_effort = writer.execute(AssertSqlSafe(sql)).await;
        let has_keys = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM apps)");
        let secret = Arc::new(Secret::beside(&path, has_keys.fetch_one(&writer).await?));
        let reading = options.read_only(true).pragma("cache_size", "-4096");
        Ok(Self {
            lookups: connect(reading.clone(), READERS).await?,
            pool: connect(reading.clone(), READERS).await?,
            searches: connect(reading, READERS).await?,
            writer,
            writers: Arc::default(),
            jobs: Arc::default(),
            keep_events,
            secret,
            file: Arc::new(OwnFile::watch(given, lock)?),
        })
    }

    /// An app that is yet to be stored, with a key of its own.
    pub fn new_app(&self, name: &str) -> App {
        let id = random_id();
        App { name: name.to_owned(), key: self.secret.key_of(name, &id), id, ..App::default() }
    }

    pub async fn write_lock(&self) -> WriteLock {
        let _held = self.writers.clone().lock_owned().await;
        WriteLock { database: self.clone(), _held }
    }

    /// For what a write reads while it has its app locked. No read of this handle waits for a search.
    pub fn for_a_write(&self) -> Self {
        Self { pool: self.lookups.clone(), searches: self.lookups.clone(), ..self.clone() }
    }

    /// Every app's jobs save at about the same moment. Each takes this first, so that a user's
    /// write queues behind one of them at most.
    pub async fn job_lock(&self) -> OwnedMutexGuard<()> {
        self.jobs.clone().lock_owned().await
    }

    /// A connection of its own for a large write, which it may prepare before it takes the lock.
    pub(super) async fn connect_to_write(&self) -> sqlx::Result<SqliteConnection> {
        self.check_file()?;
        self.writer.connect_options().connect().await
    }

    fn check_file(&self) -> sqlx::Result<()> {
        match self.file.is_in_place()? {
            true => Ok(()),
            false => Err(sqlx::Error::Configuration(REPLACED.into())),
        }
    }

    /// Waits for writes in progress, and folds the write-ahead log into the database file.
    pub async fn close(&self) {
        let _writer = self.write_lock().await;
        for readers in [&self.lookups, &self.pool, &self.searches] {
            readers.close().await;
        }
        if self.file.is_overwritten().unwrap_or(false) {
            // Closing the last connection would fold the log into a database that is not its own.
            std::mem::forget(self.writer.clone());
            let _may_be_gone = set_aside_log(self.file.log());
            return;
        }
        if self.check_file().is_err() {
            // SQLite leaves the log of a file that has moved, for its successor to replay.
            let _best_effort = self.writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
        }
        self.writer.close().await;
    }

    /// Stands for any number of slow reads.
    #[cfg(test)]
    pub async fn occupy_readers(&self) -> Vec<PoolConnection<Sqlite>> {
        let pools = [&self.pool, &self.searches].map(|pool| (0..READERS).map(|_| pool.acquire()));
        futures_util::future::try_join_all(pools.into_iter().flatten()).await.unwrap()
    }
}

impl WriteLock {
    /// Fails if the next start would not find what is written now.
    pub(super) fn check_file(&self) -> sqlx::Result<()> {
        self.database.check_file()
    }

    pub(super) async fn connection(&self) -> sqlx::Result<PoolConnection<Sqlite>> {
        self.check_file()?;
        self.database.writer.acquire().await
    }

    pub(super) async fn begin(&self) -> sqlx::Result<Transaction<'static, Sqlite>> {
        self.check_file()?;
        self.database.writer.begin_with("BEGIN IMMEDIATE").await
    }
}

/// They all open now and stay open, since the path may later lead to another file.
async fn connect(options: SqliteConnectOptions, count: u32) -> sqlx::Result<SqlitePool> {
    let pool = SqlitePoolOptions::new().min_connections(count).max_connections(count);
    let pool = pool.idle_timeout(None).max_lifetime(None).test_before_acquire(false);
    pool.connect_with(options).await
}

pub(super) fn time(microseconds: i64) -> sqlx::Result<Timestamp> {
    Timestamp::from_microsecond(microseconds).map_err(sqlx::Error::decode)
}
