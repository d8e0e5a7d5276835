//! From a submit to the last machine's acknowledgement, beside a bare WebSocket broadcast of the
//! same bytes, and the console's memory for each machine.
//!
//! The console, the broadcaster and each one's fleet are processes of their own. It needs
//! `ulimit -n` above 10,100. Arguments pick cases, as `10000 busy` does.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use reqwest::Method;
use serde_json::{Value, json};
use tidegate_benches::{APP, Console, Process, async_rounds, compare, machine, table};
use tidegate_shared::protocol::READ_BUFFER_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message};

/// Machines, rules and load. A busy machine sends a second's statistics every second.
const CASES: [(usize, usize, &str); 6] = [
    (1_000, 10, "idle"),
    (1_000, 100, "idle"),
    (1_000, 10, "busy"),
    (10_000, 10, "idle"),
    (10_000, 100, "idle"),
    (10_000, 10, "busy"),
];

#[tokio::main]
async fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    match arguments[..] {
        ["fleet", url, token, size, stats] => {
            be_a_fleet(url, token, size.parse().unwrap(), stats).await
        }
        ["broadcaster", size, body, part] => broadcast(size.parse().unwrap(), [body, part]).await,
        _ => {
            let mut memory = Vec::new();
            table(&["Submit to the last answer", "Tidegate, ms", "Bare broadcast, ms", "Ratio"]);
            for (machines, rules, load) in CASES {
                if arguments.iter().all(|only| *only == machines.to_string() || *only == load) {
                    memory.push(measure(machines, rules, load).await);
                }
            }
            table(&["Memory for each machine", "Tidegate, KiB", "Bare broadcast, KiB"]);
            memory.iter().for_each(|row| println!("{row}"));
        }
    }
}

/// Prints the row of times, and returns that of memory.
async fn measure(machines: usize, rules: usize, load: &str) -> String {
    let (mut console, size) = (Console::start().await, machines.to_string());
    let mut all = Vec::new();
    for number in 0..rules {
        all.push(console.enable(rule(number, 100)).await);
    }
    let stats = if load == "busy" { machine::stats(&all, 0).to_string() } else { String::new() };
    let mut stored = all.swap_remove(0);
    // The first start hashes a password, in 19 MiB that connections would reuse for free.
    console.restart().await;
    let [body, part] = first_frames(&console).await;
    let peer = myself(&["broadcaster", &size, &body, &part]);
    let peer_address = peer.logged("listening on ").await;
    let mut trigger = TcpStream::connect(&peer_address).await.unwrap();
    trigger.set_nodelay(true).unwrap();
    let before = [&console.process, &peer].map(Process::resident_kib);

    let peer_url = format!("http://{peer_address}");
    let fleets = [&console.url, &peer_url]
        .map(|url| myself(&["fleet", url, &console.agent_token, &size, &stats]));
    for fleet in &fleets {
        fleet.logged("connected").await;
    }
    let route = format!("/apps/{APP}/rules/{}", stored["id"].as_str().unwrap());
    let [ours, theirs] = async_rounds(async |who| {
        // The other side is frozen, so that its pings and statistics cost this one nothing.
        for (side, server) in [&console.process, &peer].into_iter().enumerate() {
            let signal = if side == who { "CONT" } else { "STOP" };
            [server, &fleets[side]].iter().for_each(|process| process.signal(signal));
        }
        // A thawed fleet sends all of its overdue statistics at once, which no real one does.
        let settle_ms = if load == "busy" { 2_000..3_000 } else { 300..600 };
        tokio::time::sleep(Duration::from_millis(fastrand::u64(settle_ms))).await;
        let started = Instant::now();
        if who == 0 {
            let change =
                json!({"rule": rule(0, fastrand::u32(101..)), "revision": stored["revision"]});
            stored = console.send(Method::PUT, &route, change).await;
        } else {
            trigger.write_u8(1).await.unwrap();
            trigger.read_u8().await.unwrap();
        }
        let elapsed = started.elapsed();
        // Long enough for pings, or machines that are frozen twice running would count as dead.
        [&console.process, &fleets[0]].iter().for_each(|process| process.signal("CONT"));
        tokio::time::sleep(Duration::from_millis(200)).await;
        if who == 0 {
            let delivery = stored["delivery"].as_object().unwrap();
            assert_eq!(delivery.values().filter(|it| *it == "applied").count(), machines);
        }
        elapsed.as_secs_f64() * 1e3
    })
    .await;
    let title =
        format!("{machines} machines, {rules} rules, {load} ({} KiB)", body.len().div_ceil(1024));
    compare(&title, &ours, &theirs);
    let after = [&console.process, &peer].map(Process::resident_kib);
    let [ours, theirs] = [0, 1].map(|who| (after[who] - before[who]) / machines as f64);
    format!("| {title} | {ours:.1} | {theirs:.1} |")
}

fn rule(number: usize, threshold: u32) -> Value {
    json!({"name": format!("rule-{number}"), "type": "web", "targets": [{"path": format!("/route/{number}")}],
           "limits": [{"kind": "rate", "threshold": threshold}]})
}

fn myself(arguments: &[&str]) -> Process {
    Process::start(Command::new(std::env::current_exe().unwrap()).args(arguments))
}

/// What the console sends a machine for one change.
async fn first_frames(console: &Console) -> [String; 2] {
    let mut socket = machine::connect(&console.url, &console.agent_token, 0).await;
    let mut next = async || socket.next().await.unwrap().unwrap().into_text().unwrap().to_string();
    [next().await, next().await]
}

async fn be_a_fleet(url: &str, token: &str, size: usize, stats: &str) {
    let stats = (!stats.is_empty()).then(|| Message::text(stats));
    let mut fleet =
        machine::fleet(url, token, size, stats.map(|it| tokio::sync::watch::channel(it).1)).await;
    eprintln!("connected");
    panic!("a machine lost its connection: {:?}", fleet.join_next().await);
}

/// Sends the frames to every machine at each byte from its first connection, and answers with a
/// byte once all have acknowledged. It encodes them once, stores and parses nothing, and sends no pings.
async fn broadcast(size: usize, frames: [&str; 2]) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    eprintln!("listening on {}", listener.local_addr().unwrap());
    let (mut trigger, _) = listener.accept().await.unwrap();
    let (changes, answers) =
        (watch::Sender::new(()), Arc::new((AtomicUsize::new(0), Notify::new())));
    let mut bytes = Vec::new();
    for text in frames {
        Frame::message(text.to_owned(), OpCode::Data(Data::Text), true).format(&mut bytes).unwrap();
    }
    let frames = Arc::new(bytes);
    for _ in 0..size {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (mut change, answers) = (changes.subscribe(), answers.clone());
        let frames = frames.clone();
        tokio::spawn(async move {
            let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
            let mut socket =
                tokio_tungstenite::accept_async_with_config(socket, Some(config)).await?;
            let _hello = socket.next().await;
            change.mark_changed();
            loop {
                tokio::select! {
                    Ok(()) = change.changed() => socket.get_mut().write_all(&frames).await?,
                    message = socket.next() => {
                        let Some(message) = message else { return Ok::<(), Error>(()) };
                        if message?.into_data().starts_with(br#"{"type":"report""#)
                            && (answers.0.fetch_add(1, Relaxed) + 1).is_multiple_of(size)
                        {
                            answers.1.notify_one();
                        }
                    }
                }
            }
        });
    }
    answers.1.notified().await;
    while trigger.read_u8().await.is_ok() {
        changes.send_replace(());
        answers.1.notified().await;
        trigger.write_u8(1).await.unwrap();
    }
}
