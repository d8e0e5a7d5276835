//! `--state-dir`: where the agent keeps what is to outlive it.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::StartError;

pub(crate) const CACHE: &str = "cache.json";
pub(crate) const COUNTS: &str = "counts.bin";

#[derive(Clone)]
pub(crate) struct StateDir {
    pub path: PathBuf,
    /// A file is written under a name with this in it, before it takes its own.
    process: String,
}

impl StateDir {
    /// Proves now that the directory can be written, not at the first push. A full disk is no
    /// mistake in the settings, and must not keep the service from starting.
    pub fn open(path: &Path, process: &str) -> Result<Self, StartError> {
        let dir = Self { path: path.to_owned(), process: process.to_owned() };
        dir.remove_unfinished();
        let proof =
            dir.create(CACHE).map(drop).and_then(|()| fs::remove_file(dir.unfinished(CACHE)));
        if let Err(kind) = proof.map_err(|error| error.kind())
            && !matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        {
            let why = format!("cannot write to {}: {kind}", path.display());
            return Err(StartError::new("state-dir", why));
        }
        Ok(dir)
    }

    /// Replaces a file in one step, or leaves it as it was.
    pub fn replace(
        &self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let unfinished = self.unfinished(name);
        let written = self.create(name).map(BufWriter::new).and_then(|mut file| {
            write(&mut file)?;
            file.into_inner()?.sync_data()
        });
        (written.and_then(|()| fs::rename(&unfinished, self.path.join(name))))
            .inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }

    fn create(&self, name: &str) -> io::Result<File> {
        fs::create_dir_all(&self.path)?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.write(true).create(true).truncate(true).open(self.unfinished(name))
    }

    fn unfinished(&self, name: &str) -> PathBuf {
        self.path.join(format!("{name}.{}", self.process))
    }

    /// Each crash in the middle of a write would otherwise leave a file for good.
    fn remove_unfinished(&self) {
        for path in fs::read_dir(&self.path).into_iter().flatten().flatten().map(|it| it.path()) {
            let is_ours = path.file_stem().is_some_and(|stem| stem == CACHE || stem == COUNTS);
            let process = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
            if is_ours
                && process.len() == self.process.len()
                && u128::from_str_radix(process, 16).is_ok()
            {
                drop(fs::remove_file(path));
            }
        }
    }
}
