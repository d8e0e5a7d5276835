//! Which rules match a described call, and why the others do not. No agent is asked, so it spends
//! no budget.

mod candidates;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tidegate_agent::sidecar::Reading;
use tidegate_shared::call::Call;
use tidegate_shared::description::Description;
use tidegate_shared::protocol::{HeaderSettings, Switch};
use tidegate_shared::rule::{Mode, Priority};
use utoipa::ToSchema;

use self::candidates::{Candidate, Machines};
use super::rules::revision;
use super::stats::check_scope;
use crate::database::Database;
use crate::fleet::{Hub, Live};
use crate::model::error::Result;
use crate::traffic::TrafficScope;

/// How many different settings of headers one call is read by.
const MAX_READINGS: usize = 8;

/// Both lists are in name order. A rule is among the misses only if no version of it matches.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Explanation {
    pub matches: Vec<Match>,
    pub misses: Vec<Miss>,
    /// Why some machine may decide otherwise.
    pub caveats: Vec<&'static str>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Match {
    pub id: String,
    pub name: String,
    /// The version that matched, in words.
    pub sentence: String,
    /// The machines that run this version as a canary. Empty for a stored version.
    pub canary_on: BTreeSet<String>,
    /// How many calls this version has refused a second, over the last few. They may be anyone's.
    /// Null if none of its machines has reported them.
    #[schema(required)]
    pub refused_per_second: Option<f64>,
    /// What the version's adaptive limit makes of the call: critical, high, normal or low. Null if
    /// it has no such limit.
    #[schema(required)]
    pub priority: Option<&'static str>,
    /// What else bears on it, such as that it only counts.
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

/// The call as some machines read it.
type Read<'a> = (Call<'a>, &'a BTreeSet<String>);

/// By the stored rules and every canary or, for a machine, by what it reports that it runs.
pub(crate) async fn explain(
    hub: &Hub,
    database: &Database,
    call: &Description,
    machine: Option<&str>,
) -> Result<Explanation> {
    check_scope(hub, TrafficScope { rule: None, machine })?;
    let (switch, mut candidates) = match machine {
        Some(name) => hub.read(|live| candidates::on_machine(live, name))?,
        None => hub.read(candidates::in_fleet),
    };
    candidates.sort_by(|a, b| a.name.cmp(&b.name));
    for candidate in &mut candidates {
        if let Some(older) = &candidate.older {
            let older = revision(hub, database, &candidate.id, older).await.map(|it| it.rule);
            candidate.rule = older.or(Err("This machine runs a version that the console lacks."));
        }
    }

    let settings = hub.read(|live| header_settings(live, machine));
    let readings =
        Vec::from_iter(settings.iter().take(MAX_READINGS).filter_map(|(settings, machines)| {
            Some((Reading::new(call, settings).ok()?, machines))
        }));
    let calls = Vec::from_iter(readings.iter().map(|(it, machines)| (it.call(), *machines)));
    let mut explanation = Explanation::default();
    for candidate in candidates {
        explanation.judge(hub, candidate, switch, &calls);
    }
    let matched = BTreeSet::from_iter(explanation.matches.iter().map(|it| &it.id));
    explanation.misses.retain(|miss| !matched.contains(&miss.id));
    explanation.misses.dedup_by(|a, b| a.id == b.id);

    let lags = |live: &Live| {
        live.machines.values().any(|it| !it.has_stopped() && !it.is_in_sync(live.sequence()))
    };
    let mut stress = settings.keys().flat_map(|settings| &settings.stress);
    let caveats = [
        (
            machine.is_none() && hub.read(lags),
            "A machine that is offline or out of sync goes by the rules that it last had.",
        ),
        (
            readings.len() < settings.len(),
            "Machines read headers in more ways than were tried. Choose one of them.",
        ),
        (
            !call.call().stress && stress.any(|name| call.headers().contains_key(name)),
            "One of these headers marks load tests, by a value that only the agents know. If the \
             call has that value, test it as load-test traffic.",
        ),
    ];
    explanation.caveats.extend(caveats.into_iter().filter_map(|(holds, it)| holds.then_some(it)));
    Ok(explanation)
}

