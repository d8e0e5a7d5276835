//! One change in the making: the only way that an app's state is written.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use tidegate_shared::rule::{MAX_RULES, Rule};

use super::audit::Trail;
use super::{Outcome, Subject};
use crate::Console;
use crate::fleet::{CanaryPush, Expected, Hub};
use crate::model::error::{Error, Result};
use crate::model::{App, Deed, StoredRule};
use crate::store::{Change, Turn};
use crate::webhooks::Webhooks;

/// A copy of an app to edit. No other write starts until it is committed or dropped.
pub(crate) struct Draft {
    pub app: App,
    pub hub: Arc<Hub>,
    pub actor: String,
    pub now: Timestamp,
    /// A canary to send once the change is published.
    pub canary: Option<CanaryPush>,
    /// A machine to forget in the same transaction.
    pub forget: Option<String>,
    /// What the audit trail calls a new revision, if it is more than an edit.
    pub deed: Option<Deed>,
    /// For the audit trail: how much a rules file changes.
    pub summary: Option<Value>,
    before: Arc<App>,
    turn: Turn,
    webhooks: Arc<Webhooks>,
}

/// A change that is stored and on its way to the agents.
pub(crate) struct Committed {
    pub app: Arc<App>,
    pub hub: Arc<Hub>,
    pub sequence: u64,
}

impl Console {
    pub(crate) async fn draft(&self, actor: &str, app: &str) -> Result<Draft> {
        let turn = self.store.turn().await;
        let hub = self.fleet.hub(app)?;
        let before = hub.app();
        let (app, actor, now) = (App::clone(&before), actor.to_owned(), Timestamp::now());
        let webhooks = self.webhooks.clone();
        Ok(Draft {
            app,
            hub,
            actor,
            now,
            canary: None,
            forget: None,
            deed: None,
            summary: None,
            before,
            turn,
            webhooks,
        })
    }
}

impl Draft {
    /// Checks that `rule` may become the subject's content, and returns the subject's id. A new
    /// subject is added, with a name and no content.
    pub fn admit(&mut self, subject: Subject, rule: &Rule) -> Result<String> {
        let id = match subject {
            Subject::Existing { id, revision } => self.at_revision(id, revision)?.id.clone(),
            Subject::New => self.add(StoredRule::named(&rule.name))?,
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
    pub fn add(&mut self, stored: StoredRule) -> Result<String> {
        if self.app.rules.len() >= MAX_RULES {
            let why = "would be one too many: an app holds at most 10,000; delete some";
            return Err(Error::invalid("rule", why));
        }
        let id = stored.id.clone();
        self.app.rules.insert(id.clone(), Arc::new(stored));
        Ok(id)
    }

    pub fn at_revision(&self, id: &str, revision: &str) -> Result<&Arc<StoredRule>> {
        let stored = self.app.rule(id)?;
        if stored.revision == revision { Ok(stored) } else { Err(Error::Stale(stored.clone())) }
    }

    /// Stores the change and publishes it. This runs in a task of its own, so that a caller who
    /// hangs up cannot leave it stored but not pushed. The turn is held until it is published,
    /// so agents get changes in the order of their commits.
    pub async fn commit(self) -> Result<Committed> {
        let Self { app, hub, actor, now, canary, forget, deed, summary, before, turn, webhooks } =
            self;
        let finish = async move {
            let forget = forget.as_deref();
            let (before, after, actor) = (&*before, &app, &*actor);
            let events = &Trail { before, after, actor, now, deed, forget, summary }.events();
            turn.save(&Change { before, after, actor, now, events, forget }).await?;
            let app = Arc::new(app);
            let sequence = hub.publish(app.clone(), canary, forget);
            webhooks.changed(before, events);
            Ok(Committed { app, hub, sequence })
        };
        tokio::spawn(finish).await?
    }
}

impl Committed {
    /// Waits for the answers of `machines`, or of all, to a change of one rule. An agent that
    /// cannot run the rule has rejected the change only if it was `to_run` it.
    pub async fn outcome(
        self,
        id: &str,
        machines: Option<BTreeSet<String>>,
        to_run: bool,
    ) -> Result<Outcome> {
        let rules = if to_run { vec![id.to_owned()] } else { Vec::new() };
        let expected = Expected::Snapshot { sequence: self.sequence, rules };
        let delivery = self.hub.deliveries(machines, &expected).await;
        Ok(Outcome { stored: self.app.rule(id)?.clone(), delivery, canary: None })
    }
}
