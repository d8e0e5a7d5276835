//! Starts a job of the agent's thread again after a panic. The other jobs go on meanwhile, and
//! rules, counts and canaries belong to none of them.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::logging::log;

/// The pause doubles for as long as the job keeps failing.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Supervisor {
    pub restarts: AtomicU64,
    /// The jobs that are in their pause. Several can have one name.
    down: Mutex<Vec<&'static str>>,
}

impl Supervisor {
    /// Runs `work` until it ends without a panic.
    pub async fn run(&self, job: &'static str, mut work: impl AsyncFnMut()) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(panic) = AssertUnwindSafe(work()).catch_unwind().await else { return };
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            self.down.lock().push(job);
            self.restarts.fetch_add(1, Relaxed);
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let cause = text.or(panic.downcast_ref().copied()).map(str::to_owned);
            log!(error, job, cause, "a job panicked, and starts again; the rules in force stay");
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            let mut down = self.down.lock();
            down.iter().position(|other| *other == job).map(|index| down.remove(index));
        }
    }

    pub fn down(&self) -> Vec<&'static str> {
        let mut down = self.down.lock().clone();
        down.sort_unstable();
        down.dedup();
        down
    }
}
