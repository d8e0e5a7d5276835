//! A plan as a list that a person can check: the riskiest steps first, a page at a time.

use tidegate_shared::file::FileRule;
use tidegate_shared::rule::{Action, Mode, with_commas};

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
const BY_HAND: &str = "changed by hand";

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
    /// About its canaries, and machines' own settings.
    pub remarks: Vec<String>,
}

/// What a plan holds steps for.
trait Reviewable {
    fn sentence(&self) -> String;
    fn badges(&self) -> Vec<Badge>;
    fn difference(&self, imported: &Self) -> Difference;
}

/// A step for either kind of subject.
trait Listed {
    fn rank(&self) -> (bool, Option<usize>);
    /// Without its difference, which is too much work for a search.
    fn row(&self) -> Row;
    fn difference(&self) -> Option<Difference>;
}

impl Review {
    pub fn of(plan: &Plan, sent: &Submission) -> Self {
        let rules = plan.rules.iter().map(|step| step as &dyn Listed);
        let mut steps = Vec::from_iter(rules.chain(plan.behaviors.iter().map(|step| step as _)));
        steps.sort_by_key(|step| step.rank());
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
            ended_canaries: plan.rules.iter().filter(|step| step.ends_canaries).count(),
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

impl<T: Reviewable> Listed for PlanItem<T> {
    fn rank(&self) -> (bool, Option<usize>) {
        (!self.by_hand, VERBS.iter().position(|(verb, ..)| *verb == self.verb))
    }

    fn row(&self) -> Row {
        let subject = self.after.as_ref().or(self.before.as_ref());
        let verb = VERBS.iter().filter(|(verb, ..)| *verb == self.verb);
        let mut badges = Vec::from_iter(verb.map(|(_, words, _, tone)| Badge::new(*words, *tone)));
        badges.extend(self.by_hand.then(|| Badge::new(BY_HAND, Tone::Bad)));
        badges.extend(subject.into_iter().flat_map(T::badges));
        let mut remarks = Vec::new();
        if !self.canaries.is_empty() {
            let fate = if self.ends_canaries { "ends" } else { "goes on running" };
            remarks.push(format!("Its canary on {} {fate}.", names(&self.canaries)));
        }
        for (setting, state) in [(true, "enabled"), (false, "disabled")] {
            let own =
                Vec::from_iter(self.machines.keys().filter(|it| self.machines[*it] == setting));
            if !own.is_empty() && self.verb != Verb::Remove {
                let (machines, names) = (count(own.len(), "machine"), names(own));
                remarks.push(format!("It stays {state} on {machines}: {names}."));
            }
        }
        let sentence = subject.map(T::sentence).unwrap_or_default();
        Row { name: self.name.clone(), badges, sentence, difference: None, remarks }
    }

    fn difference(&self) -> Option<Difference> {
        let sides = self.before.as_ref().zip(self.after.as_ref());
        let sides = sides.filter(|_| self.verb == Verb::Change);
        sides.map(|(stored, imported)| stored.difference(imported))
    }
}

impl Reviewable for FileRule {
    fn sentence(&self) -> String {
        self.rule.sentence()
    }

    fn badges(&self) -> Vec<Badge> {
        let state = match self.enabled {
            _ if is_past(&self.rule) => "expired",
            true => "enabled",
            false => "disabled",
        };
        let monitor =
            (self.rule.mode == Mode::Monitor).then(|| Badge::new("monitor", Tone::Monitor));
        [Badge::new(state, Tone::Idle)].into_iter().chain(monitor).collect()
    }

    fn difference(&self, imported: &Self) -> Difference {
        let mut difference = Difference::between(&self.rule, &imported.rule, HEADINGS);
        let enabled = [self, imported].map(|it| if it.enabled { "Yes" } else { "No" }.to_owned());
        difference.add("Enabled", enabled);
        difference
    }
}

impl Reviewable for Action {
    fn sentence(&self) -> String {
        behaviors::sentence(self)
    }

    fn badges(&self) -> Vec<Badge> {
        vec![Badge::new("behaviour", Tone::Idle)]
    }

    fn difference(&self, imported: &Self) -> Difference {
        let mut difference = Difference::none(HEADINGS);
        difference.add("Answer", [self, imported].map(|it| serde_json::json!(it).to_string()));
        difference
    }
}
