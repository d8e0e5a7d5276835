//! Submitting, switching and deleting rules.

use tidegate_shared::rule::Rule;

use super::{Choice, RuleRef, WrittenRule};
use crate::fleet::Hub;
use crate::model::Ending;
use crate::model::error::{Error, Result};

/// Stores a rule and pushes it to every machine, which ends its canaries. With `enable`, the
/// same transaction enables it for all machines; without, its switches stay as they are.
pub(crate) async fn submit(
    hub: &Hub,
    actor: &str,
    rule_ref: RuleRef<'_>,
    rule: Rule,
    enable: bool,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    let id = edit.submit(rule_ref, rule, |_| Ending::Submitted)?;
    if enable {
        edit.app.rule_mut(&id)?.switch_all(true);
    }
    edit.commit_rule(&id, None, true).await
}

/// Enables or disables a rule for the chosen machines or, with no choice, for all.
/// Disabling ends the rule's canaries there; enabling leaves them be.
pub(crate) async fn set_enabled(
    hub: &Hub,
    actor: &str,
    id: &str,
    enabled: bool,
    choice: Option<&Choice>,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    let stored = edit.app.rule_mut(id)?;
    if enabled && stored.rule.is_none() {
        let why = "This rule is only a canary, so nothing is stored to enable. \
                   Promote or submit it first.";
        return Err(Error::Conflict(why.to_owned()));
    }
    let machines = choice.map(|choice| choice.resolve(hub)).transpose()?;
    match &machines {
        None => stored.switch_all(enabled),
        Some(machines) => {
            stored.machines.extend(machines.iter().map(|name| (name.clone(), enabled)));
        }
    }
    if !enabled {
        stored.end_canaries_on(machines.as_ref(), edit.now, Ending::Disabled);
    }
    edit.commit_rule(id, machines, enabled).await
}

/// Deletes a rule that is enabled nowhere, which ends its canaries. Its revisions stay.
pub(crate) async fn delete_rule(hub: &Hub, actor: &str, id: &str) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    let stored = edit.app.rule(id)?.clone();
    if stored.enabled_anywhere() {
        let why = "This rule is still enabled. Disable it on all machines, then delete it.";
        return Err(Error::InUse(why.to_owned()));
    }
    edit.app.rules.remove(id);
    let delivery = edit.commit().await?.deliveries(None, &[]).await;
    Ok(WrittenRule { stored, delivery, canary: None })
}
