//! The WebSocket that an agent opens. Frames can hold a canary, so neither they nor errors that
//! might quote them are ever logged.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use hyper::upgrade::OnUpgrade;
use tidegate_shared::protocol::{DEAD_AFTER, Hello, PING_EVERY, ToAgent, ToConsole};
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::Hub;
use super::liveness::{LastActive, Liveness};
use super::machine::Connection;
use super::replies::Replies;
use super::report::{MAX_HELLO_BYTES, check_hello};
use super::stores::Counted;
use super::wire::{self, Reader, Writer, frame};
use crate::webhooks::Detector;

const MARK_SEEN_EVERY: Duration = Duration::from_secs(1);
const NOTE_QUIET_EVERY: Duration = Duration::from_millis(500);

/// Why a connection ended.
type Reason = &'static str;

pub(crate) async fn serve(hub: Hub, token_id: String, upgrade: OnUpgrade, liveness: Arc<Liveness>) {
    let Ok(socket) = upgrade.await else { return };
    let (app, replies) = (hub.name(), Arc::<Replies>::default());
    let (mut reader, writer) = wire::split(socket, replies.clone(), liveness.clone()).await;
    let hello = timeout(DEAD_AFTER, read_hello(&mut reader)).await.unwrap_or(Err("no hello came"));
    let awaits_keeper = hello.as_ref().is_ok_and(|hello| hello.awaits_keeper);
    let uptime_ms = hello.as_ref().ok().and_then(|hello| hello.uptime_ms);
    let connection = match hello.and_then(|hello| hub.join(hello, token_id)) {
        Ok(connection) => connection,
        Err(reason) => {
            tracing::warn!(app, reason, "agent refused");
            return Box::pin(writer.close(CloseCode::Policy, reason)).await;
        }
    };
    tracing::info!(app, machine = connection.machine, "agent connected");
    let processes = hub.read(|live| Some(live.machines.get(&connection.machine)?.processes.len()));
    if processes.is_some_and(|count| count > 1) {
        tracing::warn!(app, machine = connection.machine, "several live processes use this name");
    }
    let resume = uptime_ms.map(|uptime_ms| ToAgent::Resume {
        second: hub.traffic().open(&connection.machine, &connection.process, uptime_ms),
    });
    // At once, so that it misses no change after the word that comes before its rules.
    let counted = if awaits_keeper { Some(hub.stores().count(true, &replies).await) } else { None };
    // A task of its own, so that a push does not poll the reader, nor a report the writer.
    let (end, ended) = oneshot::channel();
    let writing = tokio::spawn(write_until(
        ended,
        hub.clone(),
        connection.clone(),
        writer,
        replies.clone(),
        awaits_keeper,
        resume,
    ));
    let reason = tokio::select! {
        biased;
        () = connection.closing.cancelled() => "the console closed the connection",
        reason = read(&hub, &connection, &mut reader, &replies, &liveness.read, counted) => reason,
        reason = writing => reason.unwrap_or("the console failed"),
        reason = note_quiet(&hub, &connection), if uptime_ms.is_none() => reason,
    };
    hub.leave(&connection);
    tracing::info!(app, machine = connection.machine, reason, "agent disconnected");
    let _writer_has_gone = end.send(reason);
}

/// An agent that does not number its seconds says nothing of those in which it was idle.
async fn note_quiet(hub: &Hub, connection: &Connection) -> Reason {
    let mut timer = interval_at(Instant::now() + 4 * NOTE_QUIET_EVERY, NOTE_QUIET_EVERY);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        timer.tick().await;
        hub.on_quiet(connection);
    }
}

async fn read_hello(reader: &mut Reader) -> Result<Hello, Reason> {
    while let Some(Ok(message)) = reader.next().await {
        let Message::Text(text) = message else { continue };
        if text.len() > MAX_HELLO_BYTES {
            return Err("the hello is larger than 64 KiB");
        }
        return match serde_json::from_str(&text) {
            Ok(ToConsole::Hello(hello)) => check_hello(&hello).map(|()| hello),
            _ => Err("the first message must be a hello"),
        };
    }
    Err("the connection ended before a hello")
}

