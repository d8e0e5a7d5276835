//! Cluster limits in a seeded simulation, with delay, loss and skew. `--nocapture` prints the figures.

#![allow(clippy::unwrap_used)]

mod accuracy;
mod bans;
mod calendars;
mod canaries;
mod changes;
mod logins;
mod machines;
mod outages;
mod quotas;
mod several;
mod world;

use serde_json::{Value, json};
use tidegate_shared::time::Nanos;
use world::World;

const ALGORITHMS: [&str; 3] = ["sliding_window", "fixed_window", "token_bucket"];
const DAY_MS: u64 = 86_400_000;
const SECOND: Nanos = Nanos::seconds(1);
/// One message in this many is lost, which stalls its machine for half a second.
const LOSS: f64 = 1.0 / 2_000.0;

/// How calls fall on machines.
#[derive(Debug, Clone, Copy)]
enum Spread {
    Even,
    /// 95% on the first.
    Hot,
    /// 95% on one, which changes every 1.3 seconds.
    Moving,
}

fn rate(threshold: usize, algorithm: &str, more: Value) -> Value {
    let mut limit = json!({"kind": "rate", "threshold": threshold, "algorithm": algorithm});
    limit.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    limit
}

/// So many a day for each user.
fn quota(threshold: usize, algorithm: &str, strict: bool) -> Value {
    let more = json!({"period_ms": DAY_MS, "per": {"key": "args.0"}, "strict": strict});
    rate(threshold, algorithm, more)
}

/// Each algorithm, strict and not.
fn kinds() -> impl Iterator<Item = (&'static str, bool)> + Clone {
    ALGORITHMS.into_iter().flat_map(|it| [(it, false), (it, true)])
}

impl World {
    /// Calls that arrive at random, so many a second.
    fn load(&mut self, per_second: f64, spread: Spread, time: Nanos) {
        let (end, machines) = (self.now + time, self.machines.len());
        loop {
            let gap = Nanos((-(1.0 - self.random.f64()).ln() * 1e9 / per_second) as u64);
            if self.now + gap >= end {
                return self.pass(end - self.now);
            }
            self.pass(gap);
            let at = match spread {
                Spread::Hot if self.random.f64() < 0.95 => 0,
                Spread::Moving if self.random.f64() < 0.95 => {
                    (self.now.0 / 1_300_000_000) as usize % machines
                }
                _ => self.random.usize(..machines),
            };
            self.call(at, 0);
        }
    }

    /// How many of a user's calls these machines admit, if the user goes on trying for a while.
    fn drain(&mut self, machines: &[usize], user: u32, calls: usize) -> usize {
        let first = self.admits(machines, user, calls);
        self.pass(Nanos::seconds(6));
        first + self.admits(machines, user, calls / 4)
    }

    /// How many calls have been admitted since the last time that this was asked.
    fn take_admitted(&mut self) -> usize {
        std::mem::take(&mut self.log.admitted).len()
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    part as f64 * 100.0 / whole as f64
}

/// How many budgets an algorithm promises to keep within, over so many periods from its start.
fn promised_in_all(algorithm: &str, periods: usize) -> usize {
    periods + usize::from(algorithm == "token_bucket")
}

/// The same, in any span of one period.
fn promised_in_one(algorithm: &str) -> usize {
    if algorithm == "sliding_window" { 1 } else { 2 }
}
