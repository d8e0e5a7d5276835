//! What a receiver is sent. A rule is only ever named, or quoted as it is stored, so no message
//! holds a canary's content.

use std::sync::Arc;

use axum::body::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::chat::Receiver;
use crate::model::secret::random_id;
use crate::model::{Event, StoredRule, Topic};

#[derive(Clone)]
pub(super) struct Message {
    pub event: &'static str,
    sentence: Arc<str>,
    /// A JSON object. As text, it takes far less memory while it waits.
    details: Arc<str>,
}

impl Message {
    pub fn test(actor: &str) -> Self {
        Self::new("test", format!("{actor} sent a test from Tidegate."), json!({}))
    }

    pub fn rule_changed(event: &Event) -> Self {
        let app = event.app.as_deref().unwrap_or_default();
        Self::new(Topic::RuleChanged.name(), format!("{app}: {}.", event.sentence()), json!(event))
    }

    pub fn guard_fired(event: &Event) -> Self {
        let (app, name) = (event.app.as_deref().unwrap_or_default(), &event.subject);
        let text = format!("{app}: a guard ended the canary of “{name}”, which refused too much.");
        let after = event.after.as_ref().unwrap_or(&Value::Null);
        let fields = json!({"app": app, "rule_id": event.rule_id, "subject": name,
            "canary": after["canary"], "machine": after["machines"][0]});
        Self::new(Topic::GuardFired.name(), text, fields)
    }

    /// `machine` is the first on which it was seen.
    pub fn episode(topic: Topic, app: &str, stored: &StoredRule, machine: &str) -> Self {
        let name = &stored.name;
        let text = match topic {
            Topic::BreakerOpened => format!("{app}: the breaker of “{name}” opened on {machine}."),
            _ => format!("{app}: “{name}” started to refuse calls on {machine}."),
        };
        let fields = json!({"app": app, "rule_id": stored.id, "subject": name, "machine": machine});
        Self::new(topic.name(), text, fields)
    }

    fn new(event: &'static str, sentence: String, fields: Value) -> Self {
        let mut details = json!({"id": random_id(), "event": event, "at": Timestamp::now()});
        if let (Value::Object(details), Value::Object(fields)) = (&mut details, fields) {
            details.extend(fields);
        }
        Self { event, sentence: sentence.into(), details: details.to_string().into() }
    }

    pub fn body(&self, receiver: Receiver) -> Bytes {
        let mut body = Value::Object(receiver.fields(&self.sentence)).to_string();
        if receiver.takes_details() {
            // Two objects become one.
            body.pop();
            body.extend([",", &self.details[1..]]);
        }
        body.into()
    }
}
