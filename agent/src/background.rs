//! The agent's own thread, and its jobs.
//!
//! It has a runtime to itself, so an overloaded service cannot starve the push that would save it.
//! Leases and pings pass through it, so it never blocks: whatever touches the disk, the log or the
//! lock of the rules is offloaded.

pub(crate) mod cluster;
pub(crate) mod link;
pub(crate) mod probe;
mod refusal_log;

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_shared::time::Nanos;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::clock;
use crate::logging::LogQueue;
use crate::state::core::Core;
use crate::task::{Offloaded, Stop, TICK, every};
use cluster::KeeperClient;
use link::Link;
use probe::Probes;
use refusal_log::RefusalLog;

/// How long a stopping agent waits to give back its permits and send its last counts, and then
/// how long for its log.
const STOP_TIMEOUT: Duration = Duration::from_millis(400);

/// Stops the thread when it is dropped.
pub(crate) struct Background {
    runtime: Handle,
    stop: Stop,
    finished: Mutex<mpsc::Receiver<()>>,
}

/// Wakes one waiting call from the agent's thread, so that the caller needs no timer of its own.
///
/// It is a task, since Tokio's timers would run the caller's waker where a panic ends the runtime.
pub(crate) struct Timer<'a> {
    runtime: &'a Handle,
    running: Option<(Nanos, JoinHandle<()>)>,
}

struct Jobs {
    core: Arc<Core>,
    link: Option<Link>,
    probes: Probes,
    keeper: Arc<KeeperClient>,
    stop: Stop,
}

impl Background {
    pub fn start(
        core: Arc<Core>,
        link: Option<Link>,
        keeper: KeeperClient,
        probes: Probes,
    ) -> io::Result<Self> {
        let (log, mut writer) = LogQueue::new();
        let offloaded_log = log.clone();
        let runtime = (tokio::runtime::Builder::new_current_thread().enable_all())
            .thread_name("tidegate-work")
            .on_thread_start(move || offloaded_log.use_on_this_thread())
            .build()?;
        let stop = Stop::default();
        let jobs = Jobs { core, link, probes, keeper: keeper.into(), stop: stop.clone() };
        let ((running, finished), handle) = (mpsc::channel(), runtime.handle().clone());
        std::thread::Builder::new().name("tidegate".into()).spawn(move || {
            log.use_on_this_thread();
            runtime.block_on(async {
                tokio::select! {
                    () = jobs.run(&log) => {}
                    () = jobs.core.supervisor.run("log", async || writer.run().await) => {}
                }
            });
            drop((jobs, runtime, running));
        })?;
        Ok(Self { runtime: handle, stop, finished: finished.into() })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.request();
        let _finished_or_stuck = self.finished.get_mut().recv_timeout(STOP_TIMEOUT * 2);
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

impl Jobs {
    /// Runs until the agent stops.
    async fn run(&self, log: &LogQueue) {
        let Self { core, link, probes, keeper, stop } = self;
        let refusals = Offloaded::new((core.clone(), RefusalLog::default()));
        let ticks = core.supervisor.run("tick", async || {
            let mut ticks = every(TICK);
            loop {
                ticks.tick().await;
                refusals.run(|(core, refusals)| tick(core, refusals)).await;
            }
        });
        // The link outlasts cluster limits, which give their permits back over it.
        let stop_link = Stop::default();
        let cluster = async {
            cluster::run(core, keeper, stop).await;
            stop_link.request();
        };
        let link = async {
            if let Some(link) = link {
                link.run(core, keeper, &stop_link).await;
            }
        };
        tokio::select! {
            _ = async { tokio::join!(ticks, probes.run(core)) } => {}
            _ = async { tokio::join!(cluster, link) } => {}
            () = async { stop.requested().await; sleep(STOP_TIMEOUT).await } => {}
        }
        let last_lines = async {
            refusals.run(|(core, refusals)| refusals.write(core, true)).await;
            log.flush().await;
        };
        let _written_or_stuck = timeout(STOP_TIMEOUT, last_lines).await;
    }
}

fn tick(core: &Core, refusals: &mut RefusalLog) {
    core.sampler.tick();
    let is_outdated = core.rule_set.lock().review();
    if is_outdated {
        core.change(|_| {});
    }
    core.engine.load_full().maintain(clock::now());
    refusals.write(core, false);
}
