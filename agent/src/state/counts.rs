//! The file in which counts, bans and breakers outlive the agent.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufReader, ErrorKind, Write};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate_shared::engine::{Clocks, Engine, Host, SavedCounts};
use tidegate_shared::time::Nanos;

use super::state_dir::{COUNTS, StateDir};
use crate::clock;
use crate::logging::log;

/// A file whose counts have not changed is written this often, for the sake of its clocks.
const REFRESH_AFTER: Nanos = Nanos::seconds(60);

pub(crate) struct CountsFile {
    pub dir: StateDir,
    stage: Mutex<Stage>,
}

enum Stage {
    /// The agent has no rules yet, so it must not replace what the last process saved.
    Waiting(Option<SavedCounts<BufReader<File>>>),
    /// The digest of the counts that were last written, and when that was.
    Saving(Option<(u64, Nanos)>),
}

/// Hashes what it is given, and keeps none of it.
#[derive(Default)]
struct Digest(DefaultHasher);

impl CountsFile {
    pub fn open(dir: StateDir, host: &Host) -> Self {
        let file = File::open(dir.path.join(COUNTS));
        let saved = file.and_then(|file| SavedCounts::open(BufReader::new(file), host));
        let saved = saved.map_err(|error| warn_of_loss(&dir, &error)).ok();
        Self { dir, stage: Stage::Waiting(saved).into() }
    }

    /// Gives the first engine that has rules their counts, before it decides any call. No save
    /// begins until the result is dropped.
    pub fn restore_once(&self, engine: &Engine) -> impl Drop + use<'_> {
        let mut stage = self.stage.lock();
        if let Stage::Waiting(saved) = &mut *stage {
            if let Some(Err(error)) = saved.take().map(|saved| saved.restore(engine, clocks())) {
                warn_of_loss(&self.dir, &error);
            }
            *stage = Stage::Saving(None);
        }
        stage
    }

    /// Writes the file, if the counts have changed or this `is_last`.
    pub fn save(&self, engine: &ArcSwap<Engine>, is_last: bool) -> io::Result<()> {
        let Stage::Saving(written) = *self.stage.lock() else { return Ok(()) };
        let (engine, mut digest, now) = (engine.load_full(), Digest::default(), clock::now());
        if !is_last {
            engine.save(Clocks::default(), &mut digest)?;
            if written
                .is_some_and(|(same, at)| same == digest.0.finish() && now < at + REFRESH_AFTER)
            {
                return Ok(());
            }
        }
        self.dir.replace(COUNTS, |file| engine.save(clocks(), file))?;
        *self.stage.lock() = Stage::Saving(Some((digest.0.finish(), now)));
        Ok(())
    }
}

fn warn_of_loss(dir: &StateDir, error: &io::Error) {
    if error.kind() != ErrorKind::NotFound {
        let (path, error) = (dir.path.join(COUNTS).display().to_string(), error.to_string());
        log!(warn, "cannot use all of {path}: {error}; the counts that it held start again");
    }
}

fn clocks() -> Clocks {
    Clocks { now: clock::now(), wall: clock::wall(), boot: boot() }
}

/// Only Linux says.
fn boot() -> Option<(u64, Nanos)> {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let id = u128::from_str_radix(&id.trim().replace('-', ""), 16).ok()?;
    let uptime = std::fs::read_to_string("/proc/uptime").ok()?;
    let since = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    Some((id as u64, since.into()))
}

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
