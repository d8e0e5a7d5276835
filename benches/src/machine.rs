//! A machine that speaks the push protocol and runs nothing, so that thousands fit in one process.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tidegate_shared::protocol::{
    Answers, Busy, Counts, Hello, PUSH_PATH, READ_BUFFER_BYTES, Report, Stats, ToAgent, ToConsole,
    VERSION,
};
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use crate::APP;

/// How many rules decide calls on every machine in every second. They are the first in the list.
const BUSY_RULES: usize = 20;

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
/// A machine ends only if it loses its connection.
pub type Fleet = JoinSet<Result<(), Error>>;

pub fn name(number: usize) -> String {
    format!("web-{number:04}")
}

/// Connects `size` machines, and waits until each has reported a snapshot.
pub async fn fleet(
    url: &str,
    token: &str,
    size: usize,
    stats: Option<watch::Receiver<Message>>,
) -> Fleet {
    let mut fleet = Fleet::new();
    for number in 0..size {
        let (joined, has_joined) = oneshot::channel();
        fleet.spawn(run(connect(url, token, number).await, stats.clone(), joined));
        has_joined.await.expect("a machine lost its connection");
    }
    fleet
}

pub async fn connect(url: &str, token: &str, number: usize) -> Socket {
    let url = format!("{}{PUSH_PATH}/{APP}", url.replacen("http", "ws", 1));
    let mut request = url.into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
    let (mut socket, _) = connect_async_with_config(request, Some(config), true).await.unwrap();
    let zone = ["east", "west", "north"][number % 3];
    let labels =
        [("zone", zone), ("tier", "web")].map(|(key, value)| (key.into(), value.into())).into();
    let (process, version) = (number.to_string(), "bench".to_owned());
    let hello = Hello {
        protocol: VERSION,
        machine: name(number),
        process,
        version,
        labels,
        ..Hello::default()
    };
    socket.send(frame(ToConsole::Hello(hello))).await.unwrap();
    socket
}

/// One second of a busy machine, in which one client sends `flood` calls to one route besides.
pub fn stats(rules: &[Value], flood: u64) -> Message {
    let ids =
        || rules.iter().take(BUSY_RULES).map(|stored| stored["id"].as_str().unwrap().to_owned());
    let counts = Counts { admitted: 90, refused: 10, would_refuse: 0 };
    let answers = Answers { calls: 90, errors: 1, micros: 900_000 };
    let busiest = |name: fn(u8) -> String| {
        let calls = |number| if number == 0 { 10 + flood } else { 10 };
        (0..10)
            .map(|number| Busy { name: name(number), calls: calls(number), refused: 1 })
            .collect()
    };
    frame(ToConsole::Stats(Box::new(Stats {
        rules: ids().map(|id| (id, counts)).collect(),
        rule_answers: ids().map(|id| (id, answers)).collect(),
        calls: Counts { admitted: counts.admitted + flood, ..counts },
        answers,
        routes: busiest(|number| format!("GET /route/{number}")),
        clients: busiest(|number| format!("10.0.0.{number}")),
        client_flows: busiest(|number| format!("10.0.0.{number} GET /route/{number}")),
        heap_mb: Some(512.0),
        cpu_percent: Some(40.0),
        ..Stats::default()
    })))
}

fn frame(message: ToConsole) -> Message {
    Message::text(serde_json::to_string(&message).unwrap())
}

/// Reports whatever it is sent, and sends any `stats` each second.
async fn run(
    mut socket: Socket,
    stats: Option<watch::Receiver<Message>>,
    joined: oneshot::Sender<()>,
) -> Result<(), Error> {
    let (mut report, mut joined) = (Report::default(), Some(joined));
    let mut second = tokio::time::interval(Duration::from_secs(1));
    second.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        let message = tokio::select! {
            message = socket.next() => message.ok_or(Error::ConnectionClosed)??,
            Some(stats) = async { let stats = stats.as_ref()?; second.tick().await; Some(stats.borrow().clone()) } => {
                socket.send(stats).await?;
                continue;
            }
        };
        // Parsing every body would load the machine that the console is measured on.
        let Message::Text(text) = message else { continue };
        if text.starts_with(r#"{"type":"body""#) {
            continue;
        }
        match serde_json::from_str(&text).unwrap() {
            ToAgent::Snapshot(snapshot) => report.snapshot = Some(snapshot.id),
            ToAgent::Canary(canary) => {
                report.canaries.retain(|earlier| earlier.id != canary.id);
                report.canaries.push(canary);
            }
            _ => continue,
        }
        socket.send(frame(ToConsole::Report(report.clone()))).await?;
        joined.take().map(|joined| joined.send(()));
    }
}
