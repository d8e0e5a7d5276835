//! Enabling and disabling a rule: for all machines, by name or by label.

use std::collections::BTreeSet;

use tidegate_shared::file::{LabelSetting, Labels, has_labels, spell_labels};

use super::{Choice, WrittenRule, size};
use crate::fleet::{Hub, Live};
use crate::model::error::{Error, Result};
use crate::model::{Actor, AuditAction, Ending, Settings, StoredRule};

/// Labels alone are stored as a label setting, and any other choice as its machines' own settings.
/// No choice is for all machines, and clears both. Disabling ends the rule's canaries there.
pub(crate) async fn set_enabled(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    id: &str,
    enabled: bool,
    choice: Option<&Choice>,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    edit.check_rule_version(id)?;
    let stored = edit.app.rule_mut(id)?;
    if enabled && stored.rule.is_none() {
        let why = "This rule is only a canary, so nothing is stored to enable. \
                   Promote or submit it first.";
        return Err(Error::Conflict(why.to_owned()));
    }
    let (labels, mut overruled) = (choice.and_then(Choice::labels_alone), Vec::new());
    let settings = &mut stored.settings;
    let machines = match (choice, labels) {
        (None, _) => {
            *settings = Settings::all(enabled);
            None
        }
        (_, Some(labels)) => {
            let by_label = settings.by_label.with(LabelSetting { labels: labels.clone(), enabled });
            settings.by_label = by_label.map_err(|why| Error::invalid("machines.labels", why))?;
            let mut machines = hub.read(|live| with_labels(live, labels));
            let resists = |name: &String| settings.machines.get(name) == Some(&!enabled);
            overruled.extend(machines.extract_if(.., resists));
            Some(machines)
        }
        (Some(choice), None) => {
            let machines = choice.resolve(hub)?;
            settings.machines.extend(machines.iter().map(|name| (name.clone(), enabled)));
            Some(machines)
        }
    };
    if !enabled {
        stored.end_canaries_on(machines.as_ref(), edit.now, Ending::Disabled);
    }
    if labels.is_some() {
        size::check(&edit.app, "machines.labels")?;
    }
    Ok(WrittenRule { overruled, ..edit.commit_rule(id, machines, enabled).await? })
}

/// Drops the named machines' own settings, or the setting for exactly these labels. With no choice
/// it drops them all. The rule's canaries end where that switches it off.
pub(crate) async fn clear_settings(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    id: &str,
    choice: Option<&Choice>,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    edit.check_rule_version(id)?;
    let stored = edit.app.rule_mut(id)?;
    let (old, settings) = (stored.settings.clone(), &mut stored.settings);
    let machines = match (choice, choice.and_then(Choice::labels_alone)) {
        (None, _) => {
            *settings = Settings::all(old.enabled);
            None
        }
        (_, Some(labels)) if old.by_label.of_labels(labels).is_none() => {
            let why = format!(
                "must be those of a label setting, and the rule has none for {}",
                spell_labels(labels)
            );
            return Err(Error::invalid("machines.labels", why));
        }
        (_, Some(labels)) => {
            settings.by_label = old.by_label.without(labels);
            Some(hub.read(|live| with_labels(live, labels)))
        }
        (Some(choice @ Choice::Names(_)), _) => {
            let machines = choice.resolve(hub)?;
            settings.machines.retain(|name, _| !machines.contains(name));
            Some(machines)
        }
        (Some(Choice::Selector { .. }), None) => {
            return Err(Error::invalid("machines", "must be names, or labels with no percent"));
        }
    };
    let off = hub.read(|live| canaries_switched_off(live, stored, [&old, &stored.settings]));
    stored.end_canaries_on(Some(&off), edit.now, Ending::Disabled);
    let to_run = stored.enabled_anywhere();
    edit.action = Some(AuditAction::RuleClear);
    edit.commit_rule(id, machines, to_run).await
}

/// The machines that may run a canary of the rule, and that a change of settings takes it off.
pub(super) fn canaries_switched_off(
    live: &Live,
    stored: &StoredRule,
    [old, new]: [&Settings; 2],
) -> BTreeSet<String> {
    let tried = stored.canaries.keys().filter_map(|key| live.machines.get(&key.machine));
    (tried.map(|machine| &machine.record))
        .filter(|it| old.enabled_on(&it.name, &it.labels) && !new.enabled_on(&it.name, &it.labels))
        .map(|record| record.name.clone())
        .collect()
}

/// The known machines that have these labels, online or not.
fn with_labels(live: &Live, labels: &Labels) -> BTreeSet<String> {
    let matching = live.machines.iter().filter(|(_, machine)| {
        let records = machine.processes.iter().map(|process| &*process.record);
        records.chain([&machine.record]).any(|record| has_labels(&record.labels, labels))
    });
    matching.map(|(name, _)| name.clone()).collect()
}
