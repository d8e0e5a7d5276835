//! Behaviours: actions saved under a name, for rules to share.

use std::sync::Arc;

use tidegate_shared::rule::{Action, MAX_BEHAVIORS, Rule, check_behavior_name};

use super::draft::Draft;
use super::{Deliveries, size};
use crate::Console;
use crate::fleet::Expected;
use crate::model::error::{Error, Result};

impl Console {
    /// Saves an action, from `Action::from_json`, if every rule that uses the name accepts it.
    pub(crate) async fn put_behavior(
        &self,
        actor: &str,
        app: &str,
        name: &str,
        action: Action,
    ) -> Result<Deliveries> {
        let mut draft = self.draft(actor, app).await?;
        check_behavior_name(name).map_err(|why| Error::invalid("name", why))?;
        for rule in users(&draft, name) {
            if let Err(problems) = rule.accepts(&action) {
                let why = format!("does not suit the rule {:?}, whose {problems}", rule.name);
                return Err(Error::invalid("action", why));
            }
        }
        draft.app.behaviors.insert(name.to_owned(), Arc::new(action));
        if draft.app.behaviors.len() > MAX_BEHAVIORS {
            let why = "would be one too many: an app holds at most 1,000 behaviours";
            return Err(Error::invalid("name", why));
        }
        size::check(&draft.app, "action")?;
        deliver(draft, name).await
    }

    /// Deletes a behaviour that no stored rule or canary uses.
    pub(crate) async fn delete_behavior(
        &self,
        actor: &str,
        app: &str,
        name: &str,
    ) -> Result<Deliveries> {
        let mut draft = self.draft(actor, app).await?;
        draft.app.behaviors.remove(name).ok_or_else(|| Error::not_found("behaviour", name))?;
        if let Some(rule) = users(&draft, name).first() {
            let why = format!("The rule {:?}, or its canary, uses this behaviour.", rule.name);
            return Err(Error::InUse(why));
        }
        deliver(draft, name).await
    }
}

/// The stored rules and canaries that answer with a behaviour.
fn users(draft: &Draft, name: &str) -> Vec<Rule> {
    let mut rules = draft.hub.lock().canary_contents();
    rules.retain(|rule| rule.behavior() == Some(name));
    rules.extend(draft.app.users_of(name).map(|(_, rule)| rule.clone()));
    rules
}

async fn deliver(draft: Draft, name: &str) -> Result<Deliveries> {
    let committed = draft.commit().await?;
    let rules = committed.app.users_of(name).map(|(id, _)| id.clone()).collect();
    let expected = Expected::Snapshot { sequence: committed.sequence, rules };
    Ok(committed.hub.deliveries(None, &expected).await)
}
