//! One line in the log for each change to a stored rule. A rule's content may hold a secret, so the
//! line has only its name and revision.

use super::canary::RuleVersion;
use crate::logging::log;

/// A stored rule, as this machine has it.
pub(super) struct Summary {
    pub revision: String,
    pub version: RuleVersion,
    pub enabled: bool,
}

pub(super) fn log_change(id: &str, before: Option<Summary>, after: Option<Summary>) {
    let what = match (&before, &after) {
        (None, None) => return,
        (None, Some(_)) => "rule added",
        (Some(_), None) => "rule removed",
        (Some(old), Some(new)) if old.revision != new.revision => "rule changed",
        (Some(old), Some(new)) if old.enabled != new.enabled && new.enabled => "rule enabled",
        (Some(old), Some(new)) if old.enabled != new.enabled => "rule disabled",
        (Some(old), Some(new)) if old.version.action != new.version.action => {
            "rule's behaviour changed"
        }
        _ => return,
    };
    let enabled = after.as_ref().is_some_and(|it| it.enabled);
    let Some(Summary { revision, version, .. }) = after.or(before) else { return };
    let (rule_id, rule) = (id.to_owned(), version.rule.name.clone());
    log!(info, ?rule_id, rule, revision, enabled, "{what}");
}