async fn read<'h>(
    hub: &'h Hub,
    connection: &Arc<Connection>,
    reader: &mut Reader,
    replies: &Arc<Replies>,
    last_active: &LastActive,
    mut counted: Option<Counted<'h>>,
) -> Reason {
    let mut detector = Detector::new(hub.webhooks(), &connection.machine);
    let mut marked = Instant::now();
    loop {
        let message = match last_active.while_active(DEAD_AFTER, reader.next()).await {
            None => return "the agent fell silent",
            Some(None | Some(Ok(Message::Close(_)))) => return "the agent closed the connection",
            Some(Some(Err(_))) => return "the connection broke",
            Some(Some(Ok(message))) => message,
        };
        if marked.elapsed() >= MARK_SEEN_EVERY {
            marked = Instant::now();
            hub.mark_seen(connection);
        }
        let Message::Text(text) = message else { continue };
        match wire::parse(&text).inspect(|message| detector.on_message(&hub.app(), message)) {
            Ok(ToConsole::Report(report)) => {
                if counted.is_none() {
                    counted = Some(hub.stores().count(report.has_cluster_store, replies).await);
                }
                hub.on_report(connection, report);
            }
            Ok(ToConsole::Stats(stats)) => {
                let is_last = stats.tick.is_some_and(|tick| tick.is_last);
                hub.on_stats(connection, *stats);
                if is_last {
                    return "the agent stopped";
                }
            }
            Ok(ToConsole::Lease { id, request }) => {
                if let Some(reply) = hub.on_lease(connection, *request) {
                    replies.push(frame(&ToAgent::Grant { id, reply }));
                }
            }
            Ok(ToConsole::Census) => {
                let census = hub.read(|live| live.census(connection));
                replies.push(frame(&ToAgent::Census(census)));
            }
            Ok(answer @ (ToConsole::Found { id, .. } | ToConsole::Peeked { id, .. })) => {
                connection.questions.on_answer(id, answer);
            }
            Ok(_) => {}
            Err(_) => return "the agent sent a malformed message",
        }
    }
}

/// Says goodbye with the reason that `ended` brings, or with its own.
async fn write_until(
    ended: oneshot::Receiver<Reason>,
    hub: Hub,
    connection: Arc<Connection>,
    mut writer: Writer,
    replies: Arc<Replies>,
    awaits_keeper: bool,
    resume: Option<ToAgent>,
) -> Reason {
    let reason = tokio::select! {
        biased;
        reason = ended => reason.unwrap_or("the console failed"),
        Err(reason) = write(&hub, &connection, &mut writer, &replies, awaits_keeper, resume) => reason,
    };
    writer.close(CloseCode::Away, reason).await;
    reason
}

async fn write(
    hub: &Hub,
    connection: &Arc<Connection>,
    writer: &mut Writer,
    replies: &Replies,
    awaits_keeper: bool,
    resume: Option<ToAgent>,
) -> Result<(), Reason> {
    let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let keeper = hub.stores().before_rules(awaits_keeper, replies).await;
    for message in keeper.iter().chain(&resume) {
        writer.send(frame(message)).await?;
    }
    loop {
        let (publication, canaries) = hub.take_work(connection);
        if let Some((publication, machine)) = publication {
            let frames = publication.frames(&machine).await;
            writer.send(frames.or(Err("the console could not build a snapshot"))?).await?;
        }
        for canary in canaries {
            writer.send(frame(&ToAgent::Canary(canary))).await?;
        }
        loop {
            let frames = tokio::select! {
                () = connection.has_work.notified() => break,
                _ = pings.tick() => vec![wire::ping()],
                replies = replies.take() => replies,
                questions = connection.questions.unsent.take() => questions,
            };
            for frame in frames {
                writer.send(frame).await?;
            }
        }
    }
}
