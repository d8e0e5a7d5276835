//! Behaviours: actions saved under a name, for rules to share.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidegate_shared::rule::{Action, MAX_BEHAVIORS, Rule, check_behavior_name};

use super::{Deliveries, size};
use crate::fleet::{Edit, Hub, Live};
use crate::model::error::{Error, Result, quoted};
use crate::model::{Actor, behavior_version};

/// Saves an action, from `Action::from_json`, if every rule that uses the name accepts it.
pub(crate) async fn put_behavior(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    name: &str,
    action: Action,
) -> Result<Deliveries> {
    let mut edit = edit_behavior(hub, actor.into(), name).await?;
    check_behavior_name(name).map_err(|why| Error::invalid("name", why))?;
    for rule in users(hub, &edit, name) {
        if let Err(problems) = rule.accepts(&action) {
            let why = format!("does not suit the rule {:?}, whose {problems}", rule.name);
            return Err(Error::invalid("action", why));
        }
    }
    edit.app.behaviors.insert(name.to_owned(), Arc::new(action));
    if edit.app.behaviors.len() > MAX_BEHAVIORS {
        let why = "would be one too many: an app holds at most 1,000 behaviours";
        return Err(Error::invalid("name", why));
    }
    size::check(&edit.app, "action")?;
    deliver(edit, name).await
}

/// Deletes a behaviour that no stored rule or canary uses.
pub(crate) async fn delete_behavior(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    name: &str,
) -> Result<Deliveries> {
    let mut edit = edit_behavior(hub, actor.into(), name).await?;
    edit.app.behaviors.remove(name).ok_or_else(|| Error::not_found("behaviour", name))?;
    let users = BTreeSet::from_iter(users(hub, &edit, name).iter().map(|rule| rule.name.clone()));
    if !users.is_empty() {
        let why = format!("A rule or its canary still uses this behaviour: {}.", quoted(users));
        return Err(Error::InUse(why));
    }
    deliver(edit, name).await
}

async fn edit_behavior(hub: &Hub, actor: Actor<'_>, name: &str) -> Result<Edit> {
    let edit = hub.edit(actor).await?;
    edit.check_version("behaviour", |app| Some(behavior_version(app.behaviors.get(name)?)))?;
    Ok(edit)
}

/// The stored rules and canaries that answer with a behaviour.
fn users(hub: &Hub, edit: &Edit, name: &str) -> Vec<Rule> {
    let mut rules = hub.read(Live::canary_contents);
    rules.retain(|rule| rule.behavior() == Some(name));
    rules.extend(edit.app.users_of(name).map(|(_, rule)| rule.clone()));
    rules
}

async fn deliver(edit: Edit, name: &str) -> Result<Deliveries> {
    let committed = edit.commit().await?;
    let rules = Vec::from_iter(committed.app.users_of(name).map(|(id, _)| id.as_str()));
    Ok(committed.deliveries(None, &rules).await)
}
