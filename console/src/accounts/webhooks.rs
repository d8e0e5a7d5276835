//! Adding, testing and deleting webhooks.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidegate_shared::rule::check_name;
use url::Url;

use super::admin::{Accounts, check_room};
use super::sessions::User;
use crate::model::error::{Error, Result};
use crate::model::secret::{random_id, random_secret};
use crate::model::{AppScope, AuditAction, Event, Intent, Topic, Webhook};
use crate::webhooks::WebhookView;

const MAX_WEBHOOKS: usize = 100;
const MAX_URL_BYTES: usize = 2_048;

pub(crate) struct NewWebhook<'a> {
    /// By default, the address's host.
    pub name: Option<&'a str>,
    pub url: &'a str,
    pub topics: BTreeSet<Topic>,
    pub apps: AppScope,
}

impl Accounts {
    /// The webhooks whose apps are all among the admin's, in name order.
    pub fn webhooks(&self, admin: &User) -> Vec<WebhookView> {
        let mut hooks = self.webhooks.views();
        hooks.retain(|hook| admin.access.apps.covers(&hook.apps));
        hooks.sort_by(|a, b| a.name.cmp(&b.name));
        hooks
    }

    pub fn webhook(&self, admin: &User, id: &str) -> Result<WebhookView> {
        let found = self.webhooks(admin).into_iter().find(|hook| hook.id == id);
        found.ok_or_else(|| Error::not_found("webhook", id))
    }

    /// The caller shows the webhook's secret, this once.
    pub async fn add_webhook(&self, admin: &User, new: NewWebhook<'_>) -> Result<Webhook> {
        let url = check_url(new.url).map_err(|why| Error::invalid("url", why))?;
        let name = check_name(new.name.or(url.host_str()).unwrap_or_default());
        let name = name.map_err(|why| Error::invalid("name", why))?.to_owned();
        if new.topics.is_empty() {
            return Err(Error::invalid("events", "must name at least one event"));
        }
        let writer = self.database.write_lock().await;
        self.check_grant(admin, &new.apps)?;
        check_room(self.webhooks.views().len(), MAX_WEBHOOKS, "webhooks")?;
        let hook = Webhook {
            id: random_id(),
            name,
            url,
            secret: random_secret(),
            topics: new.topics,
            apps: new.apps,
            author: admin.name.clone(),
            created_at: Timestamp::now(),
        };
        let event = Event::new(&admin.name, AuditAction::WebhookCreate, &hook.name);
        let event = event.between(None, Some(describe(&WebhookView::of(&hook))));
        let webhooks = self.webhooks.clone();
        // In a task, so that a caller who hangs up cannot leave it stored but not started.
        let finish = async move {
            writer.add_webhook(&hook, &event).await?;
            webhooks.start(hook.clone());
            Ok(hook)
        };
        tokio::spawn(finish).await?
    }

    /// What still waits to be delivered is dropped.
    pub async fn remove_webhook(&self, admin: &User, id: &str, intent: Intent<'_>) -> Result<()> {
        let writer = self.writer_for(intent).await;
        let hook = self.webhook(admin, id)?;
        let Some(writer) = writer else { return Ok(()) };
        let event = Event::new(&admin.name, AuditAction::WebhookDelete, &hook.name);
        let (event, webhooks) = (event.between(Some(describe(&hook)), None), self.webhooks.clone());
        let finish = async move {
            writer.remove_webhook(&hook.id, &event).await?;
            webhooks.stop(&hook.id);
            Ok(())
        };
        tokio::spawn(finish).await?
    }

    /// Queues a test, whose result becomes the webhook's last delivery.
    pub fn test_webhook(&self, admin: &User, id: &str) -> Result<WebhookView> {
        self.webhook(admin, id).inspect(|_| self.webhooks.test(id, &admin.name))
    }
}

fn describe(hook: &WebhookView) -> Value {
    json!({"id": hook.id, "origin": hook.origin, "events": hook.events, "apps": hook.apps})
}

fn check_url(text: &str) -> Result<Url, &'static str> {
    let malformed = "must be a whole http or https URL, such as https://hooks.example.com/tidegate";
    let mut url = Url::parse(text.trim()).or(Err(malformed))?;
    url.set_fragment(None);
    if url.as_str().len() > MAX_URL_BYTES {
        Err("must be at most 2,048 characters")
    } else if !matches!(url.scheme(), "http" | "https") {
        Err(malformed)
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("must not hold a user name or password; have the receiver check the signature")
    } else {
        url.as_str().parse::<axum::http::Uri>().map(|_| url).or(Err(malformed))
    }
}
