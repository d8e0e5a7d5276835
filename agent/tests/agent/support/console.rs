//! A console that says exactly what a test tells it to, to one agent at a time.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tidegate_agent::{Builder, Guard};
use tidegate_shared::keeper::Pool;
use tokio::sync::mpsc;

use super::until;

pub const TOKEN: &str = "agent-token";

#[derive(Clone)]
pub struct Console {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    agent: Option<mpsc::UnboundedSender<Value>>,
    received: Vec<Value>,
    snapshots: u32,
    /// It keeps one cluster limit.
    keeper: Pool,
}

impl Console {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let console = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let serving = console.clone();
        let push = async move |headers: HeaderMap, upgrade: WebSocketUpgrade| {
            if headers["authorization"] != format!("Bearer {TOKEN}") {
                return Err(StatusCode::UNAUTHORIZED);
            }
            Ok(upgrade.on_upgrade(|socket| serving.converse(socket)))
        };
        tokio::spawn(
            axum::serve(listener, Router::new().route("/push/shop", get(push))).into_future(),
        );
        console
    }

    pub fn guard(&self) -> Builder {
        Guard::builder().console(&self.url).app("shop").token(TOKEN)
    }

    /// Enables exactly these rules. Each one's name is its id.
    pub async fn push(&self, rules: &[Value]) -> Value {
        let entry = |rule: &Value| json!({"id": rule["name"], "revision": rule.to_string(), "base": "base", "enabled": true, "rule": rule});
        self.push_body(json!({"rules": rules.iter().map(entry).collect::<Vec<_>>()})).await
    }

    /// Returns the report that acknowledges the snapshot.
    pub async fn push_body(&self, body: Value) -> Value {
        self.state.lock().snapshots += 1;
        let id = self.state.lock().snapshots.to_string();
        self.send(super::with(body, json!({"type": "body", "id": id}))).await;
        self.send(json!({"type": "snapshot", "id": id})).await;
        self.report_where(|report| report["snapshot"] == id).await
    }

    pub async fn send(&self, message: Value) {
        let sent = async || {
            self.state
                .lock()
                .agent
                .as_ref()
                .is_some_and(|agent| agent.send(message.clone()).is_ok())
        };
        until("an agent is connected", sent).await;
    }

    pub async fn report_where(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        until("the agent reports it", async || {
            found = self.received("report").pop().filter(&holds);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub fn received(&self, kind: &str) -> Vec<Value> {
        self.state
            .lock()
            .received
            .iter()
            .filter(|message| message["type"] == kind)
            .cloned()
            .collect()
    }

    pub fn hang_up(&self) {
        self.state.lock().agent = None;
    }

    fn receive(&self, message: Value) {
        let State { agent, received, keeper, .. } = &mut *self.state.lock();
        if let (Some("lease"), Some(agent)) = (message["type"].as_str(), agent) {
            let request = serde_json::from_value(message["request"].clone()).unwrap();
            let reply =
                keeper.answer("a", &request, UNIX_EPOCH.elapsed().unwrap().as_millis() as u64);
            drop(agent.send(json!({"type": "grant", "id": message["id"], "reply": reply})));
        }
        received.push(message);
    }

    async fn converse(self, mut socket: WebSocket) {
        let (agent, mut outgoing) = mpsc::unbounded_channel();
        self.state.lock().agent = Some(agent);
        loop {
            tokio::select! {
                message = outgoing.recv() => match message {
                    Some(message) => drop(socket.send(Message::text(message.to_string())).await),
                    None => return,
                },
                frame = socket.recv() => match frame {
                    Some(Ok(Message::Text(text))) => self.receive(serde_json::from_str(&text).unwrap()),
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
    }
}