/// Each way in which online machines read headers, with those machines. With none, the default.
fn header_settings(live: &Live, only: Option<&str>) -> BTreeMap<HeaderSettings, BTreeSet<String>> {
    let mut all = BTreeMap::<&HeaderSettings, BTreeSet<String>>::new();
    for (name, machine) in live.machines.iter().filter(|it| only.is_none_or(|only| only == it.0)) {
        for process in &machine.processes {
            all.entry(&process.headers).or_default().insert(name.clone());
        }
    }
    if all.is_empty() {
        return BTreeMap::from([Default::default()]);
    }
    all.into_iter().map(|(settings, machines)| (settings.clone(), machines)).collect()
}

impl Explanation {
    fn judge(&mut self, hub: &Hub, candidate: Candidate, switch: Switch, calls: &[Read]) {
        let Candidate { id, name, rule, idle, note, is_canary, machines, .. } = candidate;
        let idle = if switch == Switch::Off { Some("The app is switched off.") } else { idle };
        let rule = match rule {
            Ok(rule) => rule,
            Err(why) => {
                return self.misses.push(Miss { id, name, why: why.into(), would_match: false });
            }
        };
        let verdicts = calls.iter().filter(|(_, readers)| match &machines {
            Machines::Only(some) => !some.is_disjoint(readers),
            Machines::AllBut(_) => true,
        });
        let verdicts = Vec::from_iter(verdicts.map(|(call, readers)| {
            (rule.why_not(call), readers, rule.adaptive().map(|limit| limit.priority_of(call)))
        }));
        // A match sorts first.
        let Some((why_not, readers, priority)) = verdicts.iter().min() else { return };
        let (why, would_match) = match (why_not, idle) {
            (Some(why), Some(idle)) => (format!("{why} {idle}"), false),
            (Some(why), None) => (why.clone(), false),
            (None, Some(idle)) => (format!("{idle} It would match otherwise."), true),
            (None, None) => {
                let bearing = if rule.mode == Mode::Monitor {
                    Some("It is a monitor, so it refuses nothing.")
                } else if switch == Switch::Monitor {
                    Some("The app is switched to monitor, so it refuses nothing.")
                } else {
                    let why = "Each value of its key has its own budget, so what it refuses may be \
                               other clients' calls.";
                    rule.limits.iter().any(|limit| limit.per().is_some()).then_some(why)
                };
                let mut notes = Vec::from_iter(note.into_iter().chain(bearing).map(str::to_owned));
                if let Some(reader) = readers.first() {
                    let place = format!("only where headers are read as on {reader}");
                    if verdicts.iter().any(|(why_not, ..)| why_not.is_some()) {
                        notes.push(format!("It matches {place}."));
                    } else if verdicts.iter().any(|(.., other)| other != priority) {
                        notes.push(format!("The call has this priority {place}."));
                    }
                }
                let refused_per_second = hub.read(|live| refusals(live, &id, &machines));
                let canary_on = match machines {
                    Machines::Only(some) if is_canary => some,
                    _ => BTreeSet::new(),
                };
                let (sentence, priority) = (rule.sentence(), priority.map(Priority::as_str));
                let found =
                    Match { id, name, sentence, canary_on, refused_per_second, priority, notes };
                return self.matches.push(found);
            }
        };
        self.misses.push(Miss { id, name, why, would_match });
    }
}

/// How many calls a rule refuses a second on these machines, if any of them was heard.
fn refusals(live: &Live, id: &str, machines: &Machines) -> Option<f64> {
    let is_heard = |name: &String| live.counts.on_machine(id, name).is_heard;
    let on = |name: &String| live.counts.on_machine(id, name).per_second.refused;
    let sum = |names: &BTreeSet<String>| names.iter().map(on).sum::<f64>();
    let rate = match machines {
        Machines::Only(some) => some.iter().any(is_heard).then(|| sum(some))?,
        Machines::AllBut(some) => {
            let all = Some(live.counts.of_rule(id)).filter(|all| all.is_heard)?;
            let mut others = live.machines.keys().filter(|name| !some.contains(*name));
            others.any(is_heard).then(|| all.per_second.refused - sum(some))?
        }
    };
    // What is left of a subtraction may be only its rounding.
    Some(if rate < 0.01 { 0.0 } else { rate })
}
