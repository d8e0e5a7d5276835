//! What undoing an event does, read off the app before and after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Action;

use crate::apps::commands::plan::Verb;
use crate::apps::commands::rule_ref::canary_ended_on;
use crate::fleet::{Deliveries, Edit};
use crate::model::{Event, StoredRule, differences, version_of};

/// How many obstacles one message names.
const MAX_NAMED: usize = 5;

pub(crate) struct Undoing {
    /// The event that is undone.
    pub event: Event,
    pub rules: Vec<RuleStep>,
    /// Each with its name.
    pub behaviors: Vec<(String, Sides<Action>)>,
    /// Now, and afterwards.
    pub switch: Option<[Switch; 2]>,
    /// With any, nothing is undone. Only a dry run returns them.
    pub obstacles: Vec<Obstacle>,
    /// Covers all of the above.
    pub version: String,
    pub delivery: Deliveries,
}

/// Now, and afterwards. None where the thing does not exist.
pub(crate) type Sides<T> = [Option<Arc<T>>; 2];

pub(crate) struct RuleStep {
    pub id: String,
    /// As it is now or, if it is deleted, as it returns.
    pub name: String,
    pub sides: Sides<StoredRule>,
    pub canary_ended_on: BTreeSet<String>,
    /// If it is removed: the rules that stay, and depend on it.
    pub dependents: Vec<String>,
}

/// A later change that stands in the way.
#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct Obstacle {
    /// Of the rule, behaviour or app.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_id: Option<String>,
    /// Worded to follow the name.
    pub why: String,
}

pub(crate) fn verb_of<T>(sides: &Sides<T>) -> Verb {
    match sides {
        [None, _] => Verb::Add,
        [_, None] => Verb::Remove,
        _ => Verb::Change,
    }
}

impl Obstacle {
    pub(super) fn new(name: &str, why: impl Into<String>) -> Self {
        Self { name: name.to_owned(), rule_id: None, why: why.into() }
    }
}

impl Undoing {
    pub(super) fn of(edit: &Edit, event: Event, obstacles: Vec<Obstacle>) -> Self {
        let (before, after) = (edit.before(), &edit.app);
        let dependents = after.dependents();
        let rules = differences(&before.rules, &after.rules, Arc::ptr_eq).into_iter();
        let rules = Vec::from_iter(rules.filter_map(|(id, old, new)| {
            let name = old.or(new)?.name.clone();
            let tried = old.filter(|old| !old.canaries.is_empty());
            let ended = tried.map(|old| edit.read(|live| canary_ended_on(live, old, new)));
            let left = dependents.get(&*name).filter(|_| new.is_none()).into_iter().flatten();
            Some(RuleStep {
                id: id.clone(),
                sides: [old.cloned(), new.cloned()],
                canary_ended_on: ended.unwrap_or_default(),
                dependents: left.map(|stored| stored.name.clone()).collect(),
                name,
            })
        }));
        let behaviors = differences(&before.behaviors, &after.behaviors, PartialEq::eq);
        let behaviors = behaviors
            .into_iter()
            .map(|(name, old, new)| (name.clone(), [old, new].map(Option::<&_>::cloned)));
        let behaviors = Vec::from_iter(behaviors);
        let switch = Some([before.switch, after.switch]).filter(|[old, new]| old != new);
        let seen = rules.iter().map(|step| {
            let [old, new] = &step.sides;
            (&step.id, old.as_ref().map(|it| it.version()), new.is_some(), &step.dependents)
        });
        let version = version_of(&(Vec::from_iter(seen), &behaviors, switch, &obstacles));
        let delivery = Deliveries::new();
        Self { event, rules, behaviors, switch, obstacles, version, delivery }
    }

    /// Why nothing can be undone, if that is so.
    pub fn refusal(&self) -> Option<String> {
        let named =
            self.obstacles.iter().take(MAX_NAMED).map(|it| format!("“{}” {}", it.name, it.why));
        let mut named = Vec::from_iter(named);
        named.extend(
            self.obstacles
                .len()
                .checked_sub(MAX_NAMED + 1)
                .map(|it| format!("and {} more", it + 1)),
        );
        if !named.is_empty() {
            return Some(format!("This cannot be undone: {}.", named.join("; ")));
        }
        let why = "There is nothing left to undo: this change no longer has any effect.";
        (self.counts() == [0; 3] && self.switch.is_none()).then(|| why.to_owned())
    }

    /// How many rules and behaviours are added, changed and removed.
    pub fn counts(&self) -> [usize; 3] {
        let rules = self.rules.iter().map(|step| verb_of(&step.sides));
        let verbs = rules.chain(self.behaviors.iter().map(|(_, sides)| verb_of(sides)));
        [Verb::Add, Verb::Change, Verb::Remove]
            .map(|verb| verbs.clone().filter(|it| *it == verb).count())
    }
}
