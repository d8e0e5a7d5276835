//! `--rules`: rules from a file in place of a console.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tidegate_shared::file::{self, RulesFile};

use crate::files::watch::FileWatch;
use crate::task::every;
use crate::{Guard, StartError};

const NOTICE_CHECKS: Duration = Duration::from_secs(1);

/// A rules file that was good when the agent started.
pub(super) struct WatchedRules {
    path: PathBuf,
    watch: FileWatch,
    first: RulesFile,
}

impl WatchedRules {
    pub fn open(path: &Path) -> Result<Self, StartError> {
        let watch = FileWatch::start("rules", &[path.to_owned()])?;
        let first = read(path).map_err(|message| StartError::new("rules", message))?;
        Ok(Self { path: path.to_owned(), watch, first })
    }

    /// Puts the rules in force at once. The future follows the file from then on.
    pub fn run(self, guard: Guard) -> impl Future<Output = ()> {
        let Self { path, watch, first } = self;
        enforce(&guard, &path, first);
        let notices = log_notices(guard.clone());
        join(watch.run(move || reload(&guard, &path)), notices).map(drop)
    }
}

/// The error has a line for each fault.
fn read(path: &Path) -> Result<RulesFile, String> {
    let name = path.display().to_string();
    let bytes = (File::open(path).and_then(file::take))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    let rules = RulesFile::read(&bytes).and_then(|rules| rules.stands_alone().map(|()| rules));
    rules.map_err(|faults| faults.in_file(&name).trim_end().to_owned())
}

fn reload(guard: &Guard, path: &Path) {
    match read(path) {
        Ok(rules) => enforce(guard, path, rules),
        Err(faults) => {
            for fault in faults.lines() {
                tracing::error!("{fault}");
            }
            tracing::error!("cannot use {}; the last good rules stay in force", path.display());
        }
    }
}

fn enforce(guard: &Guard, path: &Path, file: RulesFile) {
    let enabled = file.rules.iter().filter(|entry| entry.enabled).count();
    let disabled = file.rules.len() - enabled;
    guard.run_file(file);
    tracing::info!(enabled, disabled, "running the rules of {}", path.display());
}

/// Logs, once, what a console would show on a rule's page.
async fn log_notices(guard: Guard) {
    let (mut checks, mut told) = (every(NOTICE_CHECKS), HashSet::new());
    loop {
        checks.tick().await;
        let current: HashSet<_> =
            guard.notices().into_iter().map(|it| (it.id, it.message)).collect();
        for (rule, message) in current.difference(&told) {
            tracing::warn!(rule, "{message}");
        }
        told = current;
    }
}
