//! One connection to the console. Reading, writing, applying and answering are loops, none of
//! which waits for another: a lease waits only for the bytes ahead of it on the wire.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tidegate_shared::protocol::{Hello, MAX_MESSAGE_BYTES, PING_EVERY, ToAgent, ToConsole};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, watch};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};
use tokio_util::sync::CancellationToken;

use super::backlog::Backlog;
use super::cache::Cache;
use super::lookups::{self, MAX_QUESTIONS};
use super::meter::Meter;
use super::replica::{MessageEffect, Replica, encode};
use crate::background::cluster::KeeperClient;
use crate::net::endpoint::Stream;
use crate::state::core::Core;
use crate::task::{Offloaded, TICK, every};

/// A longer message would take too long to parse on the agent's thread.
const MAX_INLINE_BYTES: usize = 256 << 10;
/// Reading pauses while this much waits to be applied.
const MAX_UNAPPLIED_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// Requests for a census are dropped while this many wait to be sent.
const MAX_UNSENT: usize = 30;

pub(super) type PushSocket = WebSocketStream<Box<dyn Stream>>;

/// A message that waits to be applied, and its share of the room for those.
type Received<'a> = (Utf8Bytes, SemaphorePermit<'a>);

pub(super) struct Session<'a> {
    pub core: &'a Core,
    pub keeper: &'a KeeperClient,
    pub hello: &'a Hello,
    pub replica: &'a Offloaded<Replica>,
    pub meter: &'a Offloaded<Meter>,
    pub backlog: &'a Backlog,
    pub cache: Option<&'a Cache>,
    pub stop: &'a CancellationToken,
}

/// Says that the console is lost when it is dropped, as it is in a panic too.
pub(super) struct Connected<'a>(pub &'a Session<'a>);

