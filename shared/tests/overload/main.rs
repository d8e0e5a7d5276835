//! The `adaptive` limit under overload, with its defaults, in a seeded simulation.
//!
//! Run it with `--release`. `--nocapture` prints the figures, and `SEEDS=100..140` tries other seeds.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod clients;
mod histories;
mod mixed_routes;
mod other_services;
mod service;
mod sixteen_workers;
mod world;

use std::ops::Range;

use clients::Fates;
use service::Service;

/// What a figure must be.
#[derive(Debug, Clone, Copy)]
enum Target {
    Under(f64),
    AtLeast(f64),
}

/// Holds every seed's figures to their targets.
fn hold<const N: usize>(case: &str, targets: [(&str, Target); N], run: impl Fn(u64) -> [f64; N]) {
    let runs = Vec::from_iter(seeds().map(|seed| (seed, run(seed))));
    let mut misses = Vec::new();
    for (index, (figure, target)) in targets.into_iter().enumerate() {
        let values = || runs.iter().map(|(seed, figures)| (*seed, figures[index]));
        let margin = |value: f64| match target {
            Target::Under(bound) => bound - value - f64::EPSILON,
            Target::AtLeast(bound) => value - bound,
        };
        let (_, worst) = values().min_by(|a, b| margin(a.1).total_cmp(&margin(b.1))).unwrap();
        let mean = values().map(|(_, value)| value).sum::<f64>() / runs.len() as f64;
        println!("{case}: {figure}: mean {mean:.3}, worst {worst:.3} ({target:?})");
        let missed = values().filter(|(_, value)| value.is_nan() || margin(*value) < 0.0);
        misses.extend(missed.map(|(seed, value)| format!("{figure} {value:.3} on seed {seed}")));
    }
    assert!(misses.is_empty(), "{case}: {misses:?}");
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SEEDS") else { return 0..3 };
    let (first, end) = range.split_once("..").expect("SEEDS is a range, such as 100..140");
    first.parse().unwrap()..end.parse().unwrap()
}

/// As a percentage of the successes that the service can have.
fn goodput(fates: &Fates, service: &Service) -> f64 {
    100.0 * fates.goodput() / (service.capacity() * (1.0 - service.failing_share))
}

/// The 99th percentile of latency, over that of the service with no queue.
fn p99(fates: &Fates, service: &Service) -> f64 {
    let mut rng = fastrand::Rng::with_seed(0);
    let latencies = (0..50_000).map(|_| service.draw_work(&mut rng)).collect();
    fates.percentile(0.99) / Fates { latencies, ..Fates::default() }.percentile(0.99)
}
