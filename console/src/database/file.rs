//! The database's file: locking it, and knowing whether its path still leads to it.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// Why a database file cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("another console is using it")]
    InUse,
    #[error("the copy's file exists already; choose another name")]
    TargetExists,
    #[error("it is not a console's database")]
    Foreign,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
}

/// The file that a console has open. SQLite would go on writing to it after it lost its name, and
/// the next start would find none of that.
pub(super) struct OwnFile {
    /// As it was given, so that a link which is pointed elsewhere counts as a replacement.
    path: PathBuf,
    /// It stays open, since closing any handle of a file drops the process's SQLite locks on it.
    file: Mutex<File>,
    log: (PathBuf, Metadata),
    starts: i32,
    _lock: File,
}

/// What SQLite's header says.
#[derive(Default)]
pub(super) struct Header {
    /// False for a backup until a console has opened it, and for an empty file.
    pub uses_a_log: bool,
    /// The `user_version`, in which consoles count their starts.
    starts: i32,
}

impl OwnFile {
    /// For a database that SQLite has open.
    pub fn watch(path: &Path, lock: File) -> io::Result<Self> {
        let (mut file, log) = (File::open(path)?, beside(&path.canonicalize()?, "-wal"));
        Ok(Self {
            path: std::path::absolute(path)?,
            starts: Header::read(&mut file)?.starts,
            file: Mutex::new(file),
            log: (log.clone(), log.metadata()?),
            _lock: lock,
        })
    }

    /// Whether the next start would find what is written now.
    pub fn is_in_place(&self) -> io::Result<bool> {
        let (own, (log_path, log)) = (self.file.lock().metadata()?, &self.log);
        Ok(leads_to(&self.path, &own)? && leads_to(log_path, log)? && !self.is_overwritten()?)
    }

    /// Whether a backup, or the file of an earlier run, was copied into it.
    pub fn is_overwritten(&self) -> io::Result<bool> {
        let header = Header::read(&mut self.file.lock())?;
        Ok(!header.uses_a_log || header.starts < self.starts)
    }

    pub fn log(&self) -> &Path {
        &self.log.0
    }
}

impl Header {
    pub fn read(file: &mut File) -> io::Result<Self> {
        let mut bytes = [0; 64];
        match file.rewind().and_then(|()| file.read_exact(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(Self::default()),
            read => read?,
        }
        let [.., a, b, c, d] = bytes;
        Ok(Self { uses_a_log: bytes[18] == 2, starts: i32::from_be_bytes([a, b, c, d]) })
    }
}

fn leads_to(path: &Path, file: &Metadata) -> io::Result<bool> {
    match path.metadata() {
        Ok(found) => Ok(identity(&found) == identity(file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

#[cfg(unix)]
fn identity(file: &Metadata) -> impl PartialEq + use<> {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
fn identity(file: &Metadata) -> impl PartialEq + use<> {
    file.created().ok()
}

/// A file that uses no write-ahead log cannot own the one beside it, but SQLite would replay that
/// into it all the same.
pub(super) fn set_aside_stale_log(database: &Path) -> io::Result<()> {
    let log = beside(database, "-wal");
    let has_entries = log.metadata().is_ok_and(|log| log.len() > 0);
    if has_entries && !Header::read(&mut File::open(database)?)?.uses_a_log {
        set_aside_log(&log)?;
    }
    Ok(())
}

/// It is kept, since it may hold the last changes of a database that was moved away.
pub(super) fn set_aside_log(log: &Path) -> io::Result<()> {
    let aside = free_name(log, ".stale");
    std::fs::rename(log, &aside)?;
    let (log, aside) = (log.display(), aside.display());
    tracing::warn!("{log} belongs to a database that was replaced, and is now {aside}");
    Ok(())
}

/// `path` with `suffix`, and a number if that name is taken.
pub(super) fn free_name(path: &Path, suffix: &str) -> PathBuf {
    let (mut name, mut number) = (beside(path, suffix), 1);
    while name.symlink_metadata().is_ok() {
        number += 1;
        name = beside(path, &format!("{suffix}-{number}"));
    }
    name
}

/// Creates a missing file that only its owner can read. SQLite gives its side files the same mode.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path).map(drop)
}

/// A console serves from its own copy of the state, so two on one database would disagree.
pub(super) fn lock(database: &Path) -> Result<File, FileError> {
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
