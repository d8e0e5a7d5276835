//! Saves totals and records of refusals in batches, and reads them back. The console runs on
//! without its history file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::clock;
use crate::database::history::{Batch, HistoryFile, Recorded};
use crate::database::{FileError, beside};
use crate::fleet::Hub;
use crate::model::error::Error;
use crate::model::floor;

pub(crate) const DEFAULT_CAP_MB: u32 = 256;
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// However many searches ask for it.
const SAVE_AT_MOST_EVERY: Duration = Duration::from_millis(250);
const TRIM_EVERY: Duration = Duration::from_secs(60);
/// A reader that has waited this long makes do with what memory holds.
const PATIENCE: Duration = Duration::from_secs(2);
/// A search that has waited this long for a save makes do with the one before it.
const SAVE_PATIENCE: Duration = Duration::from_millis(500);
/// For its turn among such searches.
const SEARCH_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct TrafficHistory {
    path: PathBuf,
    cap_bytes: u64,
    /// Held from taking a batch until it is written, so a reader meets each call exactly once.
    state: Mutex<State>,
    removed_apps: parking_lot::Mutex<BTreeSet<String>>,
    /// Asks for the next batch now.
    hurry: Notify,
    /// Signals that a batch has been taken.
    taken: watch::Sender<()>,
    /// Held by the one search that reads beside a save.
    searching: Mutex<()>,
}

#[derive(Default)]
struct State {
    file: Option<HistoryFile>,
    /// So that a lasting fault is logged once.
    is_failing: bool,
    trimmed_at: Option<Instant>,
    /// Whether the apps have been loaded, so that any other app's records can go.
    knows_apps: bool,
}

impl TrafficHistory {
    pub async fn beside(database: &Path, cap_mb: u32) -> Self {
        let (path, cap_bytes) = (beside(database, "-history"), u64::from(cap_mb) << 20);
        let (state, removed_apps, hurry, taken, searching) = Default::default();
        let history = Self { path, cap_bytes, state, removed_apps, hurry, taken, searching };
        history.save(Vec::new).await;
        history
    }

    /// Tells an app that has just been loaded which of its agents' seconds the file has.
    pub async fn resume(&self, hub: &Hub) {
        let progress = match &mut self.state.lock().await.file {
            Some(file) => file.progress(hub.name()).await.ok(),
            None => None,
        };
        hub.traffic().resume(progress);
    }

    /// The rows go with the next batch, so removing an app does not wait for this file either.
    pub fn remove_app(&self, app: &str) {
        self.removed_apps.lock().insert(app.to_owned());
    }

    /// The totals of a rule, or of the app if `id` is empty, up to the latest message. None if the
    /// file cannot be read.
    pub async fn read(
        &self,
        hub: &Hub,
        id: &str,
        seconds: Range<i64>,
        step: i64,
    ) -> Option<Recorded> {
        let mut state = timeout(PATIENCE, self.state.lock()).await.ok()?;
        let file = state.file.as_mut()?;
        let mut recorded = Recorded::default();
        if !self.removed_apps.lock().contains(hub.name()) {
            match file.read(hub.name(), id, seconds.clone(), step).await {
                Ok(saved) => recorded = saved,
                Err(error) => {
                    self.give_up(&mut state, error.into()).await;
                    return None;
                }
            }
        }
        let Recorded { points, heard } = hub.traffic().unsaved(id);
        for (at, sample) in points.iter().filter(|it| seconds.contains(it.0)) {
            recorded.points.entry(floor(*at, step)).or_default().merge(sample);
        }
        for (at, count) in heard.iter().filter(|it| seconds.contains(it.0)) {
            *recorded.heard.entry(floor(*at, step)).or_default() += count;
        }
        Some(recorded)
    }