impl Session<'_> {
    /// Runs until the agent stops, or says why the connection ended first. `on_synced` gets the
    /// number of rules in the first snapshot.
    pub async fn run(
        &self,
        socket: PushSocket,
        connected: Connected<'_>,
        on_synced: impl FnOnce(usize),
    ) -> Result<(), String> {
        self.keeper.set_connected(true);
        self.backlog.on_connect();
        let (room, (sink, stream)) = (Semaphore::new(MAX_UNAPPLIED_BYTES), socket.split());
        let (received, inbox) = mpsc::unbounded_channel();
        // A newer report replaces one that is still unsent.
        let (reports, unsent_report) = watch::channel(None);
        let (outbox, unsent) = mpsc::channel(MAX_UNSENT);
        let ((asked, questions), (answered, answers)) =
            (mpsc::channel(MAX_QUESTIONS), mpsc::channel(MAX_QUESTIONS));
        let answering = lookups::answer_all(self.core, self.keeper, questions, answered);
        // Its end is no error yet, since what has come whole is still to be applied.
        let wire = async {
            let _connected = connected;
            Ok(tokio::select! {
                why = self.read(stream, &room, received, &asked) => Err(why),
                () = answering => Ok(()),
                ended = self.write(sink, unsent_report, unsent, answers) => ended.map_err(explain),
            })
        };
        tokio::try_join!(wire, self.apply(inbox, reports, outbox, on_synced))?.0
    }

    async fn read<'r>(
        &self,
        mut stream: SplitStream<PushSocket>,
        room: &'r Semaphore,
        received: mpsc::UnboundedSender<Received<'r>>,
        asked: &mpsc::Sender<ToAgent>,
    ) -> String {
        loop {
            let text = match stream.next().await {
                Some(Ok(Message::Text(text))) => text,
                Some(Ok(Message::Close(Some(close)))) if !close.reason.is_empty() => {
                    return format!("it closed the connection, saying {:?}", close.reason.as_str());
                }
                Some(Ok(_)) => continue,
                Some(Err(error)) => return explain(error),
                None => return "it closed the connection".to_owned(),
            };
            match (text.len() <= MAX_INLINE_BYTES).then(|| serde_json::from_str(&text)) {
                Some(Ok(ToAgent::Grant { id, reply })) => self.keeper.on_grant(id, reply),
                Some(Ok(question @ (ToAgent::Lookup { .. } | ToAgent::Peek { .. }))) => {
                    let _taken_or_given_up = asked.try_send(question);
                }
                _ => {
                    if let Ok(share) = room.acquire_many(text.len() as u32).await {
                        let _agent_is_stopping = received.send((text, share));
                    }
                }
            }
        }
    }

    /// A send has no timeout. A console that no longer reads finds us silent, and hangs up.
    async fn write(
        &self,
        mut sink: SplitSink<PushSocket, Message>,
        mut report: watch::Receiver<Option<String>>,
        mut unsent: mpsc::Receiver<String>,
        mut answers: mpsc::Receiver<String>,
    ) -> Result<(), Error> {
        let (mut pings, keeper) = (every(PING_EVERY), self.keeper.console());
        let hello = Hello { uptime_ms: Some(self.backlog.uptime_ms()), ..self.hello.clone() };
        let mut texts = Vec::from_iter(encode(&ToConsole::Hello(hello)));
        loop {
            for text in texts.drain(..) {
                sink.feed(Message::text(text)).await?;
            }
            sink.flush().await?;
            tokio::select! {
                _ = pings.tick() => sink.feed(Message::Ping(Default::default())).await?,
                Some(leases) = async { Some(keeper?.take_unsent().await) } => {
                    texts.extend(leases.iter().filter_map(encode));
                }
                Ok(()) = report.changed() => texts.extend(report.borrow_and_update().clone()),
                Some(answer) = answers.recv() => texts.push(answer),
                seconds = self.backlog.next() => {
                    for text in seconds {
                        sink.feed(Message::Text(text)).await?;
                    }
                }
                text = unsent.recv() => match text {
                    Some(text) => texts.push(text),
                    None => break,
                },
            }
        }
        for text in self.backlog.take(usize::MAX) {
            sink.feed(Message::Text(text)).await?;
        }
        sink.send(Message::Close(None)).await
    }

    async fn apply(
        &self,
        mut inbox: mpsc::UnboundedReceiver<Received<'_>>,
        reports: watch::Sender<Option<String>>,
        outbox: mpsc::Sender<String>,
        on_synced: impl FnOnce(usize),
    ) -> Result<(), String> {
        let Self { core, replica, cache, .. } = *self;
        let report = async || {
            let (census, report) = replica.run(|it| (it.census(), it.report())).await;
            let _sent_or_dropped = census.map(|text| outbox.try_send(text));
            if report.is_some() {
                reports.send_replace(report);
            }
        };
        replica.run(Replica::reset).await;
        report().await;
        let (mut ticks, mut seconds) = (every(TICK), every(Duration::from_secs(1)));
        let machines = || core.engine.load().host().position().machines;
        let (mut on_synced, mut cached_machines) = (Some(on_synced), machines());
        loop {
            let (text, _share) = tokio::select! {
                received = inbox.recv() => match received {
                    Some(received) => received,
                    None => return Ok(()),
                },
                _ = ticks.tick() => {
                    report().await;
                    continue;
                }
                _ = seconds.tick() => {
                    // A restart that finds no keeper needs the number of machines.
                    let has_changed = std::mem::replace(&mut cached_machines, machines()) != machines();
                    cache.filter(|_| has_changed && on_synced.is_none()).map(Cache::mark_dirty);
                    continue;
                }
                () = self.stop.cancelled() => {
                    self.meter.run(|it| it.end_second(true)).await;
                    return Ok(());
                }
            };
            match replica.run(move |it| it.apply(&text)).await? {
                MessageEffect::Resume { second } => {
                    core.journal.resend_from(second);
                    self.backlog.on_resume(second);
                }
                MessageEffect::Snapshot { rules } => {
                    self.backlog.on_rules();
                    if let Some(on_synced) = on_synced.take().filter(|_| !inbox.is_closed()) {
                        core.is_connected.store(true, Relaxed);
                        on_synced(rules);
                    }
                    if let Some(cache) = cache {
                        cache.save().await;
                    }
                    report().await;
                }
                MessageEffect::Canary => report().await,
                // Before the first snapshot there may be no rules, which must not be cached.
                MessageEffect::Keeper => {
                    cache.filter(|_| on_synced.is_none()).map(Cache::mark_dirty);
                }
                MessageEffect::Other => {}
            }
        }
    }
}

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        self.0.core.is_connected.store(false, Relaxed);
        self.0.keeper.set_connected(false);
    }
}

fn explain(error: Error) -> String {
    match error {
        Error::Io(error) if error.kind() == ErrorKind::TimedOut => "it stopped answering".into(),
        error => error.to_string(),
    }
}
