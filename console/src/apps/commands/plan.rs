//! What applying a rules file would do to an app.

mod marks;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tidegate_shared::file::{
    FileRule, LabelSetting, LabelSettings, Labels, RulesFile, has_labels, spell_labels,
};
use tidegate_shared::rule::{Action, Problem, Problems, Rule};

pub(super) use self::marks::count_as_imported;
use super::settings::canaries_switched_off;
use crate::fleet::{Hub, Live, Machine};
use crate::model::error::{Error, Result};
use crate::model::secret::digest;
use crate::model::{App, Marks, Settings, StoredRule};

/// How to apply a file.
#[derive(Default)]
pub(crate) struct ApplyOptions {
    /// Also removes what the file lacks.
    pub prune: bool,
    /// Also undoes edits that were made by hand.
    pub force: bool,
    /// Counts as an edit by hand itself, so that a pipeline does not undo it.
    pub by_hand: bool,
    /// The token of the plan that the user saw, if nothing but that plan may be carried out.
    pub seen: Option<String>,
}

/// A step for every name in the file or the app, in name order.
pub(crate) struct Plan {
    pub rules: Vec<PlanItem<FileRule>>,
    pub behaviors: Vec<PlanItem<Action>>,
    /// The same for two plans that make the same changes.
    pub token: String,
}

/// What happens to one rule or behaviour.
pub(crate) struct PlanItem<T> {
    pub name: String,
    pub verb: Verb,
    /// As the app has it.
    pub before: Option<T>,
    /// As the file has it.
    pub after: Option<T>,
    /// Whether the step undoes what someone did by hand, so that it needs force.
    pub by_hand: bool,
    /// The machines that run a canary of the rule.
    pub canaries: Vec<String>,
    pub ends_canaries: bool,
    /// Those of `canaries` where it ends, if that is only because of a label setting.
    pub ends_canaries_on: Vec<String>,
    /// Of the label settings that the step writes: the labels that no known machine has.
    pub unmatched_labels: Vec<String>,
    /// Label settings that the file does not speak of. They stay for as long as the rule does.
    pub label_settings: LabelSettings,
    /// Machines' own settings, which stay for as long as the rule does.
    pub machines: BTreeMap<String, bool>,
}

/// `keep` is for what only the app has, and stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verb {
    Add,
    Change,
    Remove,
    Same,
    Keep,
}

impl Verb {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Same | Self::Keep)
    }
}

impl Plan {
    pub(super) fn new(
        app: &App,
        hub: &Hub,
        file: &RulesFile,
        options: &ApplyOptions,
    ) -> Result<Self> {
        let prune = options.prune;
        let marks = if options.by_hand { app.applied.of_any_file() } else { &app.applied };
        let canaries = hub.read(Live::canary_contents);
        let mut rules = rule_steps(app, marks, hub, file, prune);
        note_unmatched_labels(&mut rules, hub);
        // The rules and canaries that there will be, all of which need their behaviours.
        let ended: BTreeSet<_> =
            rules.iter().filter(|step| step.ends_canaries).map(|step| &step.name).collect();
        let users: Vec<&Rule> = (rules.iter().filter_map(|step| Some(&step.outcome()?.rule)))
            .chain(canaries.iter().filter(|canary| !ended.contains(&canary.name)))
            .collect();
        let behaviors = behavior_steps(app, marks, file, prune, &users);
        check_behaviors(&behaviors, &users)?;
        check_dependencies(&rules, &users)?;

        let token = fingerprint(&(changes(&rules), changes(&behaviors)));
        let plan = Self { rules, behaviors, token };
        if file.rules.is_empty() && plan.count(Verb::Remove) > 0 {
            let why = "is empty, and a file with no rules never prunes; delete them by hand";
            return Err(Error::invalid("rules", why));
        }
        Ok(plan)
    }

    pub fn changes_anything(&self) -> bool {
        self.verbs().any(Verb::changes)
    }

    /// Of rules and behaviours together.
    pub fn count(&self, verb: Verb) -> usize {
        self.verbs().filter(|other| *other == verb).count()
    }

    /// The names of the rules and behaviours whose steps need force.
    pub fn conflicts(&self) -> Vec<&str> {
        let rules = self.rules.iter().filter(|it| it.by_hand).map(|it| &*it.name);
        rules.chain(self.behaviors.iter().filter(|it| it.by_hand).map(|it| &*it.name)).collect()
    }

