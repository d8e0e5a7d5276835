//! The rule that a command is about, and how the command went.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidegate_shared::rule::{MAX_RULES, Rule};

use super::size;
use crate::fleet::{Deliveries, Edit, Live};
use crate::model::error::{Error, Result};
use crate::model::{CanaryKey, Ending, StoredRule};

/// The result of a change to a rule.
pub(crate) struct WrittenRule {
    /// The rule after the change or, if it was deleted, before.
    pub stored: Arc<StoredRule>,
    /// False if the rule, its settings and its canaries were as asked already.
    pub changed: bool,
    /// The machines on which the change ends a canary of the rule.
    pub canary_ended_on: BTreeSet<String>,
    /// The answer of each machine that the change was for.
    pub delivery: Deliveries,
    /// The token of the canary, if one was pushed.
    pub canary: Option<String>,
    /// Of a label setting: the machines with its labels whose own setting says the opposite.
    pub overruled: Vec<String>,
}

/// Which rule a submit or a canary push is about.
#[derive(Clone, Copy)]
pub(crate) enum RuleRef<'a> {
    New,
    /// `revision` is the one that the user started from.
    Existing {
        id: &'a str,
        revision: &'a str,
    },
}

impl Edit {
    /// Checks that `rule` may become the content of `rule_ref`, and returns its id. A new
    /// one is added, with a name and no content.
    pub(super) fn admit(&mut self, rule_ref: RuleRef, rule: &Rule) -> Result<String> {
        let id = match rule_ref {
            RuleRef::Existing { id, revision } => {
                self.check_rule_version(id)?;
                self.at_revision(id, revision)?.id.clone()
            }
            RuleRef::New => self.add(StoredRule::named(&rule.name))?,
        };
        if self.app.rules.values().any(|other| other.id != id && other.name == rule.name) {
            return Err(Error::NameTaken { kind: "rule", name: rule.name.clone() });
        }
        if let Some(name) = rule.behavior() {
            let missing = || Error::invalid("action.name", "is not a behaviour of this app");
            rule.accepts(self.app.behaviors.get(name).ok_or_else(missing)?)?;
        }
        Ok(id)
    }

    /// Adds a rule if there is room, and returns its id.
    pub(super) fn add(&mut self, stored: StoredRule) -> Result<String> {
        if self.app.rules.len() >= MAX_RULES {
            let why = "would be one too many: an app holds at most 10,000; delete some";
            return Err(Error::invalid("rule", why));
        }
        let id = stored.id.clone();
        self.app.rules.insert(id.clone(), Arc::new(stored));
        Ok(id)
    }

    pub(super) fn at_revision(&self, id: &str, revision: &str) -> Result<&Arc<StoredRule>> {
        let stored = self.app.rule(id)?;
        if stored.revision == revision { Ok(stored) } else { Err(Error::Stale(stored.clone())) }
    }

    /// Makes `rule` the new revision of `rule_ref`, and returns its id.
    pub(super) fn submit(
        &mut self,
        rule_ref: RuleRef,
        rule: Rule,
        why: impl Fn(&CanaryKey) -> Ending,
    ) -> Result<String> {
        let id = self.admit(rule_ref, &rule)?;
        let old_name = self.app.rule(&id)?.name.clone();
        self.follow_rename(&id, &old_name, &rule.name)?;
        self.app.rule_mut(&id)?.revise(rule, self.now, why);
        size::check(&self.app, "rule")?;
        Ok(id)
    }

    /// Commits, and waits for the answers of `machines`, or of all. An agent that cannot run the
    /// rule has rejected the change only if it was `to_run` it.
    pub(super) async fn commit_rule(
        self,
        id: &str,
        machines: Option<BTreeSet<String>>,
        to_run: bool,
    ) -> Result<WrittenRule> {
        let (old, new) = (self.before().rules.get(id).cloned(), self.app.rules.get(id));
        let ended = old.as_ref().map(|old| self.read(|live| canary_ended_on(live, old, new)));
        let canary_ended_on = ended.unwrap_or_default();
        let is_same = old.as_ref().zip(new).is_some_and(|(old, new)| {
            (&old.revision, &old.settings) == (&new.revision, &new.settings)
        });
        let changed = !is_same || !canary_ended_on.is_empty();
        let committed = self.commit().await?;
        let delivery = committed.deliveries(machines, to_run.then_some(id).as_slice()).await;
        let stored = committed.app.rule(id).cloned().or_else(|gone| old.ok_or(gone))?;
        let (canary, overruled) = Default::default();
        Ok(WrittenRule { stored, changed, canary_ended_on, delivery, canary, overruled })
    }
}

/// Of the machines that have a canary, by their reports or by the records: those whose base goes.
pub(super) fn canary_ended_on(
    live: &Live,
    old: &StoredRule,
    new: Option<&Arc<StoredRule>>,
) -> BTreeSet<String> {
    let reporting = (live.machines.iter())
        .filter(|(name, it)| it.canaries(&old.id).any(|canary| canary.base == old.base_on(name)));
    let recorded = old.open_canaries().map(|(key, _)| &key.machine);
    (reporting.map(|(name, _)| name).chain(recorded))
        .filter(|name| new.is_none_or(|new| new.base_on(name) != old.base_on(name)))
        .cloned()
        .collect()
}
