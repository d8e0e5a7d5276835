//! One change in the making: the only way that an app's state is written.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OwnedMutexGuard;

use super::delivery::Committed;
use super::hub::Hub;
use super::live::{CanaryPush, Live};
use crate::clock;
use crate::database::WriteLock;
use crate::model::error::{Error, Result};
use crate::model::{Actor, App, AuditAction, Change, Ending, Event, Intent, StoredRule};

/// A copy of an app to edit. No other edit of that app starts until it is committed or dropped,
/// unless it is a dry run.
pub(crate) struct Edit {
    pub app: App,
    pub actor: String,
    pub now: Timestamp,
    /// A canary to send once the change is published.
    pub canary: Option<CanaryPush>,
    /// What the audit trail calls the change, if the two states cannot tell.
    pub action: Option<AuditAction>,
    /// For the audit trail: how much a rules file changes.
    pub summary: Option<Value>,
    /// For the audit trail: the id of the rule under which a value is reset, and the value's tag.
    pub reset: Option<(String, String)>,
    forget: BTreeSet<String>,
    before: Arc<App>,
    hub: Hub,
    /// The version that the actor saw of the thing to change.
    seen: Option<String>,
    /// None for a dry run, which neither waits for a write nor holds one up.
    exists: Option<OwnedMutexGuard<bool>>,
    job: Option<OwnedMutexGuard<()>>,
}

impl Hub {
    pub async fn edit(&self, actor: impl Into<Actor<'_>>) -> Result<Edit> {
        let Actor { name, intent } = actor.into();
        let exists = if intent == Intent::DryRun { None } else { Some(self.lock_for_edit().await) };
        if exists.as_deref() == Some(&false) {
            return Err(Error::not_found("app", self.name()));
        }
        let before = self.app();
        Ok(Edit {
            app: App::clone(&before),
            actor: name.to_owned(),
            seen: if let Intent::IfVersion(seen) = intent { Some(seen.to_owned()) } else { None },
            now: clock::now(),
            canary: None,
            forget: BTreeSet::new(),
            action: None,
            summary: None,
            reset: None,
            before,
            hub: self.clone(),
            exists,
            job: None,
        })
    }

    /// For a background job. It waits for other apps' jobs before it locks its own app.
    pub async fn edit_as_job(&self, actor: &str) -> Result<Edit> {
        let job = Some(self.database().job_lock().await);
        Ok(Edit { job, ..self.edit(actor).await? })
    }
}

impl Edit {
    /// The app as the edit found it.
    pub fn before(&self) -> &Arc<App> {
        &self.before
    }

    pub fn is_dry_run(&self) -> bool {
        self.exists.is_none()
    }

    /// Fails if the actor saw another version of a `kind` of thing than the edit found.
    pub fn check_version(
        &self,
        kind: &'static str,
        version: impl FnOnce(&App) -> Option<String>,
    ) -> Result<()> {
        let intent = self.seen.as_deref().map_or(Intent::Unconditional, Intent::IfVersion);
        intent.check(kind, || version(&self.before).unwrap_or_default())
    }

    pub fn check_rule_version(&self, id: &str) -> Result<()> {
        self.check_version("rule", |app| Some(app.rules.get(id)?.version()))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Live) -> T) -> T {
        self.hub.read(read)
    }

    /// Also drops their own settings, and ends their canaries, which one that returns then drops.
    pub fn forget_machines(&mut self, names: BTreeSet<String>) {
        for stored in self.app.rules.values_mut() {
            if stored.settings.machines.keys().any(|name| names.contains(name)) {
                Arc::make_mut(stored).forget_settings_of(&names);
            }
            let trying = stored.open_canaries().map(|(key, _)| &key.machine);
            let gone: BTreeSet<_> = trying.filter(|name| names.contains(*name)).cloned().collect();
            if !gone.is_empty() {
                Arc::make_mut(stored).end_canaries_on(Some(&gone), self.now, Ending::Forgotten);
            }
        }
        self.forget = names;
    }

    /// Stores the change and publishes it, on a thread of its own: encoding a large one would hold
    /// up pushes, and a caller who hangs up must not leave it stored but not pushed.
    pub async fn commit(self) -> Result<Committed> {
        if self.is_dry_run() {
            let Self { app, hub, canary, .. } = self;
            return Ok(Committed { app: Arc::new(app), hub, sequence: None, canary });
        }
        let runtime = Handle::current();
        tokio::task::spawn_blocking(move || runtime.block_on(self.store_and_publish())).await?
    }

    /// Read off the two states, so that no operation can omit it.
    fn note_disables(&mut self) {
        let labels_of = |name: &str| {
            let labels = |live: &Live| Some(live.machines.get(name)?.record.labels.clone());
            self.hub.read(labels).unwrap_or_default()
        };
        for (id, stored) in &mut self.app.rules {
            if let Some(old) = self.before.rules.get(id)
                && !Arc::ptr_eq(old, stored)
                && old.settings != stored.settings
            {
                let StoredRule { settings, disables, .. } = Arc::make_mut(stored);
                disables.note([&old.settings, settings], self.now, labels_of);
            }
        }
    }

    /// The app stays locked to the end, so agents get changes in the order of their commits.
    async fn store_and_publish(mut self) -> Result<Committed> {
        self.note_disables();
        let Self {
            app,
            actor,
            now,
            canary,
            forget,
            action,
            summary,
            reset,
            before,
            hub,
            exists,
            job,
            ..
        } = self;
        let _locks = (exists, job);
        let (before, after, actor, forget) = (&*before, &app, &*actor, &forget);
        let change = Change { before, after, actor, now, action, forget, summary, reset };
        let events = &change.news();
        // They go with any commit, so that no stored setting names a machine that is not stored.
        let machines = &hub.take_unsaved_machines();
        let saved = hub.database().save(&change, machines).await;
        let Ok(Some(version)) = saved else {
            hub.mark_unsaved(machines);
            saved?;
            return catch_up(&hub).await;
        };
        let app = Arc::new(App { version, ..app });
        let sequence = Some(hub.publish(app.clone(), canary.as_ref(), forget));
        hub.webhooks().changed(before, events);
        Ok(Committed { app, hub, sequence, canary })
    }

    /// Removes the app from the database, and closes its hub. Edits that are waiting then fail.
    pub async fn remove_app(mut self, writer: &WriteLock) -> Result<()> {
        let (name, Some(exists)) = (self.hub.name(), &mut self.exists) else { return Ok(()) };
        let event = Event::new(&self.actor, AuditAction::AppDelete, name).in_app(name);
        if !writer.remove_app(&self.before, &event).await? {
            return catch_up(&self.hub).await;
        }
        **exists = false;
        self.hub.close();
        Ok(())
    }
}

/// Fails a write that began from a version which the database no longer has. The hub takes up what
/// is stored, or no later write could succeed either.
async fn catch_up<T>(hub: &Hub) -> Result<T> {
    let stored = hub.database().app(hub.name()).await?;
    let stored = stored.ok_or_else(|| Error::not_found("app", hub.name()))?;
    tracing::warn!(app = hub.name(), "the database held another version, which is now in force");
    hub.publish(Arc::new(stored), None, &BTreeSet::new());
    let why = "Nothing was changed, because the database held a version of this app that the \
               console had not seen. Review the app, and try again.";
    Err(Error::Conflict(why.to_owned()))
}