    fn verbs(&self) -> impl Iterator<Item = Verb> {
        self.rules.iter().map(|it| it.verb).chain(self.behaviors.iter().map(|it| it.verb))
    }
}

impl<T: PartialEq + Serialize> PlanItem<T> {
    /// `marks` has the fingerprint of what a file last said of each name. Whatever else the app
    /// holds under a name, nothing included, is the work of a hand.
    fn new(
        name: &str,
        [before, after]: [Option<T>; 2],
        prune: bool,
        marks: &BTreeMap<String, String>,
    ) -> Self {
        let verb = match (&before, &after) {
            (Some(_), None) if prune => Verb::Remove,
            (_, None) => Verb::Keep,
            (None, _) => Verb::Add,
            _ if before == after => Verb::Same,
            _ => Verb::Change,
        };
        let by_hand =
            verb.changes() && before.as_ref().map(fingerprint).as_ref() != marks.get(name);
        let (canaries, ends_canaries, ends_canaries_on) = Default::default();
        let (unmatched_labels, label_settings, machines) = Default::default();
        let name = name.to_owned();
        Self {
            name,
            verb,
            before,
            after,
            by_hand,
            canaries,
            ends_canaries,
            ends_canaries_on,
            unmatched_labels,
            label_settings,
            machines,
        }
    }

    /// What the app holds after the step.
    pub(super) fn outcome(&self) -> Option<&T> {
        if self.verb == Verb::Keep { self.before.as_ref() } else { self.after.as_ref() }
    }
}

fn rule_steps(
    app: &App,
    marks: &Marks,
    hub: &Hub,
    file: &RulesFile,
    prune: bool,
) -> Vec<PlanItem<FileRule>> {
    let mut sides = BTreeMap::<&str, (Option<&StoredRule>, Option<&FileRule>)>::new();
    for stored in app.rules.values() {
        sides.entry(&stored.name).or_default().0 = Some(stored);
    }
    for entry in &file.rules {
        sides.entry(&entry.rule.name).or_default().1 = Some(entry);
    }
    let steps = sides.into_iter().map(|(name, (stored, wanted))| {
        let sides = [stored.and_then(StoredRule::entry), wanted.cloned()];
        let unlabelled = sides.map(|it| it.map(|entry| FileRule { label_settings: None, ..entry }));
        let prune = prune && wanted.is_none() && !file.keeps(name);
        let mut step = PlanItem::new(name, unlabelled, prune, &marks.rules);
        step.after = wanted.cloned();
        let Some(stored) = stored else { return step };
        let canaries = BTreeSet::from_iter(stored.open_canaries().map(|(key, _)| &key.machine));
        let only_enables =
            wanted.is_some_and(|it| it.enabled && stored.rule.as_ref() == Some(&it.rule));
        step.ends_canaries = !canaries.is_empty() && step.verb.changes() && !only_enables;
        step.canaries = canaries.into_iter().cloned().collect();
        step.machines = stored.settings.machines.clone();
        // Only a hand sets these, and they would go with the rule. A dead machine's do not matter.
        let is_online = |name| hub.read(|it| it.machines.get(name).is_some_and(Machine::is_online));
        step.by_hand |= step.verb == Verb::Remove && stored.settings.machines.keys().any(is_online);
        plan_label_settings(&mut step, stored, marks.label_settings.get(name), hub);
        step
    });
    // A canary of a new rule leaves its name behind when it ends.
    steps
        .filter(|it| it.before.is_some() || it.after.is_some() || !it.canaries.is_empty())
        .collect()
}

/// `mark` is the fingerprint of the settings that a file last gave the rule.
fn plan_label_settings(
    step: &mut PlanItem<FileRule>,
    stored: &StoredRule,
    mark: Option<&String>,
    hub: &Hub,
) {
    let held = &stored.settings.by_label;
    let is_edited = || mark.map_or(!held.is_empty(), |mark| *mark != fingerprint(held));
    let Some(FileRule { enabled, label_settings: Some(wanted), .. }) = &step.after else {
        step.label_settings = held.clone();
        step.by_hand |= step.verb == Verb::Remove && !held.is_empty() && is_edited();
        return;
    };
    if let Some(before) = &mut step.before {
        before.label_settings = Some(held.clone());
    }
    if wanted != held {
        step.by_hand |= is_edited();
        step.verb = if step.verb == Verb::Same { Verb::Change } else { step.verb };
        let new =
            Settings { enabled: *enabled, by_label: wanted.clone(), ..stored.settings.clone() };
        let off = hub.read(|live| canaries_switched_off(live, stored, [&stored.settings, &new]));
        let ended = step.canaries.iter().filter(|name| !step.ends_canaries && off.contains(*name));
        step.ends_canaries_on = ended.cloned().collect();
    }
}

