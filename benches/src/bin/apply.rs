//! How long `tidegate rules` takes with 10,000 rules, beside 1,000. Growth is linear if the ratio
//! is about 10 or less. One sidecar is connected, and a write's time includes waiting for it.
//!
//! An argument sets the number of rounds.

use std::path::Path;
use std::time::Instant;

use tempfile::TempDir;
use tidegate_benches::{APP, Console, ROUNDS, TOKEN, compare, free_port, program};

/// Each step's title, its words after `tidegate rules`, and its exit code.
const STEPS: [(&str, &str, i32); 7] = [
    ("Check", "check first.yaml", 0),
    ("Apply to an empty app", "apply first.yaml", 0),
    ("Apply again, with no change", "apply first.yaml", 0),
    ("Diff, with every rule changed", "diff second.yaml", 1),
    ("Apply, with every rule changed", "apply second.yaml", 0),
    ("Export", "export", 0),
    ("Prune all but one", "apply --prune one.yaml", 0),
];

#[tokio::main]
async fn main() {
    let rounds = std::env::args().nth(1).map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    let (mut large, mut small) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        large.push(measure(10_000).await);
        small.push(measure(1_000).await);
    }
    println!("| Milliseconds | 10,000 rules | 1,000 rules | Ratio |\n|---|---|---|---|");
    for (step, (title, ..)) in STEPS.iter().enumerate() {
        let [large, small] =
            [&large, &small].map(|it| Vec::from_iter(it.iter().map(|it| it[step])));
        compare(title, &large, &small);
    }
}

/// The milliseconds of each step, on a new console.
async fn measure(size: usize) -> [f64; STEPS.len()] {
    let (console, dir) = (Console::start().await, TempDir::new().unwrap());
    let (upstream, state) = (format!("http://127.0.0.1:{}", free_port()), dir.path().join("state"));
    let _sidecar = console.sidecar(&upstream, &["--state-dir", state.to_str().unwrap()]).await;
    write(&dir.path().join("first.yaml"), size, 100);
    write(&dir.path().join("second.yaml"), size, 200);
    write(&dir.path().join("one.yaml"), 1, 200);
    STEPS.map(|(title, words, code)| {
        let mut command = program("tidegate");
        command.arg("rules").args(words.split(' ')).current_dir(&dir).env("TIDEGATE_APP", APP);
        command.env("TIDEGATE_CONSOLE", &console.url).env("TIDEGATE_TOKEN", TOKEN);
        let started = Instant::now();
        let output = command.output().unwrap();
        let elapsed = started.elapsed().as_secs_f64() * 1e3;
        if String::from_utf8_lossy(&output.stdout).contains(" pending ") {
            eprintln!(
                "{title}, {size} rules: the sidecar took longer than the 2 s that a write waits"
            );
        } else {
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(code), "{title}: {said}");
        }
        elapsed
    })
}

fn write(path: &Path, size: usize, threshold: u32) {
    let entry = |number| {
        format!(
            "  - enabled: true
    rule:
      name: route-{number}
      type: web
      targets:
        - path: /routes/{number}/**
          methods: [GET, POST]
      limits:
        - kind: rate
          threshold: {threshold}
"
        )
    };
    let entries = String::from_iter((0..size).map(entry));
    std::fs::write(path, format!("version: 1\nrules:\n{entries}")).unwrap();
}
