//! A plan as a list that a person can check: the riskiest steps first, a page at a time.

use tidegate_shared::file::FileRule;
use tidegate_shared::rule::{Action, with_commas};

use super::submission::Submission;
use crate::apps::commands::{Plan, PlanItem, Verb};
use crate::web::pages::layout::{Badge, Pager, Tone, count, is_past, names, with_parameter};
use crate::web::pages::rule_form::Difference;
use crate::web::pages::rules::behaviors;

/// In the order of the list, each with its words before and after it is applied.
const VERBS: [(Verb, &str, &str, Tone); 5] = [
    (Verb::Remove, "to remove", "removed", Tone::Bad),
    (Verb::Change, "to change", "changed", Tone::Warn),
    (Verb::Add, "to add", "added", Tone::Good),
    (Verb::Keep, "only in the app", "", Tone::Idle),
    (Verb::Same, "unchanged", "", Tone::Idle),
];
const HEADINGS: [&str; 2] = ["Stored", "Imported"];

pub struct Review {
    pub token: String,
    pub totals: Vec<Badge>,
    pub changes: usize,
    /// How many stored rules and behaviours the files lack.
    pub absent: usize,
    /// The names of those that need force.
    pub conflicts: Vec<String>,
    /// How many rules lose a canary.
    pub ended_canaries: usize,
    pub rows: Vec<Row>,
    pub pager: Pager,
}

pub struct Row {
    pub name: String,
    pub badges: Vec<Badge>,
    pub sentence: String,
    pub difference: Option<Difference>,
    /// About its canaries, and the settings that stay.
    pub remarks: Vec<String>,
}

enum Reviewed<'a> {
    Rule(&'a PlanItem<FileRule>),
    Behavior(&'a PlanItem<Action>),
}

impl Review {
    pub fn of(plan: &Plan, sent: &Submission) -> Self {
        let rules = plan.rules.iter().map(Reviewed::Rule);
        let mut steps = Vec::from_iter(rules.chain(plan.behaviors.iter().map(Reviewed::Behavior)));
        steps.sort_by_key(Reviewed::rank);
        let address = with_parameter(&with_parameter("", "q", &sent.search), "page", &sent.page);
        let mut pager = Pager::new(&address, "item");
        let listed = pager.cut(steps, |step| {
            let Row { name, badges, sentence, .. } = step.row();
            let words = badges.into_iter().map(|badge| badge.word);
            Vec::from_iter(words.chain([name, sentence])).join(" ")
        });
        let totals = VERBS.into_iter().filter_map(|(verb, words, _, tone)| {
            let steps = plan.count(verb);
            (steps > 0).then(|| Badge::new(format!("{} {words}", with_commas(steps as u64)), tone))
        });
        Self {
            token: plan.token.clone(),
            totals: totals.collect(),
            changes: plan.count(Verb::Add) + plan.count(Verb::Change) + plan.count(Verb::Remove),
            absent: plan.count(Verb::Keep) + plan.count(Verb::Remove),
            conflicts: plan.conflicts().into_iter().map(str::to_owned).collect(),
            ended_canaries: plan
                .rules
                .iter()
                .filter(|step| step.ends_canaries || !step.ends_canaries_on.is_empty())
                .count(),
            rows: listed.iter().map(|it| Row { difference: it.difference(), ..it.row() }).collect(),
            pager,
        }
    }
}

/// "Imported: 1 changed, 2 added."
pub fn outcome(plan: &Plan, left_out: usize) -> String {
    let done = VERBS.map(|(verb, _, done, _)| (plan.count(verb), done));
    let parts = (done.into_iter().chain([(left_out, "left out")]))
        .filter(|(steps, done)| *steps > 0 && !done.is_empty())
        .map(|(steps, done)| format!("{} {done}", with_commas(steps as u64)));
    match Vec::from_iter(parts).join(", ") {
        parts if parts.is_empty() => "The import changed nothing.".to_owned(),
        parts => format!("Imported: {parts}."),
    }
}

impl Reviewed<'_> {
    fn rank(&self) -> (bool, Option<usize>) {
        let (Self::Rule(&PlanItem { by_hand, verb, .. })
        | Self::Behavior(&PlanItem { by_hand, verb, .. })) = *self;
        (!by_hand, VERBS.iter().position(|(other, ..)| *other == verb))
    }

    /// Without its difference, which is too much work for a search.
    fn row(&self) -> Row {
        match self {
            Self::Rule(step) => Row::of(step, |it| it.rule.sentence(), rule_badges),
            Self::Behavior(step) => {
                Row::of(step, behaviors::sentence, |_| vec![Badge::new("behaviour", Tone::Idle)])
            }
        }
    }

    fn difference(&self) -> Option<Difference> {
        match self {
            Self::Rule(step) => changed(step).map(|sides @ [old, new]| {
                let enabled = sides.map(|it| if it.enabled { "Yes" } else { "No" }.to_owned());
                Difference::between(&old.rule, &new.rule, HEADINGS)
                    .with("Enabled", enabled)
                    .with("Label settings", sides.map(label_settings))
            }),
            Self::Behavior(step) => changed(step).map(|sides| {
                Difference::none(HEADINGS)
                    .with("Answer", sides.map(|it| serde_json::json!(it).to_string()))
            }),
        }
    }
}

