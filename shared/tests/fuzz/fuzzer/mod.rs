//! Runs one target on seeded mutations of its samples. `DRILL=long` runs 50 times as many, and
//! `DRILL_SEED` chooses other ones.

mod mutator;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, panic, thread};

use mutator::Mutator;
use serde_json::Value;

/// Far beyond any honest input, even unoptimised on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_MEMORY_KIB: u64 = 512 << 10;
const MAX_FAILURES: usize = 10;

pub fn items(list: &str) -> Vec<Value> {
    serde_json::from_str(list).expect("a JSON list")
}

pub fn samples(list: &str) -> Vec<String> {
    items(list).iter().map(Value::to_string).collect()
}

/// `target` panics at a broken promise, and says whether its parser accepted the input.
pub fn fuzz(short_run: usize, samples: &[impl AsRef<[u8]>], target: fn(&[u8]) -> bool) {
    let is_long = env::var("DRILL").is_ok_and(|drill| drill == "long");
    let seed = env::var("DRILL_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let inputs = if is_long { 50 * short_run } else { short_run };
    let samples = Vec::from_iter(samples.iter().map(|sample| sample.as_ref().to_vec()));
    for sample in &samples {
        assert!(target(sample), "a sample is refused: {}", sample.escape_ascii());
    }

    let try_input = on_another_thread(target);
    let (mut mutator, mut accepted, mut failures) = (Mutator::new(samples, seed), 0, Vec::new());
    for _ in 0..inputs {
        let input = mutator.next_input();
        let verdict = try_input(&input);
        // In a short run, other tests share the process.
        let is_lean = !is_long || peak_memory_kib().is_none_or(|peak| peak < MAX_MEMORY_KIB);
        assert!(is_lean, "this, or another target's input, is greedy: {}", shown(&input));
        match verdict {
            Some(true) => {
                accepted += 1;
                mutator.keep(input);
            }
            Some(false) => {}
            None => failures.push(shown(&input)),
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    assert!(failures.is_empty(), "with DRILL_SEED={seed}, these fail:\n{}", failures.join("\n"));

    let (test, percent) = (thread::current(), 100 * accepted / inputs);
    println!("{}: {inputs} inputs, {percent}% accepted", test.name().unwrap_or_default());
    assert!(percent >= 2, "hardly any input gets past the first error");
}

/// So that an input which never ends is still named. A panic gives `None`.
fn on_another_thread(target: fn(&[u8]) -> bool) -> impl Fn(&[u8]) -> Option<bool> {
    let ((ask, asked), (answer, answered)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
    thread::spawn(move || {
        asked.iter().try_for_each(|input| answer.send(panic::catch_unwind(|| target(&input)).ok()))
    });
    move |input| {
        ask.send(input.to_vec()).expect("the thread outlives a panic");
        let verdict = answered.recv_timeout(PATIENCE);
        assert!(verdict != Err(RecvTimeoutError::Timeout), "this hangs: {}", shown(input));
        verdict.ok().flatten()
    }
}

/// Only Linux tells.
fn peak_memory_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

/// As a Rust literal, ready for a test of its own.
fn shown(input: &[u8]) -> String {
    match str::from_utf8(input) {
        Ok(text) => format!("{text:?}"),
        Err(_) => format!("b\"{}\"", input.escape_ascii()),
    }
}
