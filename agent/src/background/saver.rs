//! Saves the counts every few seconds, and once more when the agent stops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use crate::logging::log;
use crate::state::core::Core;
use crate::task::Offloaded;

/// The pause between two saves grows with the time that one takes. Even the longest leaves a crash
/// less than 10 seconds to forget.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How long a stopping agent waits for the disk.
pub(super) const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Saver(Offloaded<Attempts>);

struct Attempts {
    core: Arc<Core>,
    is_failing: bool,
}

impl Saver {
    pub fn new(core: Arc<Core>) -> Self {
        Self(Offloaded::new(Attempts { core, is_failing: false }))
    }

    pub async fn run(&self) {
        let mut took = Duration::ZERO;
        loop {
            sleep((took * 50).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let began = Instant::now();
            self.0.run(|attempts| attempts.save(false)).await;
            took = began.elapsed();
        }
    }

    pub async fn finish(&self) {
        if timeout(LAST_SAVE_TIMEOUT, self.0.run(|attempts| attempts.save(true))).await.is_err() {
            log!(warn, "the disk is slow, so the counts of the last seconds may not be saved");
        }
    }
}

impl Attempts {
    /// A failure is logged once. The counts hold whether or not the disk has them.
    fn save(&mut self, is_last: bool) {
        let Some(file) = self.core.counts.get() else { return };
        let saved = file.save(&self.core.engine, is_last);
        let dir = file.dir.path.display().to_string();
        match (std::mem::replace(&mut self.is_failing, saved.is_err()), saved) {
            (false, Err(error)) => {
                log!(warn, "cannot save the counts in {dir}: {error}; trying again")
            }
            (true, Ok(())) => log!(info, "the counts in {dir} are up to date again"),
            _ => {}
        }
    }
}
