//! One connection to the console.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tidegate_shared::protocol::cluster::Reply;
use tidegate_shared::protocol::{
    Body, Counts, DEAD_AFTER, PING_EVERY, Report, Stats, ToAgent, ToConsole,
};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::Link;
use super::heard::Heard;
use crate::clock;
use crate::cluster::Errand;
use crate::core::Core;
use crate::upkeep::{Stop, TICK, every};

pub(super) type Socket = WebSocketStream<Heard>;

pub(super) struct Session<'a> {
    link: &'a Link,
    core: &'a Core,
    socket: Socket,
    /// The shared part of the snapshot that comes next.
    body: Option<Body>,
    is_synced: bool,
    reported: Report,
    /// Each rule's totals when they were last sent.
    counted: HashMap<String, Counts>,
    /// By id: where the replies to requests for permits go.
    awaited: HashMap<u64, oneshot::Sender<Reply>>,
    last_id: u64,
    next_census: Instant,
    /// The number of machines that the cache holds.
    cached_machines: u32,
}

impl<'a> Session<'a> {
    pub fn new(link: &'a Link, core: &'a Core, socket: Socket) -> Self {
        Self {
            link,
            core,
            socket,
            body: None,
            is_synced: false,
            reported: Report::default(),
            counted: HashMap::new(),
            awaited: HashMap::new(),
            last_id: 0,
            next_census: Instant::now(),
            cached_machines: core.engine.load().host().position().machines,
        }
    }

    /// Runs until the agent stops, or says why the connection ended first.
    pub async fn run(mut self, stop: &Stop) -> Result<(), String> {
        self.send(&ToConsole::Hello(self.link.hello.clone())).await?;
        self.report(self.core.report()).await?;
        // What happened while the console was away would look like one second's traffic.
        self.take_stats();
        let (mut ticks, mut seconds, mut pings) =
            (every(TICK), every(Duration::from_secs(1)), every(PING_EVERY));
        let keeper = self.core.keeper.console();
        loop {
            tokio::select! {
                biased;
                frame = self.socket.next() => {
                    self.receive(frame.ok_or("it closed the connection")?.map_err(|error| error.to_string())?).await?;
                }
                () = stop.requested() => {
                    let stats = self.take_stats();
                    return self.send(&ToConsole::Stats(stats.into())).await;
                }
                _ = pings.tick() => self.send_frame(Message::Ping(Default::default())).await?,
                _ = ticks.tick() => {
                    if self.socket.get_ref().at.elapsed() > DEAD_AFTER {
                        return Err("it stopped answering".to_owned());
                    }
                    let report = self.core.report();
                    if report != self.reported {
                        self.report(report).await?;
                    }
                    self.take_census().await?;
                }
                _ = seconds.tick() => {
                    let stats = self.take_stats();
                    if stats != Stats::default() {
                        self.send(&ToConsole::Stats(stats.into())).await?;
                    }
                    self.awaited.retain(|_, reply_to| !reply_to.is_closed());
                    self.cache_machines();
                }
                Some(errands) = async { Some(keeper?.take_errands().await) } => {
                    for Errand { request, reply_to } in errands {
                        self.last_id += 1;
                        self.awaited.insert(self.last_id, reply_to);
                        self.send(&ToConsole::Lease { id: self.last_id, request }).await?;
                    }
                }
            }
        }
    }

