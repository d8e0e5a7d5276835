//! The agent's own thread, and its jobs.
//!
//! It has a runtime to itself, so an overloaded service cannot starve the push that would save it.
//! Leases and pings pass through it, so it never blocks: whatever touches the disk, the log or the
//! lock of the rules is offloaded.

pub(crate) mod cluster;
pub(crate) mod link;
pub(crate) mod probe;
mod refusal_log;
mod saver;

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::{OptionFuture, join, join3};
use parking_lot::Mutex;
use tidegate_shared::time::Nanos;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::clock;
use crate::logging::LogQueue;
use crate::state::core::Core;
use crate::task::{Offloaded, start_thread};
use cluster::KeeperClient;
use link::Link;
use probe::Probes;
use refusal_log::RefusalLog;
use saver::{LAST_SAVE_TIMEOUT, Saver};

/// How long a stopping agent waits to give back its permits and send its last counts, and then
/// how long for its log.
const STOP_TIMEOUT: Duration = Duration::from_millis(400);

/// Stops the thread when it is dropped.
pub(crate) struct Background {
    runtime: Handle,
    stop: CancellationToken,
    stop_timeout: Duration,
    finished: Mutex<Option<mpsc::Receiver<()>>>,
}

/// Wakes one waiting call from the agent's thread, so that the caller needs no timer of its own.
///
/// It is a task, since Tokio's timers would run the caller's waker where a panic ends the runtime.
pub(crate) struct Timer<'a> {
    runtime: &'a Handle,
    running: Option<(Nanos, JoinHandle<()>)>,
}

impl Background {
    pub fn start(
        core: Arc<Core>,
        link: Option<Link>,
        keeper: KeeperClient,
        probes: Probes,
    ) -> io::Result<Self> {
        let (log, mut writer) = LogQueue::new();
        let (mut runtime, offloaded_log) = (Builder::new_current_thread(), log.clone());
        runtime.thread_name("tidegate-work");
        runtime.on_thread_start(move || offloaded_log.use_on_this_thread());
        let (stop, (running, finished)) = (CancellationToken::new(), mpsc::channel());
        let to_save = core.counts.get().map_or(Duration::ZERO, |_| LAST_SAVE_TIMEOUT);
        let (stopping, stop_timeout) = (stop.clone(), STOP_TIMEOUT * 2 + to_save);
        let runtime = start_thread("tidegate".into(), &mut runtime, move |runtime| {
            log.use_on_this_thread();
            runtime.block_on(async {
                tokio::select! {
                    () = run_jobs(&core, link, keeper.into(), probes, &stopping, &log) => {}
                    () = core.supervisor.run("log", async || writer.run().await) => {}
                }
            });
            drop((core, runtime, running));
        })?;
        Ok(Self { runtime, stop, stop_timeout, finished: Some(finished).into() })
    }

    pub fn stop(&self) {
        self.stop.cancel();
        if let Some(finished) = self.finished.lock().take() {
            let _finished_or_stuck = finished.recv_timeout(self.stop_timeout);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<'a> Timer<'a> {
    pub fn new(background: &'a Background) -> Self {
        Self { runtime: &background.runtime, running: None }
    }

    /// An earlier sleep that was dropped goes on if it ends soon enough. Every answer from a keeper
    /// wakes every call that waits for one, and each would otherwise start a task again.
    pub async fn sleep_at_most(&mut self, time: Nanos) {
        let until = clock::now() + time;
        let too_late = self.running.take_if(|(ends, _)| *ends > until + Nanos::millis(1));
        too_late.inspect(|(_, task)| task.abort());
        let start = || (until, self.runtime.spawn(async move { sleep(time.into()).await }));
        drop((&mut self.running.get_or_insert_with(start).1).await);
        self.running = None;
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.running.take().inspect(|(_, task)| task.abort());
    }
}

/// Runs until the agent stops.
async fn run_jobs(
    core: &Arc<Core>,
    link: Option<Link>,
    keeper: Arc<KeeperClient>,
    probes: Probes,
    stop: &CancellationToken,
    log: &LogQueue,
) {
    let refusals = Offloaded::new((core.clone(), RefusalLog::default()));
    let ticks = core.supervisor.run("tick", async || refusals.run_at_each_tick(tick).await);
    // The link outlasts cluster limits, which give their permits back over it.
    let stop_link = CancellationToken::new();
    let cluster = async {
        cluster::run(core, &keeper, stop).await;
        stop_link.cancel();
    };
    let link = OptionFuture::from(link.as_ref().map(|link| link.run(core, &keeper, &stop_link)));
    let saver = core.counts.get().map(|_| Saver::new(core.clone()));
    let saving = saver.as_ref().map(|it| core.supervisor.run("counts", async || it.run().await));
    tokio::select! {
        _ = join3(ticks, probes.run(core), OptionFuture::from(saving)) => {}
        _ = join(cluster, link) => {}
        () = async { stop.cancelled().await; sleep(STOP_TIMEOUT).await } => {}
    }
    // After cluster limits have given their permits back, or the next process would spend those too.
    OptionFuture::from(saver.as_ref().map(Saver::finish)).await;
    let last_lines = async {
        refusals.run(|(core, refusals)| refusals.write(core, true)).await;
        log.flush().await;
    };
    let _written_or_stuck = timeout(STOP_TIMEOUT, last_lines).await;
}

fn tick((core, refusals): &mut (Arc<Core>, RefusalLog)) {
    core.sampler.tick();
    let is_outdated = core.rule_set.lock().review();
    if is_outdated {
        core.change(|_| {});
    }
    core.read_time_of_day();
    core.engine.load_full().maintain(clock::now());
    refusals.write(core, false);
}
