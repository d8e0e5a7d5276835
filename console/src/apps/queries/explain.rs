//! Which rules match a described call, and why the others do not. No agent is asked, so it spends
//! no budget.

use std::time::SystemTime;

use serde::Serialize;
use tidegate_shared::description::Description;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::{Mode, Rule};
use utoipa::ToSchema;

use super::rules::revision;
use super::stats::check_scope;
use super::{RuleOnMachine, Runs};
use crate::database::Database;
use crate::fleet::{Hub, Live};
use crate::model::error::{Error, Result};
use crate::model::{App, StoredRule};
use crate::traffic::TrafficScope;

/// Both lists are in name order.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Explanation {
    pub matches: Vec<Match>,
    pub misses: Vec<Miss>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Match {
    pub id: String,
    pub name: String,
    /// The version that matched, in words.
    pub sentence: String,
    /// What else bears on it, such as that it is a canary or only counts.
    pub notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Miss {
    pub id: String,
    pub name: String,
    pub why: String,
    /// Whether it fits the call, and misses only because it is not running.
    pub would_match: bool,
}

/// One rule, as it stands where the call is imagined.
struct Candidate {
    id: String,
    name: String,
    /// Its content, or why there is none.
    rule: Result<Rule, &'static str>,
    /// Why it is not running.
    idle: Option<&'static str>,
    note: Option<&'static str>,
    /// The revision to fetch in place of `rule`.
    older: Option<String>,
}

const EXPIRED: &str = "It has expired.";

/// By the stored rules or, for a machine, by what it reports that it runs.
pub(crate) async fn explain(
    hub: &Hub,
    database: &Database,
    call: &Description,
    machine: Option<&str>,
) -> Result<Explanation> {
    check_scope(hub, TrafficScope { rule: None, machine })?;
    let (switch, mut candidates) = match machine {
        Some(name) => hub.read(|live| as_reported(live, name))?,
        None => as_stored(&hub.app()),
    };
    candidates.sort_by(|a, b| a.name.cmp(&b.name));
    let mut explanation = Explanation::default();
    for mut candidate in candidates {
        if let Some(older) = &candidate.older {
            let older = revision(hub, database, &candidate.id, older).await.map(|it| it.rule);
            candidate.rule = older.or(Err("This machine runs a version that the console lacks."));
        }
        explanation.judge(candidate, switch, call);
    }
    Ok(explanation)
}

impl Explanation {
    fn judge(&mut self, candidate: Candidate, switch: Switch, call: &Description) {
        let Candidate { id, name, rule, idle, note, .. } = candidate;
        let idle = if switch == Switch::Off { Some("The app is switched off.") } else { idle };
        let rule = match rule {
            Ok(rule) => rule,
            Err(why) => {
                return self.misses.push(Miss { id, name, why: why.into(), would_match: false });
            }
        };
        let (why, would_match) = match (rule.why_not(&call.call()), idle) {
            (Some(why), Some(idle)) => (format!("{why} {idle}"), false),
            (Some(why), None) => (why, false),
            (None, Some(idle)) => (format!("{idle} It would match otherwise."), true),
            (None, None) => {
                let monitor = if rule.mode == Mode::Monitor {
                    Some("It is a monitor, so it refuses nothing.")
                } else {
                    let why = "The app is switched to monitor, so it refuses nothing.";
                    (switch == Switch::Monitor).then_some(why)
                };
                let notes = note.into_iter().chain(monitor).map(str::to_owned).collect();
                return self.matches.push(Match { id, name, sentence: rule.sentence(), notes });
            }
        };
        self.misses.push(Miss { id, name, why, would_match });
    }
}

impl Candidate {
    fn of(stored: &StoredRule) -> Self {
        let unsubmitted = "It is not submitted. Choose a machine that runs its canary.";
        let rule = stored.rule.clone().ok_or(unsubmitted);
        let (id, name) = (stored.id.clone(), stored.name.clone());
        Self { id, name, rule, idle: None, note: None, older: None }
    }
}

fn as_stored(app: &App) -> (Switch, Vec<Candidate>) {
    let candidates = app.rules.values().map(|stored| {
        let has_expired = stored.rule.as_ref().is_some_and(|it| it.has_expired(SystemTime::now()));
        let varies = stored.settings.any_says(!stored.settings.enabled)
            || stored.open_canaries().next().is_some();
        Candidate {
            idle: match stored.enabled_anywhere() {
                true => has_expired.then_some(EXPIRED),
                false => Some("It is disabled."),
            },
            note: varies.then_some("Machines differ in this rule. Choose one to see what it runs."),
            ..Candidate::of(stored)
        }
    });
    (app.switch, candidates.collect())
}

fn as_reported(live: &Live, name: &str) -> Result<(Switch, Vec<Candidate>)> {
    let silent =
        || Error::Conflict(format!("{name} is not reporting, so what it runs is unknown."));
    let machine = live.machines.get(name).ok_or_else(silent)?;
    let applied = machine.processes.iter().find_map(|it| it.applied.as_ref()).ok_or_else(silent)?;
    // A machine that lags may still run a rule that has been deleted.
    let deleted = applied.app.rules.values().filter(|it| !live.app.rules.contains_key(&it.id));
    let candidates = live.app.rules.values().chain(deleted).map(|stored| {
        let state = RuleOnMachine::of(live, machine, stored);
        let idle = match (state.expired, state.active) {
            (true, _) => Some(EXPIRED),
            (false, active) => (!active).then_some("It is disabled on this machine."),
        };
        let candidate = Candidate { idle, ..Candidate::of(stored) };
        match state.runs {
            Runs::Stored => candidate,
            Runs::Canary { .. } => Candidate {
                rule: (machine.canaries(&stored.id).find_map(|it| it.rule.clone()))
                    .ok_or("This machine runs a canary that the console cannot read."),
                note: Some("This machine runs it as a canary."),
                ..candidate
            },
            Runs::Older { revision } => Candidate {
                older: Some(revision),
                note: Some("This machine runs an older revision."),
                ..candidate
            },
            Runs::Nothing | Runs::Unknown => {
                Candidate { rule: Err("This machine has no version of it."), ..candidate }
            }
        }
    });
    Ok((applied.app.switch, candidates.collect()))
}
