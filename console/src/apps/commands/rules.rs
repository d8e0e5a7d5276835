//! Submitting, switching and deleting rules.

use tidegate_shared::rule::Rule;

use super::draft::Draft;
use super::{Choice, Outcome, Subject, size};
use crate::Console;
use crate::fleet::Expected;
use crate::model::error::{Error, Result};
use crate::model::{CanaryKey, Ending};

impl Console {
    /// Stores a rule and pushes it to every machine, which ends its canaries. With `enable`, the
    /// same transaction enables it for all machines; without, its switches stay as they are.
    pub(crate) async fn submit(
        &self,
        actor: &str,
        app: &str,
        subject: Subject<'_>,
        rule: Rule,
        enable: bool,
    ) -> Result<Outcome> {
        let mut draft = self.draft(actor, app).await?;
        let id = draft.submit(subject, rule, |_| Ending::Submitted)?;
        if enable {
            draft.app.rule_mut(&id)?.switch_all(true);
        }
        draft.commit().await?.outcome(&id, None, true).await
    }

    /// Enables or disables a rule for the chosen machines or, with no choice, for all.
    /// Disabling ends the rule's canaries there; enabling leaves them be.
    pub(crate) async fn set_enabled(
        &self,
        actor: &str,
        app: &str,
        id: &str,
        enabled: bool,
        choice: Option<&Choice>,
    ) -> Result<Outcome> {
        let mut draft = self.draft(actor, app).await?;
        let stored = draft.app.rule_mut(id)?;
        if enabled && stored.rule.is_none() {
            let why = "This rule is only a canary, so nothing is stored to enable. \
                       Promote or submit it first.";
            return Err(Error::Conflict(why.to_owned()));
        }
        let machines = choice.map(|choice| choice.resolve(&draft.hub)).transpose()?;
        match &machines {
            None => stored.switch_all(enabled),
            Some(machines) => {
                stored.machines.extend(machines.iter().map(|name| (name.clone(), enabled)));
            }
        }
        match &machines {
            _ if enabled => {}
            None => stored.end_canaries(draft.now, |_| Ending::Disabled),
            Some(machines) => stored.end_canaries_on(machines, draft.now, Ending::Disabled),
        }
        draft.commit().await?.outcome(id, machines, enabled).await
    }

    /// Deletes a rule that is enabled nowhere, which ends its canaries. Its revisions stay.
    pub(crate) async fn delete_rule(&self, actor: &str, app: &str, id: &str) -> Result<Outcome> {
        let mut draft = self.draft(actor, app).await?;
        let stored = draft.app.rule(id)?.clone();
        if stored.enabled_anywhere() {
            let why = "This rule is still enabled. Disable it on all machines, then delete it.";
            return Err(Error::InUse(why.to_owned()));
        }
        draft.app.rules.remove(id);
        let committed = draft.commit().await?;
        let expected = Expected::Snapshot { sequence: committed.sequence, rules: Vec::new() };
        let delivery = committed.hub.deliveries(None, &expected).await;
        Ok(Outcome { stored, delivery, canary: None })
    }
}

impl Draft {
    /// Makes `rule` the subject's new revision, and returns the subject's id.
    pub fn submit(
        &mut self,
        subject: Subject,
        rule: Rule,
        why: impl Fn(&CanaryKey) -> Ending,
    ) -> Result<String> {
        let id = self.admit(subject, &rule)?;
        self.app.rule_mut(&id)?.revise(rule, self.now, why);
        size::check(&self.app, "rule")?;
        Ok(id)
    }
}
