//! Backing a database up, and restoring it.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, query, query_scalar};
use tempfile::NamedTempFile;

use super::file::{FileError, Header, beside, free_name, lock};

/// Copies a database as of one moment, even while a console writes to it. The target appears
/// complete or not at all.
pub(crate) async fn backup(source: &Path, target: &Path) -> Result<(), FileError> {
    source.metadata()?;
    if target.symlink_metadata().is_ok() {
        return Err(FileError::TargetExists);
    }
    let target = std::path::absolute(target)?;
    let copy = copy_beside(source, &target).await?;
    copy.persist_noclobber(target).map_err(|failure| failure.error)?;
    Ok(())
}

/// Puts a sound copy in the place of a database that no console is using. The database that was
/// there is kept whole, under the name that this returns.
pub(crate) async fn restore(copy: &Path, database: &Path) -> Result<Option<PathBuf>, FileError> {
    let database = database.canonicalize().or_else(|_| std::path::absolute(database))?;
    let old = database.metadata().ok();
    if old.as_ref().is_some_and(|old| old.is_dir()) {
        return Err(FileError::Io(ErrorKind::IsADirectory.into()));
    }
    let _lock = lock(&database)?;
    let new = copy_beside(copy, &database).await?;
    check(new.path()).await?;
    // Root may restore for a console that runs as another user. Nobody else may give a file away.
    #[cfg(unix)]
    if let Some(old) = &old {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
    }
    let kept = free_name(&database, ".before-restore");
    for side in ["-wal", "-shm", "-journal", ""] {
        match std::fs::rename(beside(&database, side), beside(&kept, side)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            moved => moved?,
        }
    }
    new.persist(&database).map_err(|failure| failure.error)?;
    #[cfg(unix)]
    File::open(database.parent().unwrap_or(&database))?.sync_all()?;
    Ok(old.map(|_| kept))
}

/// A temporary file in the directory of `target`, so that a rename can put it there.
async fn copy_beside(source: &Path, target: &Path) -> Result<NamedTempFile, FileError> {
    // Read as immutable, a backup is safe from another database's log that lies beside it.
    let is_backup = !Header::read(&mut File::open(source)?)?.uses_a_log;
    let options = SqliteConnectOptions::new().filename(source).immutable(is_backup);
    let mut connection = options.connect().await?;
    // Any empty file is a valid SQLite database, but no backup of a console.
    let ours = "SELECT COUNT(*) = 2 FROM sqlite_schema WHERE name IN ('apps', 'agent_tokens')";
    if !query_scalar::<_, bool>(ours).fetch_one(&mut connection).await? {
        return Err(FileError::Foreign);
    }
    let copy = NamedTempFile::new_in(target.parent().unwrap_or(target))?;
    let name = copy.path().as_os_str().as_encoded_bytes();
    query("VACUUM INTO CAST($1 AS TEXT)").bind(name).execute(&mut connection).await?;
    connection.close().await?;
    copy.as_file().sync_all()?;
    Ok(copy)
}

async fn check(path: &Path) -> Result<(), FileError> {
    let mut connection = SqliteConnectOptions::new().filename(path).connect().await?;
    let verdict: String =
        query_scalar("PRAGMA integrity_check(1)").fetch_one(&mut connection).await?;
    connection.close().await?;
    if verdict == "ok" { Ok(()) } else { Err(FileError::Damaged(verdict.replace('\n', " "))) }
}
