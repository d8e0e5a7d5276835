//! What the agent's asynchronous code shares: threads, ticks, and ways to do what blocks without
//! holding up a runtime.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::{Instant, Interval, MissedTickBehavior, timeout};

/// How often readings are taken, and changes of state are reported.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// How long anything waits for the disk, if it can go on without it.
pub(crate) const DISK_TIMEOUT: Duration = Duration::from_millis(500);

/// State that is only worked on through [`offload`]. One piece of work runs at a time, even if
/// nobody waits for it any more, so work keeps its order and a hung disk takes one thread.
pub(crate) struct Offloaded<S>(Arc<tokio::sync::Mutex<S>>);

/// A value that is read from its file again whenever it is needed.
pub(crate) struct Reloaded<T> {
    latest: Arc<Mutex<T>>,
    reload: Option<Offloaded<Reload<T>>>,
}

/// Gives the new value, if there is one.
pub(crate) type Reload<T> = Box<dyn FnMut() -> Option<T> + Send>;

/// Starts a thread that gets a runtime to itself. The thread comes first, since a runtime that found
/// none would be dropped here, and that panics if the caller is asynchronous.
pub(crate) fn start_thread(
    name: String,
    runtime: &mut Builder,
    work: impl FnOnce(Runtime) + Send + 'static,
) -> io::Result<Handle> {
    let (give, take) = mpsc::channel();
    std::thread::Builder::new().name(name).spawn(move || take.recv().map(work))?;
    let runtime = runtime.enable_all().build()?;
    let handle = runtime.handle().clone();
    let _thread_waits_for_it = give.send(runtime);
    Ok(handle)
}

pub(crate) fn every(period: Duration) -> Interval {
    let mut interval = tokio::time::interval_at(Instant::now() + period, period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

/// Runs `work` on a thread that may block. If it panics, so does the caller.
pub(crate) async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_ending)) => std::future::pending().await,
    }
}

impl<S: Send + 'static> Offloaded<S> {
    pub fn new(state: S) -> Self {
        Self(Arc::new(state.into()))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> T {
        let mut state = self.0.clone().lock_owned().await;
        offload(move || work(&mut state)).await
    }

    pub async fn run_at_each_tick(&self, work: fn(&mut S)) {
        let mut ticks = every(TICK);
        loop {
            ticks.tick().await;
            self.run(work).await;
        }
    }
}

impl<T: Clone + Send + 'static> Reloaded<T> {
    pub fn new(first: T, reload: Option<Reload<T>>) -> Self {
        Self { latest: Arc::new(first.into()), reload: reload.map(Offloaded::new) }
    }

    /// If the disk is slow, this is the last value that it gave.
    pub async fn get(&self) -> T {
        if let Some(reload) = &self.reload {
            let latest = self.latest.clone();
            let reloading = reload.run(move |reload| reload().map(|new| *latest.lock() = new));
            let _done_or_still_going = timeout(DISK_TIMEOUT, reloading).await;
        }
        self.latest()
    }

    pub fn latest(&self) -> T {
        self.latest.lock().clone()
    }
}
