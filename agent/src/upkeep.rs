//! The agent's own thread: the link to the console, cluster limits, probes and the log of refusals.
//!
//! It has a runtime to itself, so a drowning service cannot starve the push that would save it.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Interval, MissedTickBehavior};

use crate::core::Core;
use crate::link::Link;
use crate::probe::Probes;
use crate::refusal_log::RefusalLog;
use crate::{clock, cluster};

/// How often readings are taken, and changes of state are reported.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// How long a stopping agent waits to give back its permits and send its last counts.
const FAREWELL: Duration = Duration::from_millis(400);

/// Stops the thread when it is dropped.
pub(crate) struct Upkeep {
    stop: watch::Sender<bool>,
    finished: Mutex<mpsc::Receiver<()>>,
}

pub(crate) struct Stop(watch::Receiver<bool>);

impl Upkeep {
    pub fn start(core: Arc<Core>, link: Option<Link>, mut probes: Probes) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((stop, requested), (running, finished)) = (watch::channel(false), mpsc::channel());
        let work = async move {
            let (stop, mut log, _running) = (Stop(requested), RefusalLog::default(), running);
            probes.watch_stores(&core);
            // The link outlasts cluster limits, which give their permits back over it.
            let (has_left, requested) = watch::channel(false);
            let stop_link = Stop(requested);
            let share = async {
                cluster::run(&core, &stop).await;
                has_left.send_replace(true);
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = share => {}
                // Before the next, so that it can send its last counts if it is connected.
                Some(()) = async { link?.run(&core, &stop_link).await; Some(()) } => {}
                () = stop_link.requested() => {}
                () = tick(&core, probes, &mut log) => {}
            }
            log.write(&core, true);
        };
        std::thread::Builder::new()
            .name("tidegate".into())
            .spawn(move || runtime.block_on(work))?;
        Ok(Self { stop, finished: finished.into() })
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _finished_or_stuck = self.finished.get_mut().recv_timeout(FAREWELL);
    }
}

impl Stop {
    pub async fn requested(&self) {
        drop(self.0.clone().wait_for(|requested| *requested).await);
    }
}

pub(crate) fn every(period: Duration) -> Interval {
    let mut interval = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

async fn tick(core: &Core, mut probes: Probes, log: &mut RefusalLog) {
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        probes.sample(core);
        core.traffic.tick();
        let is_outdated = core.book.lock().review();
        if is_outdated {
            core.change(|_| {});
        }
        core.engine.load_full().maintain(clock::now());
        log.write(core, false);
    }
}
