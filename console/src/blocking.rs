//! Heavy work, kept off the threads that push and done a few at a time.

use tokio::sync::Semaphore;

use crate::model::error::Result;

/// The largest rules file takes seconds, and many times its size in memory.
pub(crate) static FILES: BlockingPool = BlockingPool::new(2);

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
}
