//! Faults, done to real processes under load. `docs/drills.md` says how to run the long forms.

mod cache;
mod channel;
mod crashes;
mod day;
mod disk;
mod load;
mod model;
mod sequences;
mod site;
mod soak;
mod wire;

use std::path::Path;

use rand::SeedableRng;
use rand::rngs::StdRng;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};

/// One run's size and luck. It names its seed if the drill fails.
struct Drill {
    name: &'static str,
    is_long: bool,
    seed: u64,
    random: StdRng,
}

impl Drill {
    fn new(name: &'static str) -> Self {
        let form = std::env::var("DRILL").unwrap_or_default();
        assert!(matches!(&*form, "" | "short" | "long"), "DRILL must be short or long");
        let is_long = form == "long";
        let fresh = || if is_long { rand::random::<u32>().into() } else { 1 };
        let seed = setting("DRILL_SEED").unwrap_or_else(fresh);
        Self { name, is_long, seed, random: StdRng::seed_from_u64(seed) }
    }

    fn size<T>(&self, short: T, long: T) -> T {
        if self.is_long { long } else { short }
    }

    fn report(&self, summary: String) {
        println!("drill {} (seed {}): {summary}", self.name, self.seed);
    }
}

impl Drop for Drill {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (form, seed) = (self.size("short", "long"), self.seed);
            eprintln!("To repeat the drill {}: DRILL={form} DRILL_SEED={seed}", self.name);
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Read-only, so that a drill never repairs what the console should.
async fn inspect(database: &Path) -> SqliteConnection {
    SqliteConnectOptions::new().filename(database).read_only(true).connect().await.unwrap()
}

/// Checks the database and the history file of a running console.
pub async fn assert_intact(database: &Path) {
    for file in [database, &database.with_extension("db-history")] {
        let mut db = inspect(file).await;
        let check = sqlx::query_scalar::<_, String>("PRAGMA integrity_check").fetch_all(&mut db);
        assert_eq!(check.await.unwrap(), ["ok"], "{}", file.display());
        let orphans = sqlx::query("PRAGMA foreign_key_check").fetch_all(&mut db).await.unwrap();
        assert_eq!(orphans.len(), 0, "rows without an owner in {}", file.display());
        db.close().await.unwrap();
    }
    assert!(!database.with_extension("db-history.broken").exists(), "history was set aside");
}
