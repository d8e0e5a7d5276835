//! Submitting and deleting rules.

use tidegate_shared::rule::Rule;

use super::{RuleRef, WrittenRule};
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::{Actor, Ending, Settings};

/// Stores a rule and pushes it to every machine, which ends its canaries. With `enable`, the
/// same transaction enables it for all machines; without, its switches stay as they are.
pub(crate) async fn submit(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    rule_ref: RuleRef<'_>,
    rule: Rule,
    enable: bool,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    let id = edit.submit(rule_ref, rule, |_| Ending::Submitted)?;
    if enable {
        edit.app.rule_mut(&id)?.settings = Settings::all(true);
    }
    edit.commit_rule(&id, None, true).await
}

/// Deletes a rule that is enabled nowhere, which ends its canaries. Its revisions stay.
pub(crate) async fn delete_rule(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    id: &str,
) -> Result<WrittenRule> {
    let mut edit = hub.edit(actor).await?;
    edit.check_rule_version(id)?;
    if edit.app.rule(id)?.enabled_anywhere() {
        let why = "This rule is still enabled. Disable it on all machines, then delete it.";
        return Err(Error::InUse(why.to_owned()));
    }
    edit.app.rules.remove(id);
    edit.commit_rule(id, None, false).await
}
