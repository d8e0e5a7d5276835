//! Heavy work, kept off the threads that push and done a few at a time.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use tokio::sync::{Notify, Semaphore};

use crate::model::error::Result;

/// For diffs and exports. The largest rules file takes seconds, and many times its size in memory.
pub(crate) static FILES: BlockingPool = BlockingPool::new(1);
/// For files that are to be applied, which wait for no diff or export.
pub(crate) static APPLIES: BlockingPool = BlockingPool::new(2);

pub(crate) struct BlockingPool(Semaphore);

impl BlockingPool {
    pub const fn new(at_once: usize) -> Self {
        Self(Semaphore::const_new(at_once))
    }

    pub async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let permit = self.0.acquire().await;
        // The task holds the permit, since it goes on if the caller hangs up.
        Ok(tokio::task::spawn_blocking(|| (work(), permit).0).await?)
    }

    /// Takes a place only while `work` computes, so one that waits for the database keeps no other
    /// waiting.
    pub async fn drive<T: Send + 'static>(
        &'static self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let (mut work, woken) = (Box::pin(work), Arc::new(Woken(Notify::new())));
        loop {
            let waker = Waker::from(woken.clone());
            let step = move || (work.as_mut().poll(&mut Context::from_waker(&waker)), work);
            match self.run(step).await? {
                (Poll::Ready(done), _) => return Ok(done),
                (Poll::Pending, rest) => work = rest,
            }
            woken.0.notified().await;
        }
    }
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
