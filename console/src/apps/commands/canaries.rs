//! Pushing, withdrawing and promoting canaries.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_shared::rule::Rule;

use super::{Choice, RuleRef, WrittenRule};
use crate::fleet::{CanaryPush, Hub, Live};
use crate::model::error::{Error, Result};
use crate::model::secret::random_id;
use crate::model::{
    Actor, AuditAction, CanaryKey, CanaryLimits, CanaryRecord, Ending, MachineRecord, StoredRule,
    Weight,
};

/// Has the chosen machines run `rule` in place of the stored one. Nothing is queued for one
/// that is offline. Of a new rule, only an id and the name are stored.
pub(crate) async fn push_canary(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    rule_ref: RuleRef<'_>,
    rule: Rule,
    choice: &Choice,
    limits: CanaryLimits,
) -> Result<WrittenRule> {
    limits.check()?;
    let mut edit = hub.edit(actor).await?;
    let id = edit.admit(rule_ref, &rule)?;
    let machines = choice.resolve(hub)?;

    let token = random_id();
    let recipients = hub.read(|live| live.processes_of(&machines));
    if edit.app.rule(&id)?.rule.is_none() {
        let old_name = std::mem::replace(&mut edit.app.rule_mut(&id)?.name, rule.name.clone());
        edit.follow_rename(&id, &old_name, &rule.name)?;
    }
    let stored = edit.app.rule_mut(&id)?;
    let weight = Weight { json: rule.to_json().to_string().len(), regexes: rule.regex_bytes() };
    let (author, started_at) = (edit.actor.clone(), edit.now);
    let record = CanaryRecord { author, started_at, ended: None, limits, weight, judged: None };
    for (machine, process) in recipients.iter().cloned() {
        let key = CanaryKey { token: token.clone(), machine, process };
        stored.canaries.insert(key, record.clone());
    }
    stored.prune_canaries();
    super::size::check(&edit.app, "rule")?;

    let changed = !recipients.is_empty();
    edit.canary =
        Some(CanaryPush { id: id.clone(), token: token.clone(), rule, limits, recipients });
    let written = edit.commit_rule(&id, Some(machines), true).await?;
    Ok(WrittenRule { canary: Some(token), changed: changed || written.changed, ..written })
}

/// Ends a rule's canaries on the chosen machines or, with no choice, on all.
pub(crate) async fn withdraw(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    id: &str,
    choice: Option<&Choice>,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    edit.check_rule_version(id)?;
    let stored = edit.app.rule_mut(id)?;
    let machines = choice.map(|choice| choice.resolve(hub)).transpose()?;
    stored.end_canaries_on(machines.as_ref(), edit.now, Ending::Withdrawn);
    edit.commit_rule(id, machines, false).await
}

/// Submits a canary's content as agents report it, and enables the rule if it was disabled,
/// unless a label setting says where it runs.
/// The canary's machines go on running it, whatever their own setting or a label's was.
/// `token` is needed only when the rule's canaries differ.
pub(crate) async fn promote(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    id: &str,
    revision: &str,
    token: Option<&str>,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    edit.check_rule_version(id)?;
    let stored = edit.at_revision(id, revision)?;
    let mut reported = hub.read(|live| reported_canaries(live, stored));
    reported.retain(|reported, _| token.is_none_or(|token| token == reported));
    let Some(rule) = reported.values().next().cloned() else {
        let why = "There is nothing to promote: the canary has ended, as by its guard or time \
                   limit, or its machines are offline.";
        return Err(Error::Conflict(why.to_owned()));
    };
    if reported.values().any(|other| *other != rule) {
        let tokens = Vec::from_iter(reported.into_keys()).join(", ");
        let why = format!("The canaries differ. Say which one to promote: {tokens}.");
        return Err(Error::Conflict(why));
    }
    let why = |key: &CanaryKey| {
        if reported.contains_key(&key.token) { Ending::Promoted } else { Ending::Submitted }
    };
    let trying = hub.read(|live| machines_trying(live, stored, &reported));
    edit.submit(RuleRef::Existing { id, revision }, rule, why)?;
    edit.action = Some(AuditAction::RulePromote);
    let stored = edit.app.rule_mut(id)?;
    let settings = &mut stored.settings;
    // Label settings stay, and a rule that they enable keeps to their machines.
    if !settings.enabled && !settings.by_label.any_says(true) {
        settings.enabled = true;
        settings.machines.clear();
    }
    for MachineRecord { name, labels, .. } in trying {
        if !settings.enabled_for(&labels) {
            settings.machines.insert(name, true);
        } else if !settings.enabled_on(&name, &labels) {
            settings.machines.remove(&name);
        }
    }
    edit.commit_rule(id, None, true).await
}

/// The content of a rule's canaries by token, without any that a slow agent has yet to drop.
fn reported_canaries(live: &Live, stored: &StoredRule) -> BTreeMap<String, Rule> {
    let mut canaries = BTreeMap::new();
    for (name, machine) in &live.machines {
        for canary in
            machine.canaries(&stored.id).filter(|canary| canary.base == stored.base_on(name))
        {
            canaries.extend(canary.rule.clone().map(|rule| (canary.token.clone(), rule)));
        }
    }
    canaries
}

/// The machines that run one of these canaries, or did when they went offline.
fn machines_trying(
    live: &Live,
    stored: &StoredRule,
    by_token: &BTreeMap<String, Rule>,
) -> Vec<MachineRecord> {
    let away = stored.open_canaries().filter(|(key, _)| by_token.contains_key(&key.token));
    let away = BTreeSet::from_iter(away.map(|(key, _)| &key.machine));
    let trying = live.machines.iter().filter(|(name, machine)| {
        let mut current = machine.canaries(&stored.id).filter(|it| it.base == stored.base_on(name));
        current.any(|it| by_token.contains_key(&it.token))
            || (!machine.is_online() && away.contains(name))
    });
    trying.map(|(_, machine)| machine.record.clone()).collect()
}
