//! The cache: stored rules on disk, so that a restart needs no console. It never holds a canary.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::digest::AppKey;
use tidegate_shared::protocol::cluster::Position;
use tidegate_shared::protocol::{Resets, Switch};
use tidegate_shared::rule::{Action, Problems, Rule};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::logging::log;
use crate::state::canary::RuleVersion;
use crate::state::core::Core;
use crate::state::rule_set::{RuleSet, RuleState};
use crate::state::state_dir::{CACHE, StateDir};
use crate::task::{DISK_TIMEOUT, offload};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const FORMAT: u32 = 1;

pub(crate) struct Cache {
    dir: StateDir,
    app: String,
    /// How many changes there have been, and how many of them have had their write, or its failure.
    changes: watch::Sender<u64>,
    tried: watch::Sender<u64>,
}

#[derive(Serialize, Deserialize)]
struct CacheFile {
    version: u32,
    app: String,
    /// The snapshot that the rules equal, unless some are older versions that were kept.
    snapshot: Option<String>,
    #[serde(default)]
    switch: Switch,
    /// For the fallback of cluster limits.
    #[serde(default)]
    place: Position,
    /// A restart must not go back to the store, which would grant a second budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    console_keeps: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<AppKey>,
    rules: Vec<CachedRule>,
}

#[derive(Serialize, Deserialize)]
struct CachedRule {
    id: String,
    revision: String,
    enabled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    disabled_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lifted_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Resets::is_empty")]
    resets: Arc<Resets>,
    rule: Value,
    /// The action of the behaviour that the rule names.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    behavior: Value,
}

impl Cache {
    pub fn new(dir: StateDir, app: &str) -> Arc<Self> {
        let (changes, tried) = Default::default();
        Arc::new(Self { dir, app: app.to_owned(), changes, tried })
    }

    pub fn load(&self, core: &Core) {
        let path = self.dir.path.join(CACHE);
        match self.read(&path) {
            Ok((rule_set, place)) => {
                tracing::info!(rules = rule_set.rules.len(), "loaded the cache {}", path.display());
                core.engine.load().host().note_position(place);
                core.change(|empty| *empty = rule_set);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                let meanwhile = core.first_rules.meanwhile.in_words();
                tracing::warn!("cannot use the cache {}: {error}; {meanwhile}", path.display());
            }
        }
    }

    pub fn mark_dirty(&self) {
        self.changes.send_modify(|changes| *changes += 1);
    }

    /// A report normally follows the write, but a hung disk must not hold up the next push.
    pub async fn save(&self) {
        self.mark_dirty();
        let (changes, mut tried) = (*self.changes.borrow(), self.tried.subscribe());
        drop(timeout(DISK_TIMEOUT, tried.wait_for(|tried| *tried >= changes)).await);
    }

    /// Writes the rules whenever they are dirty. A failure is logged and tried again: the rules are
    /// in force whether or not the disk has them.
    pub async fn run(self: &Arc<Self>, core: &Arc<Core>) {
        let (mut changes, mut is_failing) = (self.changes.subscribe(), false);
        loop {
            let dirty = changes.wait_for(|changes| *changes > *self.tried.borrow());
            match is_failing {
                true => drop(timeout(RETRY_AFTER, dirty).await),
                false => drop(dirty.await),
            }
            let (latest, cache, core) = (*changes.borrow(), self.clone(), core.clone());
            let written = offload(move || cache.write(&core)).await;
            self.tried.send_replace(latest);
            let dir = self.dir.path.display().to_string();
            match (std::mem::replace(&mut is_failing, written.is_err()), written) {
                (false, Err(error)) => {
                    log!(warn, "cannot write the cache in {dir}: {error}; trying again");
                }
                (true, Ok(())) => log!(info, "the cache in {dir} is up to date again"),
                _ => {}
            }
        }
    }

