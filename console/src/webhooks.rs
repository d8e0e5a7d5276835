//! Telling other systems what happens. An event is only queued, and each webhook has a queue
//! and a task of its own, so a dead receiver delays nothing.

mod chat;
mod detector;
mod episodes;
mod message;
mod sender;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use utoipa::ToSchema;

pub(crate) use self::detector::Detector;
use self::episodes::Episodes;
use self::message::Message;
use self::sender::{Attempt, Results, Sender};
use crate::model::{App, AppScope, Ending, Event, Topic, Webhook};

#[derive(Default)]
pub(crate) struct Webhooks {
    /// By id.
    running: RwLock<BTreeMap<String, (Webhook, Sender)>>,
    episodes: Mutex<Episodes>,
}

/// A webhook without its secrets.
#[derive(Serialize, ToSchema)]
pub(crate) struct WebhookView {
    pub id: String,
    pub name: String,
    /// The URL without its path, which may be a secret.
    pub origin: String,
    pub events: BTreeSet<Topic>,
    pub apps: AppScope,
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// Null if there has been none since the console started.
    pub last_delivery: Option<Attempt>,
    /// How many events were given up since the console started.
    pub dropped: usize,
}

impl Webhooks {
    pub fn start(&self, hook: Webhook) {
        let sender = Sender::start(&hook);
        self.running.write().insert(hook.id.clone(), (hook, sender));
    }

    pub fn stop(&self, id: &str) {
        self.running.write().remove(id);
    }

    /// A later app of the same name is another app.
    pub fn forget_app(&self, app: &str) {
        for apps in self.running.write().values_mut().filter_map(|(hook, _)| hook.apps.0.as_mut()) {
            apps.remove(app);
        }
    }

    pub fn views(&self) -> Vec<WebhookView> {
        let view = |(hook, sender): &(Webhook, Sender)| {
            let Results { last: last_delivery, dropped } = sender.results.lock().clone();
            WebhookView { last_delivery, dropped, ..WebhookView::of(hook) }
        };
        self.running.read().values().map(view).collect()
    }

    pub fn test(&self, id: &str, actor: &str) {
        if let Some((_, sender)) = self.running.read().get(id) {
            sender.queue(Message::test(actor));
        }
    }

    /// Tells of a committed change. `before` is the app as it was.
    pub fn changed(&self, before: &App, events: &[Event]) {
        for event in events {
            let name = event.action.name();
            if is_first_firing(before, event) {
                self.notify(Topic::GuardFired, &before.name, || Message::guard_fired(event));
            } else if name.starts_with("rule.")
                || matches!(name, "canary.start" | "canary.withdraw")
                || matches!(name, "behavior.update" | "app.switch" | "app.apply" | "app.undo")
            {
                self.notify(Topic::RuleChanged, &before.name, || Message::rule_changed(event));
            }
        }
    }

    fn notify(&self, topic: Topic, app: &str, write: impl Fn() -> Message) {
        let mut message = None;
        for (hook, sender) in self.running.read().values() {
            if hook.topics.contains(&topic) && hook.apps.has(app) {
                sender.queue(message.get_or_insert_with(&write).clone());
            }
        }
    }
}

impl WebhookView {
    pub fn of(hook: &Webhook) -> Self {
        Self {
            id: hook.id.clone(),
            name: hook.name.clone(),
            origin: hook.url.origin().ascii_serialization(),
            events: hook.topics.clone(),
            apps: hook.apps.clone(),
            author: hook.author.clone(),
            created_at: hook.created_at,
            last_delivery: None,
            dropped: 0,
        }
    }
}

/// Each machine's guard fires by itself, but one push is one episode.
fn is_first_firing(before: &App, event: &Event) -> bool {
    let stored = event.rule_id.as_ref().and_then(|id| before.rules.get(id));
    let (Some(stored), Some(after)) = (stored, &event.after) else { return false };
    let mut records = stored.canaries.iter().filter(|(key, _)| after["canary"] == *key.token);
    after["reason"] == "guard"
        && !records.any(|(_, it)| matches!(it.ended, Some((Ending::Guard, _))))
}
