//! Remembering what files wrote, so that an edit by hand can be told from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tidegate_shared::file::FileRule;

use super::{ApplyOptions, Plan, PlanItem, Verb, fingerprint};
use crate::model::{App, Marks};

impl Plan {
    /// The marks of `app`, on which this plan has just been carried out.
    pub(in crate::apps::commands) fn marks(&self, app: &App, options: &ApplyOptions) -> Marks {
        let old = &*app.applied;
        let after = |old: &Marks| {
            // Of what the app holds, since equal content may differ in the order of its fields.
            let entries = app.rules.values().filter_map(|it| Some((&it.name, it.entry()?)));
            let entries = entries.map(|(name, it)| (name, FileRule { label_settings: None, ..it }));
            let behaviors = app.behaviors.iter().collect();
            Marks {
                rules: marks(&old.rules, &self.rules, options.prune, entries.collect()),
                behaviors: marks(&old.behaviors, &self.behaviors, options.prune, behaviors),
                label_settings: label_marks(&old.label_settings, &self.rules),
                with_imports: None,
            }
        };
        let has_imports = options.by_hand || old.with_imports.is_some();
        let with_imports = has_imports.then(|| Box::new(after(old.of_any_file())));
        Marks { with_imports, ..if options.by_hand { old.clone() } else { after(old) } }
    }
}

/// Lets the next import replace what these names hold now, or lack. A pipeline still needs force.
pub(in crate::apps::commands) fn count_as_imported<'a>(
    app: &mut App,
    rules: impl Iterator<Item = &'a String>,
    behaviors: impl Iterator<Item = &'a String>,
) {
    let set = |marks: &mut BTreeMap<String, String>, name: &String, mark: Option<String>| match mark
    {
        Some(mark) => marks.insert(name.clone(), mark),
        None => marks.remove(name),
    };
    let mut marks = app.applied.of_any_file().clone();
    let held = BTreeMap::from_iter(app.rules.values().map(|stored| (&stored.name, stored)));
    for name in rules {
        let mut entry = held.get(name).and_then(|stored| stored.entry());
        let by_label = entry.as_mut().and_then(|entry| entry.label_settings.take());
        set(&mut marks.rules, name, entry.as_ref().map(fingerprint));
        set(&mut marks.label_settings, name, by_label.as_ref().map(fingerprint));
    }
    for name in behaviors {
        set(&mut marks.behaviors, name, app.behaviors.get(name).map(fingerprint));
    }
    Arc::make_mut(&mut app.applied).with_imports = Some(Box::new(marks));
}

/// The marks after an apply. A file that agrees with an edit by hand takes that edit over. The
/// mark of something deleted by hand lasts until a file that prunes lacks it too.
fn marks<T>(
    old: &BTreeMap<String, String>,
    steps: &[PlanItem<T>],
    prune: bool,
    held: BTreeMap<&String, impl Serialize>,
) -> BTreeMap<String, String> {
    let mut marks = if prune { BTreeMap::new() } else { old.clone() };
    for step in steps {
        let mark = match step.verb {
            Verb::Keep => old.get(&step.name).cloned(),
            _ => held.get(&step.name).map(fingerprint),
        };
        marks.extend(mark.map(|mark| (step.name.clone(), mark)));
    }
    marks
}

/// A file that leaves a rule's label settings out leaves their mark as it was.
fn label_marks(
    old: &BTreeMap<String, String>,
    steps: &[PlanItem<FileRule>],
) -> BTreeMap<String, String> {
    let marks = steps.iter().filter(|step| step.verb != Verb::Remove).filter_map(|step| {
        let given = step.after.as_ref().and_then(|entry| entry.label_settings.as_ref());
        let kept = || old.get(&step.name).filter(|_| step.verb != Verb::Add).cloned();
        Some((step.name.clone(), given.map(fingerprint).or_else(kept)?))
    });
    marks.collect()
}