    fn write(&self, core: &Core) -> io::Result<()> {
        if core.rule_set.lock().is_fallback {
            return Ok(());
        }
        let contents = self.contents(&core.rule_set.lock(), core.engine.load().host().position());
        let json = serde_json::to_vec(&contents)?;
        let unclosed = json.strip_suffix(b"}").unwrap_or(&json);
        self.dir.replace(CACHE, |file| {
            file.write_all(unclosed)?;
            file.write_all(checksum_field(unclosed).as_bytes())
        })
    }

    fn read(&self, path: &Path) -> io::Result<(RuleSet, Position)> {
        let bytes = fs::read(path)?;
        let contents: CacheFile = serde_json::from_slice(&bytes)?;
        if contents.version != FORMAT {
            let why = format!("it has format {}, from a later release", contents.version);
            return Err(io::Error::other(why));
        }
        if !has_its_checksum(&bytes) {
            return Err(io::Error::other("it does not match its checksum"));
        }
        if contents.app != self.app {
            return Err(io::Error::other(format!("it belongs to the app {:?}", contents.app)));
        }
        let mut rule_set = RuleSet::default();
        (rule_set.snapshot, rule_set.switch) = (contents.snapshot, contents.switch);
        (rule_set.console_keeps, rule_set.key) = (contents.console_keeps, contents.key);
        for cached in contents.rules {
            match cached.version().map_err(|problems| problems.to_string()) {
                Ok(version) => {
                    let state = rule_set.rules.entry(cached.id).or_default();
                    state.stored = Some((cached.revision, version));
                    (state.enabled, state.resets) = (cached.enabled, cached.resets);
                    state.disabled_at = cached.disabled_at.unwrap_or(0);
                    state.lifted_at = cached.lifted_at.unwrap_or(0);
                }
                Err(error) => {
                    tracing::warn!(rule_id = ?cached.id, ?error, "cannot run this cached rule");
                    rule_set.snapshot = None;
                }
            }
        }
        Ok((rule_set, contents.place))
    }

    fn contents(&self, rule_set: &RuleSet, place: Position) -> CacheFile {
        let cached = |(id, state): (&String, &RuleState)| {
            let (revision, RuleVersion { rule, action }) = state.stored.as_ref()?;
            let behavior = serde_json::json!(rule.behavior().map(|_| action));
            Some(CachedRule {
                id: id.clone(),
                revision: revision.clone(),
                enabled: state.enabled,
                disabled_at: Some(state.disabled_at).filter(|at| *at > 0),
                lifted_at: Some(state.lifted_at).filter(|at| *at > 0),
                resets: state.resets.clone(),
                rule: rule.to_json(),
                behavior,
            })
        };
        let runs_all = rule_set.rules.values().all(|state| state.error.is_none());
        CacheFile {
            version: FORMAT,
            app: self.app.clone(),
            switch: rule_set.switch,
            place,
            console_keeps: rule_set.console_keeps,
            key: rule_set.key,
            snapshot: rule_set.snapshot.clone().filter(|_| runs_all),
            rules: rule_set.rules.iter().filter_map(cached).collect(),
        }
    }
}

impl CachedRule {
    fn version(&self) -> Result<RuleVersion, Problems> {
        let rule = Rule::from_json(&self.rule)?;
        let saved = rule.behavior().map(|_| Action::from_json(&self.behavior)).transpose()?;
        Ok(RuleVersion { action: saved.unwrap_or_else(|| rule.action.clone()), rule })
    }
}

/// The file's last field: the FNV-1a hash of every byte before it. Damage can leave a valid rule,
/// which no snapshot would mend, since its revision is still the console's.
fn checksum_field(bytes: &[u8]) -> String {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    format!(",\"checksum\":\"{:016x}\"}}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}

fn has_its_checksum(file: &[u8]) -> bool {
    let file = file.trim_ascii_end();
    let (bytes, end) = file.split_at(file.len().saturating_sub(checksum_field(&[]).len()));
    end == checksum_field(bytes).as_bytes()
}