/// They may be for machines to come, or a slip such as `zone: B`.
fn note_unmatched_labels(steps: &mut [PlanItem<FileRule>], hub: &Hub) {
    let mut known = BTreeMap::<Labels, bool>::new();
    for step in steps.iter_mut().filter(|step| step.verb.changes()) {
        let settings = step.after.as_ref().and_then(|entry| entry.label_settings.as_deref());
        for LabelSetting { labels, .. } in settings.unwrap_or_default() {
            let is_matched = known.entry(labels.clone()).or_insert_with(|| {
                hub.read(|live| {
                    live.machines.values().any(|it| has_labels(&it.record.labels, labels))
                })
            });
            step.unmatched_labels.extend((!*is_matched).then(|| spell_labels(labels)));
        }
    }
}

fn behavior_steps(
    app: &App,
    marks: &Marks,
    file: &RulesFile,
    prune: bool,
    users: &[&Rule],
) -> Vec<PlanItem<Action>> {
    let used = BTreeSet::from_iter(users.iter().filter_map(|rule| rule.behavior()));
    let names = BTreeSet::from_iter(app.behaviors.keys().chain(file.behaviors.keys()));
    let step = |name: &String| {
        let sides = [app.behaviors.get(name).map(|it| &**it), file.behaviors.get(name)];
        let prune = prune && !used.contains(name.as_str());
        PlanItem::new(name, sides.map(Option::<&Action>::cloned), prune, &marks.behaviors)
    };
    names.into_iter().map(step).collect()
}

fn check_behaviors(steps: &[PlanItem<Action>], users: &[&Rule]) -> Result<()> {
    let actions: BTreeMap<&str, &Action> =
        steps.iter().filter_map(|step| Some((&*step.name, step.outcome()?))).collect();
    let problems = users.iter().filter_map(|rule| {
        let (user, name) = (&rule.name, rule.behavior()?);
        let message = match actions.get(name).map(|action| rule.accepts(action)) {
            Some(fit) => format!("{name:?} does not suit the rule {user:?}, whose {}", fit.err()?),
            None => {
                format!("lacks {name:?}, the action.name of the rule {user:?}, as does the app")
            }
        };
        Some(Problem { field: "behaviors".to_owned(), message })
    });
    Problems::of(problems.collect()).map_or(Ok(()), |problems| Err(problems.into()))
}

/// To a file a new name is a new rule, so no reference can follow it.
fn check_dependencies(steps: &[PlanItem<FileRule>], users: &[&Rule]) -> Result<()> {
    let removed = steps.iter().filter(|step| step.verb == Verb::Remove);
    let removed = BTreeSet::from_iter(removed.map(|step| step.name.as_str()));
    let problems = users.iter().filter_map(|rule| {
        let (user, name) = (&rule.name, rule.dependencies().find(|it| removed.contains(it))?);
        let message = format!(
            "lacks {name:?}, which the rule {user:?} depends on, so it cannot be pruned; \
             rename or remove it in that rule too"
        );
        Some(Problem { field: "rules".to_owned(), message })
    });
    Problems::of(problems.collect()).map_or(Ok(()), |problems| Err(problems.into()))
}

/// Without what machines add to a step, so that one that comes or goes leaves a plan as it was.
fn changes<T: Serialize>(steps: &[PlanItem<T>]) -> Vec<impl Serialize> {
    let changes = steps.iter().filter(|step| step.verb.changes()).map(|it| {
        let ends_canaries = it.ends_canaries || !it.ends_canaries_on.is_empty();
        (&it.name, it.verb, &it.before, &it.after, it.by_hand, ends_canaries)
    });
    changes.collect()
}

pub(super) fn fingerprint(content: &impl Serialize) -> String {
    digest(&serde_json::to_string(content).unwrap_or_default())
}
