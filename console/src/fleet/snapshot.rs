//! An app's state as agents get it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Serialize, Serializer};
use tidegate_shared::digest::AppKey;
use tidegate_shared::protocol::{self, Entry, Switch, ToAgent};
use tidegate_shared::rule::Action;
use tokio::sync::OnceCell;
use tokio::task::{JoinError, spawn_blocking};

use super::wire::frame;
use crate::model::secret::random_id;
use crate::model::{App, MachineRecord, StoredRule};

/// So many rules are encoded sooner than a fleet could be put to sleep and woken again.
const ENCODED_IN_PLACE: usize = 100;

/// One state of an app that agents can report.
pub(crate) struct Snapshot {
    /// What agents know it by. It is random, so that a restored database still wins.
    pub id: String,
    /// Its place among this process's snapshots of the app. It never leaves the console.
    pub sequence: u64,
    pub app: Arc<App>,
}

/// A snapshot with its frames, which are encoded when the first agent needs them.
pub(super) struct Publication {
    pub snapshot: Arc<Snapshot>,
    encoded: OnceCell<Encoded>,
}

struct Encoded {
    body: Bytes,
    /// What completes the body for a machine with no setting of its own.
    usual_part: Bytes,
    /// The rules that are not the same for all machines.
    particular: Vec<Arc<StoredRule>>,
}

/// Is written as [`ToAgent::Body`] is. That would hold every rule as a `Value` at once, in over ten
/// times the memory of the frame.
#[derive(Serialize)]
#[serde(tag = "type", rename = "body")]
struct Body<'a> {
    id: &'a str,
    #[serde(serialize_with = "entries")]
    rules: &'a App,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    behaviors: &'a BTreeMap<String, Arc<Action>>,
    switch: Switch,
    key: AppKey,
}

impl Publication {
    pub fn new(app: Arc<App>, sequence: u64) -> Arc<Self> {
        let snapshot = Arc::new(Snapshot { id: random_id(), sequence, app });
        Arc::new(Self { snapshot, encoded: OnceCell::new() })
    }

    /// The shared frame, and the one that completes it for `machine`.
    pub async fn frames(&self, machine: &MachineRecord) -> Result<impl Buf + use<>, JoinError> {
        let encode = async || match self.snapshot.clone() {
            small if small.app.rules.len() <= ENCODED_IN_PLACE => Ok(small.encode()),
            large => spawn_blocking(move || large.encode()).await,
        };
        let Encoded { body, usual_part, particular } = self.encoded.get_or_try_init(encode).await?;
        let mut part = protocol::Snapshot::default();
        for stored in particular {
            let (id, settings) = (|| stored.id.clone(), &stored.settings);
            let by_label = || settings.by_label.for_machine(&machine.labels).map(|it| it.enabled);
            let enabled = settings.machines.get(&machine.name).copied().or_else(by_label);
            part.enabled.extend(enabled.map(|on| (id(), on)));
            part.bases.extend(stored.bases.get(&machine.name).map(|base| (id(), base.clone())));
            part.disabled_at.extend(stored.disables.on(machine).map(|at| (id(), at)));
        }
        let is_usual = part == protocol::Snapshot::default();
        let own_part = if is_usual { usual_part.clone() } else { self.snapshot.complete(part) };
        Ok(body.clone().chain(own_part))
    }
}

impl Snapshot {
    fn encode(&self) -> Encoded {
        let is_particular = |it: &&Arc<StoredRule>| {
            !(it.settings.are_uniform() && it.disables.are_uniform() && it.bases.is_empty())
        };
        Encoded {
            body: frame(&self.body()),
            usual_part: self.complete(protocol::Snapshot::default()),
            particular: self.app.rules.values().filter(is_particular).cloned().collect(),
        }
    }

    fn complete(&self, part: protocol::Snapshot) -> Bytes {
        frame(&ToAgent::Snapshot(protocol::Snapshot { id: self.id.clone(), ..part }))
    }

    fn body(&self) -> Body<'_> {
        let app = &*self.app;
        Body {
            id: &self.id,
            rules: app,
            behaviors: &app.behaviors,
            switch: app.switch,
            key: app.key,
        }
    }
}

fn entries<S: Serializer>(app: &&App, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(app.rules.values().map(|stored| Entry {
        id: stored.id.clone(),
        revision: stored.revision.clone(),
        base: stored.base.clone(),
        enabled: stored.settings.enabled,
        disabled_at: stored.disables.everywhere,
        resets: app.resets.of(&stored.id),
        rule: serde_json::json!(stored.rule),
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_str, from_value, json, to_string};

    use super::*;

    #[test]
    fn a_body_has_the_bytes_of_the_protocols_own() {
        let rule = json!({"name": "a", "type": "web", "limits": [{"kind": "hint"}], "targets":
            [{"path": "/", "conditions": [{"key": "caller", "op": "in", "value": ["é\"", 1.5]}]}]});
        let (mut app, mut stored) = (App::default(), StoredRule::named("a"));
        stored.reword(from_value(rule).unwrap());
        app.rules.insert(stored.id.clone(), Arc::new(stored));
        let mut with_behavior = app.clone();
        let action = Action::from_json(&json!({"kind": "text", "body": "Later."})).unwrap();
        with_behavior.behaviors.insert("later".to_owned(), Arc::new(action));
        for app in [app, with_behavior] {
            let text = to_string(&Publication::new(Arc::new(app), 1).snapshot.body()).unwrap();
            let read: ToAgent = from_str(&text).unwrap();
            assert_eq!(to_string(&read).unwrap(), text);
        }
    }
}
