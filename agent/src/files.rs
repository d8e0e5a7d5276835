//! Tells whether a path still leads to the same bytes, without reading them.

#[cfg(feature = "sidecar")]
pub(crate) mod watch;

use std::path::Path;
use std::time::SystemTime;

#[derive(Clone, PartialEq)]
pub(crate) struct FileVersion {
    length: u64,
    modified: Option<SystemTime>,
    /// The device, the inode and when that last changed. `cp -p` and builds set the time above.
    #[cfg(unix)]
    inode: (u64, u64, i64, i64),
}

impl FileVersion {
    /// `None` for what is missing, and for a pipe, which can be read only once.
    pub fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self {
            length: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.dev(), file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }
}
