//! Pushing, withdrawing and promoting canaries.

use std::collections::{BTreeMap, BTreeSet};

use tidegate_shared::rule::Rule;

use super::{Choice, Outcome, Subject};
use crate::Console;
use crate::fleet::{CanaryPush, Expected, Hub, Machine};
use crate::model::error::{Error, Result};
use crate::model::secret::random_id;
use crate::model::{CanaryKey, CanaryRecord, Deed, Ending, StoredRule, Terms, Weight};

impl Console {
    /// Has the chosen machines run `rule` in place of the stored one. Nothing is queued for one
    /// that is offline. Of a new rule, only an id and the name are stored.
    pub(crate) async fn push_canary(
        &self,
        actor: &str,
        app: &str,
        subject: Subject<'_>,
        rule: Rule,
        choice: &Choice,
        terms: Terms,
    ) -> Result<Outcome> {
        terms.check()?;
        let mut draft = self.draft(actor, app).await?;
        let id = draft.admit(subject, &rule)?;
        let machines = choice.resolve(&draft.hub)?;

        let token = random_id();
        let recipients = draft.hub.lock().processes_of(&machines);
        let stored = draft.app.rule_mut(&id)?;
        if stored.rule.is_none() {
            stored.name = rule.name.clone();
        }
        let (author, started_at, weight) = (draft.actor.clone(), draft.now, Weight::of(&rule));
        let record = CanaryRecord { author, started_at, ended: None, terms, weight, judged: None };
        for (machine, process) in recipients.iter().cloned() {
            let key = CanaryKey { token: token.clone(), machine, process };
            stored.canaries.insert(key, record.clone());
        }
        stored.prune_canaries();
        super::size::check(&draft.app, "rule")?;

        let push = CanaryPush { id: id.clone(), token: token.clone(), rule, terms, recipients };
        draft.canary = Some(push.clone());
        let committed = draft.commit().await?;
        let delivery = committed.hub.deliveries(Some(machines), &Expected::Canary(push)).await;
        Ok(Outcome { stored: committed.app.rule(&id)?.clone(), delivery, canary: Some(token) })
    }

    /// Ends a rule's canaries on the chosen machines or, with no choice, on all.
    pub(crate) async fn withdraw(
        &self,
        actor: &str,
        app: &str,
        id: &str,
        choice: Option<&Choice>,
    ) -> Result<Outcome> {
        let mut draft = self.draft(actor, app).await?;
        let stored = draft.app.rule_mut(id)?;
        let machines = choice.map(|choice| choice.resolve(&draft.hub)).transpose()?;
        match &machines {
            None => stored.end_canaries(draft.now, |_| Ending::Withdrawn),
            Some(machines) => stored.end_canaries_on(machines, draft.now, Ending::Withdrawn),
        }
        draft.commit().await?.outcome(id, machines, false).await
    }

    /// Submits a canary's content as agents report it, and enables the rule if it was disabled.
    /// The canary's machines go on running it, whatever their own setting was.
    /// `token` is needed only when the rule's canaries differ.
    pub(crate) async fn promote(
        &self,
        actor: &str,
        app: &str,
        id: &str,
        revision: &str,
        token: Option<&str>,
    ) -> Result<Outcome> {
        let mut draft = self.draft(actor, app).await?;
        let mut reported = reported_canaries(&draft.hub, draft.at_revision(id, revision)?);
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
        let trying = machines_trying(&draft.hub, draft.app.rule(id)?, &reported);
        draft.submit(Subject::Existing { id, revision }, rule, why)?;
        draft.deed = Some(Deed::RulePromote);
        let stored = draft.app.rule_mut(id)?;
        stored.machines.retain(|name, enabled| *enabled || !trying.contains(name));
        if !stored.enabled {
            stored.switch_all(true);
        }
        draft.commit().await?.outcome(id, None, true).await
    }
}

/// The content of a rule's canaries by token, without any that a slow agent has yet to drop.
fn reported_canaries(hub: &Hub, stored: &StoredRule) -> BTreeMap<String, Rule> {
    let mut canaries = BTreeMap::new();
    for (name, machine) in &hub.lock().machines {
        let reported = machine.processes.iter().filter_map(|process| process.canary(&stored.id));
        for canary in reported.filter(|canary| canary.base == stored.base_on(name)) {
            canaries.extend(canary.rule.clone().map(|rule| (canary.token.clone(), rule)));
        }
    }
    canaries
}

/// The machines that run one of these canaries, or did when they went offline.
fn machines_trying(
    hub: &Hub,
    stored: &StoredRule,
    by_token: &BTreeMap<String, Rule>,
) -> BTreeSet<String> {
    let is_trying = |name: &str, machine: &Machine| {
        let mut reported = machine.processes.iter().filter_map(|it| it.canary(&stored.id));
        reported.any(|it| by_token.contains_key(&it.token) && it.base == stored.base_on(name))
    };
    let live = hub.lock();
    let online = live.machines.iter().filter(|(name, it)| is_trying(name, it)).map(|it| it.0);
    let away = (stored.open_canaries())
        .filter(|(key, _)| by_token.contains_key(&key.token))
        .map(|(key, _)| &key.machine)
        .filter(|name| live.machines.get(*name).is_some_and(|machine| !machine.is_online()));
    online.chain(away).cloned().collect()
}