    async fn receive(&mut self, frame: Message) -> Result<(), String> {
        let text = match frame {
            Message::Text(text) => text,
            Message::Close(Some(close)) if !close.reason.is_empty() => {
                return Err(format!(
                    "it closed the connection, saying {:?}",
                    close.reason.as_str()
                ));
            }
            _ => return Ok(()),
        };
        // The parser's own message could quote a canary.
        match serde_json::from_str(&text)
            .map_err(|_| "it sent a message that this agent cannot read")?
        {
            ToAgent::Body(body) => self.body = Some(body),
            ToAgent::Snapshot(snapshot) => {
                let body = self.body.take().filter(|body| body.id == snapshot.id);
                let body = body.ok_or("it sent a snapshot without its body")?;
                self.core.change(|book| book.apply(&body, &snapshot));
                if !std::mem::replace(&mut self.is_synced, true) {
                    let Link { console, app, hello, .. } = self.link;
                    self.core.is_connected.store(true, Relaxed);
                    tracing::info!(?app, machine = ?hello.machine, rules = body.rules.len(), "connected to {}", console.url);
                }
                self.take_census().await?;
                if let Some(cache) = &self.link.cache {
                    cache.save(self.core).await;
                }
                self.report(self.core.report()).await?;
            }
            ToAgent::Canary(canary) => {
                self.core.change(|book| book.start_canary(canary));
                self.take_census().await?;
                self.report(self.core.report()).await?;
            }
            ToAgent::Grant { id, reply } => {
                let _given_up = self.awaited.remove(&id).map(|reply_to| reply_to.send(reply));
            }
            ToAgent::Census(census) => {
                self.core.engine.load().members().for_each(|it| it.membership().on_census(&census));
            }
            ToAgent::Unknown => {}
        }
        Ok(())
    }

    /// A store knows nothing of a machine that has never reached it, but the console does.
    async fn take_census(&mut self) -> Result<(), String> {
        let engine = self.core.engine.load_full();
        if self.core.keeper.console().is_some()
            || Instant::now() < self.next_census
            || engine.members().next().is_none()
        {
            return Ok(());
        }
        // Each census costs the console time for every machine.
        let pause = Duration::from_millis(5) * engine.host().position().machines;
        self.next_census = Instant::now() + pause.max(Duration::from_secs(1));
        self.send(&ToConsole::Census).await
    }

    /// Keeps the number of machines for a restart that finds no keeper.
    fn cache_machines(&mut self) {
        let machines = self.core.engine.load().host().position().machines;
        let has_changed = std::mem::replace(&mut self.cached_machines, machines) != machines;
        if let Some(cache) = self.link.cache.as_ref().filter(|_| has_changed && self.is_synced) {
            cache.begin_saving(self.core);
        }
    }

    fn take_stats(&mut self) -> Stats {
        let book = self.core.book.lock();
        self.counted.retain(|id, _| book.pages.contains_key(id));
        let mut stats = Stats::default();
        for (id, page) in &book.pages {
            let (total, before) =
                (page.counters.read(), self.counted.get(id).copied().unwrap_or_default());
            if total != before {
                self.counted.insert(id.clone(), total);
                stats.rules.insert(id.clone(), total - before);
                let keys = page.counters.take_keys();
                stats.rule_keys.extend((!keys.is_empty()).then(|| (id.clone(), keys)));
            }
            let answers = page.counters.take_answers();
            stats.rule_answers.extend((answers.calls > 0).then(|| (id.clone(), answers)));
        }
        self.core.traffic.report(&mut stats);
        let (engine, now) = (self.core.engine.load(), clock::now());
        for running in engine.rules() {
            let usage = Vec::from_iter(running.usage(now).filter(|it| it.own > 0 || it.all > 0));
            stats.rule_usage.extend((!usage.is_empty()).then(|| (running.id().to_owned(), usage)));
        }
        (stats.heap_mb, stats.cpu_percent) = engine.host().latest();
        stats
    }

    async fn report(&mut self, report: Report) -> Result<(), String> {
        self.reported = report.clone();
        self.send(&ToConsole::Report(report)).await
    }

    async fn send(&mut self, message: &ToConsole) -> Result<(), String> {
        let text = serde_json::to_string(message).map_err(|error| error.to_string())?;
        self.send_frame(Message::text(text)).await
    }

    async fn send_frame(&mut self, frame: Message) -> Result<(), String> {
        let sent = timeout(DEAD_AFTER, self.socket.send(frame)).await;
        sent.map_err(|_| "it stopped reading")?.map_err(|error| error.to_string())
    }
}
