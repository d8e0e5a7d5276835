//! The cache: stored rules on disk, so that a restart needs no console. It never holds a canary.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;
use tidegate_shared::protocol::Switch;
use tidegate_shared::protocol::cluster::Position;
use tidegate_shared::rule::{Action, Rule};
use tokio::task::JoinHandle;

use crate::StartError;
use crate::book::{Book, Page, Version};
use crate::core::Core;

const FILE_NAME: &str = "cache.json";
/// A report normally follows the write, but a hung disk must not hold up the next push.
const PATIENCE: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const FORMAT: u32 = 1;

pub(crate) struct Cache {
    dir: PathBuf,
    app: String,
    /// Only the latest contents wait for the disk.
    unwritten: Arc<Mutex<Option<Contents>>>,
    /// Held during a write. It says whether some task is retrying a failed one.
    writing: Arc<tokio::sync::Mutex<bool>>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    app: String,
    /// The snapshot that the rules equal, unless some are older versions that were kept.
    snapshot: Option<String>,
    #[serde(default)]
    switch: Switch,
    /// For the fallback of cluster limits.
    #[serde(default)]
    place: Position,
    rules: Vec<CachedRule>,
}

#[derive(Serialize, Deserialize)]
struct CachedRule {
    id: String,
    revision: String,
    enabled: bool,
    rule: Value,
    /// The action of the behaviour that the rule names.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    behavior: Value,
}

impl Cache {
    /// Proves now that the directory can be written, not at the first push. A full disk is no
    /// mistake in the settings, and must not keep the service from starting.
    pub fn open(dir: &Path, app: &str) -> Result<Self, StartError> {
        if let Err(kind) = new_file(dir).map_err(|error| error.kind())
            && !matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        {
            let why = format!("cannot write to {}: {kind}", dir.display());
            return Err(StartError::new("state-dir", why));
        }
        Ok(Self {
            dir: dir.to_owned(),
            app: app.to_owned(),
            unwritten: Arc::default(),
            writing: Arc::default(),
        })
    }

    pub fn load(&self, core: &Core) {
        let path = self.dir.join(FILE_NAME);
        match self.read(&path) {
            Ok((book, place)) => {
                tracing::info!(rules = book.pages.len(), "loaded the cache {}", path.display());
                core.engine.load().host().note_position(place);
                core.change(|empty| *empty = book);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                let path = path.display();
                tracing::warn!(
                    "cannot use the cache {path}: {error}; every call is admitted until the console answers"
                );
            }
        }
    }

    /// A failure is logged and tried again: the rules are in force whether or not the disk has them.
    pub async fn save(&self, core: &Core) {
        let _written_or_still_going = tokio::time::timeout(PATIENCE, self.begin_saving(core)).await;
    }

    pub fn begin_saving(&self, core: &Core) -> JoinHandle<()> {
        let contents = self.contents(&core.book.lock(), core.engine.load().host().position());
        *self.unwritten.lock() = Some(contents);
        let (dir, unwritten, writing) =
            (self.dir.clone(), self.unwritten.clone(), self.writing.clone());
        tokio::spawn(async move {
            let mut is_retrying = writing.lock().await;
            let Err(error) = flush(&dir, &unwritten).await else { return };
            if std::mem::replace(&mut *is_retrying, true) {
                return;
            }
            tracing::warn!("cannot write the cache in {}: {error}; trying again", dir.display());
            while *is_retrying {
                drop(is_retrying);
                tokio::time::sleep(RETRY_AFTER).await;
                is_retrying = writing.lock().await;
                *is_retrying = flush(&dir, &unwritten).await.is_err();
            }
            tracing::info!("the cache in {} is up to date again", dir.display());
        })
    }

    fn read(&self, path: &Path) -> io::Result<(Book, Position)> {
        let bytes = std::fs::read(path)?;
        let contents: Contents = serde_json::from_slice(&bytes)?;
        if contents.version != FORMAT {
            return Err(io::Error::other(format!(
                "it has format {}, from a later release",
                contents.version
            )));
        }
        if !is_sealed(&bytes) {
            return Err(io::Error::other("it does not match its checksum"));
        }
        if contents.app != self.app {
            return Err(io::Error::other(format!("it belongs to the app {:?}", contents.app)));
        }
        let mut book = Book::default();
        (book.snapshot, book.switch) = (contents.snapshot, contents.switch);
        for cached in contents.rules {
            match cached.version() {
                Ok(version) => drop(
                    book.pages
                        .insert(cached.id, Page::cached(cached.revision, version, cached.enabled)),
                ),
                Err(error) => {
                    tracing::warn!(rule_id = ?cached.id, ?error, "cannot run this cached rule");
                    book.snapshot = None;
                }
            }
        }
        Ok((book, contents.place))
    }

    fn contents(&self, book: &Book, place: Position) -> Contents {
        let cached = |(id, page): (&String, &Page)| {
            let (revision, Version { rule, action }) = page.stored.as_ref()?;
            let behavior = serde_json::json!(rule.behavior().map(|_| action));
            Some(CachedRule {
                id: id.clone(),
                revision: revision.clone(),
                enabled: page.enabled,
                rule: rule.to_json(),
                behavior,
            })
        };
        Contents {
            version: FORMAT,
            app: self.app.clone(),
            switch: book.switch,
            place,
            snapshot: book
                .snapshot
                .clone()
                .filter(|_| book.pages.values().all(|page| page.error.is_none())),
            rules: book.pages.iter().filter_map(cached).collect(),
        }
    }
}

impl CachedRule {
    fn version(&self) -> Result<Version, String> {
        let version = Rule::from_json(&self.rule).and_then(|rule| {
            let action = if rule.behavior().is_some() {
                Action::from_json(&self.behavior)?
            } else {
                rule.action.clone()
            };
            Ok(Version { rule, action })
        });
        version.map_err(|problems| problems.to_string())
    }
}

/// Writes the contents that wait, if any. After a failure they wait on, unless newer ones do.
async fn flush(dir: &Path, unwritten: &Arc<Mutex<Option<Contents>>>) -> io::Result<()> {
    let (dir, unwritten) = (dir.to_owned(), unwritten.clone());
    let flush = move || {
        let Some(contents) = unwritten.lock().take() else { return Ok(()) };
        write(&dir, &contents).inspect_err(|_| {
            unwritten.lock().get_or_insert(contents);
        })
    };
    tokio::task::spawn_blocking(flush).await?
}

fn new_file(dir: &Path) -> io::Result<NamedTempFile> {
    std::fs::create_dir_all(dir).and_then(|()| NamedTempFile::new_in(dir))
}

/// The file's last field: the FNV-1a hash of every byte before it. Damage can leave a valid rule,
/// which no snapshot would mend, since its revision is still the console's.
fn seal(bytes: &[u8]) -> String {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    format!(",\"checksum\":\"{:016x}\"}}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}

fn is_sealed(file: &[u8]) -> bool {
    let file = file.trim_ascii_end();
    let (bytes, end) = file.split_at(file.len().saturating_sub(seal(&[]).len()));
    end == seal(bytes).as_bytes()
}

fn write(dir: &Path, contents: &Contents) -> io::Result<()> {
    let (mut file, json) = (new_file(dir)?, serde_json::to_vec(contents)?);
    let unclosed = json.strip_suffix(b"}").unwrap_or(&json);
    file.write_all(unclosed)?;
    file.write_all(seal(unclosed).as_bytes())?;
    file.as_file().sync_data()?;
    file.persist(dir.join(FILE_NAME))?;
    Ok(())
}
