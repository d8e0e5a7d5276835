//! Shuffled rounds, and how their figures are printed.

use std::fmt;
use std::hint::black_box;
use std::time::Instant;

use futures_util::FutureExt;

pub const ROUNDS: usize = 15;

/// The median of some rounds, and the range of their middle half.
#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let quartile = |which: usize| sorted[((sorted.len() - 1) * which + 2) / 4];
        Self { low: quartile(1), median: quartile(2), high: quartile(3) }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(f, "{:.digits$} ({:.digits$}–{:.digits$})", self.median, self.low, self.high)
    }
}

/// Measures each contestant once in each round, in a shuffled order. Returns their samples.
pub async fn async_rounds<const N: usize>(
    mut measure: impl AsyncFnMut(usize) -> f64,
) -> [Vec<f64>; N] {
    let (mut samples, mut order) = ([const { Vec::new() }; N], Vec::from_iter(0..N));
    // Caches, pools and the agent's sampling settle in a round that does not count.
    for round in 0..=ROUNDS {
        fastrand::shuffle(&mut order);
        for &contestant in &order {
            let sample = measure(contestant).await;
            samples[contestant].extend((round > 0).then_some(sample));
        }
    }
    samples
}

pub fn rounds<const N: usize>(mut measure: impl FnMut(usize) -> f64) -> [Vec<f64>; N] {
    async_rounds(async |contestant| measure(contestant)).now_or_never().unwrap()
}

/// Nanoseconds for each of `calls` calls on each thread. `decide` says whether it admitted, which
/// must be as `expected` but for the one call that a limit of 1 lets in.
pub fn time_calls(
    threads: usize,
    calls: usize,
    expected: bool,
    decide: impl Fn(usize) -> bool + Sync,
) -> f64 {
    let run = || assert!((0..calls).filter(|n| decide(black_box(*n)) != expected).count() <= 1);
    let started = Instant::now();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(run))));
    started.elapsed().as_nanos() as f64 / calls as f64
}

pub fn table(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Prints a table's row: ours, the peer's, and their ratio within each round.
pub fn compare(work: &str, ours: &[f64], peer: &[f64]) {
    let ratio = Spread::of(ours.iter().zip(peer).map(|(ours, peer)| ours / peer));
    let (ours, peer) = (Spread::of(ours.iter().copied()), Spread::of(peer.iter().copied()));
    println!("| {work} | {ours} | {peer} | {ratio:.2} |");
}
