//! Undoing a change to where a rule is enabled.

use std::collections::BTreeSet;

use tidegate_shared::file::LabelSetting;

use super::sides::must_go_back;
use crate::model::Settings;

/// `now`, with the settings that differ between the two sides put back, and the others left alone.
/// None if a later change has set some of them.
pub(super) fn reverted(now: &Settings, [before, after]: [&Settings; 2]) -> Option<Settings> {
    if now == after {
        return Some(before.clone());
    }
    let mut machines = BTreeSet::from_iter(before.machines.keys().chain(after.machines.keys()));
    machines.retain(|name| before.machines.get(*name) != after.machines.get(*name));
    let labels = before.by_label.iter().chain(after.by_label.iter()).map(|it| &it.labels);
    let mut labels = BTreeSet::from_iter(labels);
    labels.retain(|it| before.by_label.of_labels(it) != after.by_label.of_labels(it));
    let is_for_all = before.enabled != after.enabled;
    let touched = |settings: &Settings| {
        let own = machines.iter().map(|name| settings.machines.get(*name).copied());
        let by_label = labels.iter().map(|it| settings.by_label.of_labels(it));
        Vec::from_iter(own.chain(by_label).chain([is_for_all.then_some(settings.enabled)]))
    };
    let mut reverted = now.clone();
    if !must_go_back(&touched(now), [&touched(before), &touched(after)])? {
        return Some(reverted);
    }
    reverted.enabled = if is_for_all { before.enabled } else { now.enabled };
    for name in machines {
        match before.machines.get(name) {
            Some(enabled) => reverted.machines.insert(name.clone(), *enabled),
            None => reverted.machines.remove(name),
        };
    }
    if now.by_label == after.by_label {
        return Some(Settings { by_label: before.by_label.clone(), ..reverted });
    }
    // Their order says which one wins, and those that were made since stay the latest.
    let is_touched = |it: &&LabelSetting| labels.contains(&it.labels);
    let is_old = |it: &&LabelSetting| before.by_label.contains(it);
    let old = before.by_label.iter().filter(|it| is_touched(it) || now.by_label.contains(it));
    let later = now.by_label.iter().filter(|it| !is_touched(it) && !is_old(it));
    reverted.by_label = Default::default();
    for setting in old.chain(later) {
        reverted.by_label = reverted.by_label.with(setting.clone()).ok()?;
    }
    Some(reverted)
}
