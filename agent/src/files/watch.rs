//! Reads files again when they change, and on SIGHUP.
//!
//! It looks at the path now and then. Notifications follow an inode, and so miss a rename, a
//! symbolic link that Kubernetes swaps, and any change on a network file system.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::FileVersion;
use crate::StartError;
use crate::signals::Sighups;
use crate::task::{every, offload};

/// A change is read once it has stood this long, so that a file is not caught half written.
const POLL_PERIOD: Duration = Duration::from_millis(500);

pub(crate) struct FileWatch {
    files: Vec<PathBuf>,
    read: Vec<Option<FileVersion>>,
    sighups: Sighups,
}

impl FileWatch {
    /// Call it before the first read, so that a change during start-up is not missed.
    pub fn start(setting: &'static str, files: &[PathBuf]) -> Result<Self, StartError> {
        let deaf = |error| StartError::new(setting, format!("cannot listen for SIGHUP: {error}"));
        let sighups = Sighups::listen().map_err(deaf)?;
        Ok(Self { files: files.to_vec(), read: versions(files), sighups })
    }

    pub async fn run(mut self, reload: impl Fn() + Send + Sync + 'static) {
        let (reload, mut polls, mut seen) =
            (Arc::new(reload), every(POLL_PERIOD), self.read.clone());
        loop {
            let is_asked = tokio::select! {
                () = self.sighups.next() => true,
                _ = polls.tick() => false,
            };
            // This thread accepts connections, and a disk can be slow, or a file large.
            let files = self.files.clone();
            let now = offload(move || versions(&files)).await;
            if is_asked || (now == seen && now != self.read) {
                self.read.clone_from(&now);
                let reload = reload.clone();
                drop(tokio::task::spawn_blocking(move || reload()).await);
            }
            seen = now;
        }
    }
}

fn versions(files: &[PathBuf]) -> Vec<Option<FileVersion>> {
    files.iter().map(|file| FileVersion::of(file)).collect()
}
