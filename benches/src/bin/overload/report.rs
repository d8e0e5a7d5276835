//! The tables of `docs/measurements.md`.

use std::time::Duration;

use tidegate_benches::table;

use crate::load::{self, Call};
use crate::timeline::{Measured, Shown};

/// `results` has each contender's heading and phases.
pub fn print(server: &str, results: &[(String, Vec<Measured>)], unloaded_p99: Duration) {
    let phases = results[0].1.iter().map(|measured| measured.phase).enumerate();
    let (points, cases): (Vec<_>, Vec<_>) = phases.partition(|(_, it)| it.shown == Shown::Point);
    for (title, rows) in [(server.to_owned(), cases), (format!("{server}, by load"), points)] {
        if rows.is_empty() {
            continue;
        }
        let headings = results.iter().map(|(heading, _)| heading.as_str());
        table(&Vec::from_iter([title.as_str()].into_iter().chain(headings)));
        for (at, phase) in rows {
            let label = match phase.shown {
                Shown::Nothing => continue,
                Shown::Goodput(case) => format!("{case}: goodput, p99"),
                Shown::Critical(case) => format!("{case}: those served"),
                Shown::LightClients(case) => format!("{case}: others' calls served"),
                Shown::Lost(case) => format!("{case}: calls lost"),
                Shown::Point => phase.load.to_string(),
            };
            let cells = results.iter().map(|(_, phases)| cell(&phases[at], unloaded_p99));
            println!("| {label} | {} |", Vec::from_iter(cells).join(" | "));
        }
    }
}

fn cell(measured: &Measured, unloaded_p99: Duration) -> String {
    let latencies = Vec::from_iter(measured.calls.iter().filter_map(|(_, it)| it.latency()));
    let goodput = 100.0 * latencies.len() as f64 / measured.possible;
    let p99 = load::p99(latencies)
        .map_or("–".to_owned(), |p99| format!("{:.1}", p99.div_duration_f64(unloaded_p99)));
    let served = |among: fn(&Call) -> bool| {
        let calls = measured.calls.iter().filter(|(call, _)| among(call));
        let served = calls.clone().filter(|(_, outcome)| outcome.latency().is_some());
        100.0 * served.count() as f64 / calls.count() as f64
    };
    match measured.phase.shown {
        Shown::Nothing | Shown::Goodput(_) => format!("{goodput:.0}%, {p99}"),
        Shown::Critical(_) => format!("{:.1}%", served(|call| call.critical)),
        Shown::LightClients(_) => format!("{:.1}%", served(|call| !call.is_heavy())),
        Shown::Lost(_) => format!("{:.1}%", 100.0 - served(|_| true)),
        Shown::Point => format!("{goodput:.0}%, {p99}, {:.0}%", served(|call| call.critical)),
    }
}