    /// Also says whether the file had every record that the app's agents have sent. It may not
    /// have in a flood, or on a full disk.
    pub async fn read_refusals<T>(
        &self,
        hub: &Hub,
        read: impl AsyncFnOnce(&mut HistoryFile) -> sqlx::Result<T>,
    ) -> Result<(T, bool), Error> {
        let unavailable = |why| Error::Unavailable(format!("Refusals cannot be searched: {why}"));
        let broken = || unavailable("the console cannot use its history file. Its log says why.");
        let mut taken = self.taken.subscribe();
        let saved = async {
            if hub.traffic().has_unsaved_refusals() {
                self.hurry.notify_one();
                let _sender_lives_as_long = taken.changed().await;
            }
            self.state.lock().await
        };
        if let Ok(mut state) = timeout(SAVE_PATIENCE, saved).await
            && let Some(file) = &mut state.file
        {
            return match read(file).await {
                Ok(found) => Ok((found, true)),
                Err(error) => {
                    self.give_up(&mut state, error.into()).await;
                    Err(broken())
                }
            };
        }
        let turn = timeout(SEARCH_PATIENCE, self.searching.lock()).await;
        let _turn = turn.map_err(|_| unavailable("too many searches are waiting. Try again."))?;
        let mut file = HistoryFile::as_last_saved(&self.path).await.map_err(|_| broken())?;
        let found = read(&mut file).await;
        file.close().await;
        Ok((found.map_err(|_| broken())?, false))
    }

    /// Saves the traffic of all `hubs` in one transaction each time, until `stop`, and once more.
    pub async fn run(&self, hubs: impl Fn() -> Vec<Hub>, stop: &CancellationToken) {
        self.state.lock().await.knows_apps = true;
        let pause = async || {
            tokio::time::sleep(SAVE_AT_MOST_EVERY).await;
            let _is_due = timeout(SAVE_EVERY - SAVE_AT_MOST_EVERY, self.hurry.notified()).await;
        };
        while stop.run_until_cancelled(pause()).await.is_some() {
            self.save(&hubs).await;
        }
        self.save(&hubs).await;
        if let Some(file) = self.state.lock().await.file.take() {
            file.close().await;
        }
    }

    async fn save(&self, hubs: impl FnOnce() -> Vec<Hub>) {
        let mut state = self.state.lock().await;
        match self.write(&mut state, hubs).await {
            Ok(()) => state.is_failing = false,
            Err(error) => self.give_up(&mut state, error).await,
        }
    }

    async fn write(
        &self,
        state: &mut State,
        hubs: impl FnOnce() -> Vec<Hub>,
    ) -> Result<(), FileError> {
        let removed = self.removed_apps.lock().clone();
        // Taken even if it cannot be written, or a lasting fault would fill memory.
        let unsaved = |hub: &Hub| (hub.name().to_owned(), hub.traffic().take_unsaved());
        let hubs = hubs();
        let batch = Vec::from_iter(hubs.iter().map(unsaved));
        self.taken.send_replace(());
        let file = match self.add(&mut state.file, &removed, &batch).await {
            Ok(file) => file,
            Err(error) => {
                hubs.iter().zip(batch).for_each(|(hub, it)| hub.traffic().note_lost(it.1.refusals));
                return Err(error);
            }
        };
        let is_due = state.trimmed_at.is_none_or(|at| at.elapsed() >= TRIM_EVERY);
        if is_due {
            state.trimmed_at = Some(Instant::now());
            file.trim(clock::now().as_second()).await?;
        }
        if state.knows_apps {
            if is_due || !removed.is_empty() {
                let apps = Vec::from_iter(hubs.iter().map(|hub| hub.app().number()));
                file.keep_refusals_of(&apps).await?;
            }
            file.expire_refusals(clock::now().as_millisecond()).await?;
        }
        Ok(file.shrink_to(self.cap_bytes).await?)
    }

    async fn add<'f>(
        &self,
        file: &'f mut Option<HistoryFile>,
        removed: &BTreeSet<String>,
        batch: &[(String, Batch)],
    ) -> Result<&'f mut HistoryFile, FileError> {
        if let Some(deleted) = file.take_if(|_| !self.path.exists()) {
            deleted.close().await;
        }
        let file = match file {
            Some(file) => file,
            none => none.insert(HistoryFile::open(&self.path).await?),
        };
        for app in removed {
            file.remove_app(app).await?;
            self.removed_apps.lock().remove(app);
        }
        file.add(batch).await?;
        Ok(file)
    }

    /// Closes the file, which the next batch opens again, or starts anew if it was damaged.
    async fn give_up(&self, state: &mut State, error: FileError) {
        if let Some(file) = state.file.take() {
            file.close().await;
        }
        let (path, broken) = (self.path.display(), beside(&self.path, ".broken"));
        if error.is_damage() && std::fs::rename(&self.path, &broken).is_ok() {
            let broken = broken.display();
            tracing::warn!("history starts anew, and {broken} is the old file: {error}");
        } else if !std::mem::replace(&mut state.is_failing, true) {
            tracing::warn!("history is kept only in memory until {path} can be used: {error}");
        }
    }
}