impl Row {
    fn of<T>(step: &PlanItem<T>, in_words: fn(&T) -> String, states: fn(&T) -> Vec<Badge>) -> Self {
        let subject = step.after.as_ref().or(step.before.as_ref());
        let verb = VERBS.iter().filter(|(verb, ..)| *verb == step.verb);
        let mut badges = Vec::from_iter(verb.map(|(_, words, _, tone)| Badge::new(*words, *tone)));
        badges.extend(step.by_hand.then(|| Badge::new("changed by hand", Tone::Bad)));
        badges.extend(subject.into_iter().flat_map(states));
        let mut remarks = Vec::new();
        if !step.ends_canaries_on.is_empty() {
            remarks.push(format!("Its canary on {} ends.", names(&step.ends_canaries_on)));
        } else if !step.canaries.is_empty() {
            let fate = if step.ends_canaries { "ends" } else { "goes on running" };
            remarks.push(format!("Its canary on {} {fate}.", names(&step.canaries)));
        }
        for (setting, state) in [(true, "enabled"), (false, "disabled")] {
            let own =
                Vec::from_iter(step.machines.keys().filter(|it| step.machines[*it] == setting));
            if !own.is_empty() && step.verb != Verb::Remove {
                let (machines, names) = (count(own.len(), "machine"), names(own));
                remarks.push(format!("It stays {state} on {machines}: {names}."));
            }
        }
        remarks.extend(step.unmatched_labels.iter().map(|it| format!("No machine has {it} yet.")));
        let kept = step.label_settings.iter().filter(|_| step.verb != Verb::Remove);
        remarks.extend(kept.map(|setting| format!("It stays {setting}.")));
        let sentence = subject.map(in_words).unwrap_or_default();
        Self { name: step.name.clone(), badges, sentence, difference: None, remarks }
    }
}

fn changed<T>(step: &PlanItem<T>) -> Option<[&T; 2]> {
    (step.verb == Verb::Change).then_some([step.before.as_ref()?, step.after.as_ref()?])
}

fn label_settings(entry: &FileRule) -> String {
    let settings = entry.label_settings.as_deref().unwrap_or_default();
    Vec::from_iter(settings.iter().map(ToString::to_string)).join(";\n")
}

fn rule_badges(FileRule { enabled, label_settings, rule }: &FileRule) -> Vec<Badge> {
    let state = match enabled {
        _ if is_past(rule) => "expired",
        true => "enabled",
        false => "disabled",
    };
    let by_label = label_settings.as_deref().unwrap_or_default().iter().map(ToString::to_string);
    let states = [state.to_owned()].into_iter().chain(by_label);
    states.map(|state| Badge::new(state, Tone::Idle)).chain(Badge::of_mode(rule)).collect()
}
