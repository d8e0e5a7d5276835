//! The ways back: an old revision of a rule, and the switch over a whole app.

use tidegate_shared::protocol::Switch;

use super::{Deliveries, RuleRef, WrittenRule};
use crate::apps::queries;
use crate::database::Database;
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::{Actor, AuditAction, Disables, Ending, StoredRule, switch_version};

/// Submits the content of the revision `to` as a new one. `revision` is the current one, as the
/// user saw it. A deleted rule has none, and returns disabled under its old id.
pub(crate) async fn roll_back(
    hub: &Hub,
    database: &Database,
    actor: impl Into<Actor<'_>>,
    id: &str,
    to: &str,
    revision: Option<&str>,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    edit.check_rule_version(id)?;
    // The app is locked, so its switch would wait for as long as these reads do.
    let database = &if edit.is_dry_run() { database.clone() } else { database.for_a_write() };
    let rule = queries::revision(hub, database, id, to).await?.rule;
    let rule = super::rename::with_present_names(&edit.app, database, rule).await?;
    let (action, revision) = match revision {
        _ if !edit.app.rules.contains_key(id) => {
            // Its record of disables went with it, and a stopped agent may still hold its bans.
            let disables = Disables::as_of(edit.now);
            let stored =
                StoredRule { id: id.to_owned(), disables, ..StoredRule::named(&rule.name) };
            let revision = stored.revision.clone();
            edit.add(stored)?;
            (AuditAction::RuleRestore, revision)
        }
        Some(revision) => (AuditAction::RuleRollback, revision.to_owned()),
        None => return Err(Error::invalid("revision", "is required, since the rule exists")),
    };
    edit.submit(RuleRef::Existing { id, revision: &revision }, rule, |_| Ending::Submitted)?;
    edit.action = Some(action);
    edit.commit_rule(id, None, true).await
}

/// Sets the switch over all of an app's rules and canaries. It changes none of them.
pub(crate) async fn set_switch(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    to: Switch,
) -> Result<Deliveries> {
    let mut edit = hub.edit(actor).await?;
    edit.check_version("switch", |app| Some(switch_version(app.switch)))?;
    edit.app.switch = to;
    Ok(edit.commit().await?.deliveries(None, &[]).await)
}
