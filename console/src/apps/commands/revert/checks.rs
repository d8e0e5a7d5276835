//! Whether what an undo puts back still fits the rest of the app.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_shared::rule::{MAX_BEHAVIORS, MAX_RULES};

use super::undoing::Obstacle;
use crate::apps::commands::size;
use crate::fleet::{Edit, Live};
use crate::model::StoredRule;

pub(super) fn of_result(edit: &Edit) -> Vec<Obstacle> {
    let (before, app, mut obstacles) = (edit.before(), &edit.app, Vec::new());
    let mut names = BTreeSet::new();
    for stored in app.rules.values().filter(|stored| !names.insert(&stored.name)) {
        obstacles.push(Obstacle::new(&stored.name, "is the name of another rule now"));
    }
    let goes_on = |old: &&StoredRule| app.rules.get(&old.id).is_some_and(|it| it.base == old.base);
    let ended = before.rules.values().map(|it| &**it).filter(|old| !goes_on(old));
    let ended = BTreeSet::from_iter(ended.map(|old| &old.name));
    let mut canaries = edit.read(Live::canary_contents);
    canaries.retain(|canary| !ended.contains(&canary.name));
    let mut unfit = BTreeMap::new();
    for rule in app.rules.values().filter_map(|it| it.rule.as_ref()).chain(&canaries) {
        let Some(name) = rule.behavior() else { continue };
        let why = match app.behaviors.get(name) {
            Some(action) if rule.accepts(action).is_ok() => continue,
            Some(_) => format!("would answer with the behaviour “{name}”, which would not suit it"),
            None if before.behaviors.contains_key(name) => {
                format!("uses the behaviour “{name}” now, which would be removed")
            }
            None => format!("needs the behaviour “{name}”, which has been deleted since"),
        };
        unfit.insert(&rule.name, why);
    }
    obstacles.extend(unfit.into_iter().map(|(name, why)| Obstacle::new(name, why)));
    let is_too_many = app.rules.len() > MAX_RULES || app.behaviors.len() > MAX_BEHAVIORS;
    if is_too_many || size::check(app, "rules").is_err() {
        obstacles.push(Obstacle::new(&app.name, "has no room for what would return"));
    }
    obstacles
}
