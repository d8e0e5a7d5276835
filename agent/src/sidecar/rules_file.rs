//! Rules from a file, in place of a console or until it answers.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tidegate_shared::file::{self, Labels, RulesFile};

use crate::files::watch::FileWatch;
use crate::task::every;
use crate::{Guard, StartError};

const NOTICE_CHECKS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// `--rules`
    Only,
    /// `--fallback-rules`
    Fallback,
}

/// A rules file that was good when the agent started.
pub(super) struct WatchedRules {
    path: PathBuf,
    role: Role,
    /// This machine's, for the file's label settings.
    labels: Labels,
    watch: FileWatch,
    first: RulesFile,
}

impl WatchedRules {
    /// A fallback is checked even if it will not run, so that an outage is not its first test.
    pub fn open((path, role): (&Path, Role), labels: Labels) -> Result<Self, StartError> {
        let flag = if role == Role::Only { "rules" } else { "fallback-rules" };
        let watch = FileWatch::start(flag, &[path.to_owned()])?;
        let first = read(path, &labels).map_err(|message| StartError::new(flag, message))?;
        Ok(Self { path: path.to_owned(), role, labels, watch, first })
    }

    /// Puts the rules in force at once. The future follows the file from then on.
    pub fn run(self, guard: Guard) -> impl Future<Output = ()> {
        let Self { path, role, labels, watch, first } = self;
        enforce(&guard, &path, role, first);
        let notices = log_notices(guard.clone(), role);
        join(watch.run(move || reload(&guard, &path, role, &labels)), notices).map(drop)
    }
}

/// The error has a line for each fault.
fn read(path: &Path, labels: &Labels) -> Result<RulesFile, String> {
    let name = path.display().to_string();
    let bytes = (File::open(path).and_then(file::take))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    // A rule with a slip is no reason to run none of the others.
    let despite = |slips: file::Faults| {
        let rules = RulesFile::read_to_run(&bytes).map_err(|_| slips.clone())?;
        slips.in_file(&name).lines().for_each(|slip| tracing::warn!("{slip}"));
        Ok(rules)
    };
    let rules = (RulesFile::read(&bytes).or_else(despite))
        .and_then(|rules| rules.stands_alone().map(|()| rules.for_machine(labels)));
    rules.map_err(|faults| faults.in_file(&name).trim_end().to_owned())
}

fn reload(guard: &Guard, path: &Path, role: Role, labels: &Labels) {
    match read(path, labels) {
        Ok(rules) => enforce(guard, path, role, rules),
        Err(faults) => {
            for fault in faults.lines() {
                tracing::error!("{fault}");
            }
            tracing::error!("cannot use {}; the last good rules stay in force", path.display());
        }
    }
}

fn enforce(guard: &Guard, path: &Path, role: Role, file: RulesFile) {
    let enabled = file.rules.iter().filter(|entry| entry.enabled).count();
    let disabled = file.rules.len() - enabled;
    let path = path.display();
    if role == Role::Only {
        guard.run_file(file);
        tracing::info!(enabled, disabled, "running the rules of {path}");
    } else if guard.run_fallback(file) {
        tracing::info!(enabled, disabled, "running the rules of {path} until the console answers");
    }
}

/// Logs, once, what a console would show on a rule's page.
async fn log_notices(guard: Guard, role: Role) {
    let (mut checks, mut told) = (every(NOTICE_CHECKS), HashSet::new());
    loop {
        checks.tick().await;
        if role == Role::Fallback && !guard.runs_fallback() {
            return;
        }
        let current: HashSet<_> =
            guard.notices().into_iter().map(|it| (it.id, it.message)).collect();
        for (rule, message) in current.difference(&told) {
            tracing::warn!(rule, "{message}");
        }
        told = current;
    }
}
