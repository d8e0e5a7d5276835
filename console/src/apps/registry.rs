//! Which apps there are. An app's hub and its jobs start and stop together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio_util::task::TaskTracker;

use super::history::TrafficHistory;
use super::holdings::Holdings;
use super::jobs;
use crate::database::Database;
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::secret::NewToken;
use crate::model::{Actor, App, AppScope, AuditAction, Event, Kind, MachineRecord};
use crate::webhooks::Webhooks;

pub(crate) struct Apps {
    /// By name: each hub, with its jobs.
    running: RwLock<BTreeMap<String, (Hub, TaskTracker)>>,
    database: Database,
    webhooks: Arc<Webhooks>,
    history: Arc<TrafficHistory>,
    /// How long a machine with no setting of its own may stay offline.
    forget_after: Duration,
}

impl Apps {
    /// Starts every app that is stored.
    pub async fn start(
        database: Database,
        webhooks: Arc<Webhooks>,
        history: Arc<TrafficHistory>,
        forget_after: Duration,
    ) -> sqlx::Result<Arc<Self>> {
        let apps = Self { running: RwLock::default(), database, webhooks, history, forget_after };
        for (app, machines) in apps.database.apps().await? {
            let hub = apps.start_one(app, machines);
            apps.history.resume(&hub).await;
            hub.restore_budgets().await?;
        }
        Ok(Arc::new(apps))
    }

    fn start_one(&self, app: App, machines: Vec<MachineRecord>) -> Hub {
        let hub = Hub::new(app, machines, self.database.clone(), self.webhooks.clone());
        let jobs = jobs::start(&hub, self.forget_after);
        self.running.write().insert(hub.name().to_owned(), (hub.clone(), jobs));
        hub
    }

    /// Disconnects every agent, and waits until each app's jobs have saved what they hold.
    pub async fn stop(&self) {
        let running = Vec::from_iter(self.running.read().values().cloned());
        running.iter().for_each(|(hub, _)| hub.close());
        for (_, jobs) in running {
            jobs.wait().await;
        }
    }

    pub fn hub(&self, app: &str) -> Result<Hub> {
        let hub = self.running.read().get(app).map(|(hub, _)| hub.clone());
        hub.ok_or_else(|| Error::not_found("app", app))
    }

    /// Those in `scope`, in name order.
    pub fn hubs(&self, scope: &AppScope) -> Vec<Hub> {
        let running = self.running.read();
        running.values().map(|(hub, _)| hub).filter(|hub| scope.has(hub.name())).cloned().collect()
    }

    /// Adds an app, and returns its first agent token.
    pub async fn add(self: &Arc<Self>, actor: &str, name: &str) -> Result<NewToken> {
        check_app_name(name)?;
        let writer = self.database.write_lock().await;
        if self.hub(name).is_ok() {
            return Err(Error::NameTaken { kind: "app", name: name.to_owned() });
        }
        let mut app = self.database.new_app(name);
        let (token, apps) = (app.add_token(actor), self.clone());
        let event = Event::new(actor, AuditAction::AppCreate, name).in_app(name);
        // In a task, so that a caller who hangs up cannot leave it stored but not started.
        let finish = async move {
            app.version = writer.add_app(&app, event).await?;
            apps.start_one(app, Vec::new());
            Ok(token)
        };
        tokio::spawn(finish).await?
    }

    pub async fn holdings(&self, app: Arc<App>) -> Result<Holdings> {
        let names_it = |apps: &AppScope| !apps.is_all() && apps.has(&app.name);
        let (mut accounts, mut webhooks) = (Vec::new(), self.webhooks.views());
        for kind in [Kind::User, Kind::Token] {
            let all = self.database.accounts(kind).await?.into_iter();
            accounts.extend(all.filter(|it| names_it(&it.access.apps)).map(|it| (kind, it)));
        }
        webhooks.retain(|hook| names_it(&hook.apps));
        Ok(Holdings { app, accounts, webhooks })
    }

    /// Removes an app with all that it holds, and disconnects its agents. Each is told to drop its
    /// rules when it next connects.
    pub async fn remove(self: &Arc<Self>, actor: impl Into<Actor<'_>>, name: &str) -> Result<()> {
        let edit = self.hub(name)?.edit(actor).await?;
        let held = self.holdings(edit.before().clone()).await?;
        edit.check_version("app", |_| Some(held.version()))?;
        held.check_unused()?;
        if edit.is_dry_run() {
            return Ok(());
        }
        let (apps, app, actor) = (self.clone(), name.to_owned(), edit.actor.clone());
        let finish = async move {
            apps.database.remove_budgets(&app).await?;
            // Held until the name is free, so that no grant or new app comes in between.
            let writer = apps.database.write_lock().await;
            edit.remove_app(&writer).await?;
            let removed = apps.running.write().remove(&app);
            apps.webhooks.forget_app(&app);
            apps.history.remove_app(&app);
            drop(writer);
            tracing::info!(app, actor, "app removed");
            if let Some((_, jobs)) = removed {
                jobs.wait().await;
            }
            Ok(())
        };
        tokio::spawn(finish).await?
    }
}

/// An app's name goes into URLs and command lines as it is.
fn check_app_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= 64 && name.chars().all(plain) {
        return Ok(());
    }
    let why = "must be 1 to 64 ASCII letters, digits, dashes, underscores or dots, \
               and start with a letter or digit";
    Err(Error::invalid("name", why))
}
