//! Imports run one way: down each crate's layers, and in no circle.
//!
//! A `mod` line or a `pub use` is no import. What comes through a `pub use` is imported from the
//! file that defines it. Only paths are seen, not the calls of methods.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod imports;
mod samples;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use imports::{Crate, Imports, Path, file_name};

// Each crate's top-level modules, from the highest layer down. A module may import from its own
// layer and from those after it.
const CONSOLE: &[&str] = &[
    "cli",
    "server",
    "web",
    "console convert",
    "apps accounts",
    "fleet traffic webhooks",
    "database",
    "model blocking clock http_client schema",
];
const AGENT: &[&str] = &[
    "sidecar",
    "server",
    "builder layer method",
    "guard",
    "permit",
    "http",
    "background",
    "state",
    "net files",
    "clock error logging signals task",
];
const SHARED: &[&str] = &[
    "engine file description",
    "limit keeper traffic",
    "tally",
    "rule",
    "call digest protocol",
    "exposition forwarded time",
];

#[test]
fn the_console_is_layered() {
    assert_layered("console", CONSOLE);
}

#[test]
fn the_agent_is_layered() {
    assert_layered("agent", AGENT);
}

#[test]
fn the_shared_crate_is_layered() {
    assert_layered("shared", SHARED);
}

fn assert_layered(folder: &str, layers: &[&str]) {
    let source = |file: &str| {
        let file = format!("{}/../{folder}/src/{file}", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(&file).expect(&file)
    };
    let faults = faults(&Crate::read(&source), layers);
    assert!(faults.is_empty(), "in {folder}/src:\n\n{}\n", faults.join("\n\n"));
}

fn faults(source: &Crate, layers: &[&str]) -> Vec<String> {
    let imports = source.imports();
    let named =
        layers.iter().enumerate().flat_map(|(at, it)| it.split(' ').map(move |it| (it, at)));
    let depths = BTreeMap::from_iter(named);
    let declared = BTreeSet::from_iter(depths.keys().copied());
    let present = BTreeSet::from_iter(source.top_level_modules());

    let mut faults = circles(&imports);
    faults.extend(present.difference(&declared).map(|name| format!("No layer holds {name}")));
    faults.extend(declared.difference(&present).map(|name| format!("No module is called {name}")));
    // The root stands above every layer.
    let depth = |module: &Path| module.first().map_or(Some(0), |top| Some(depths.get(&**top)? + 1));
    for ((importer, from), names) in &imports {
        if depth(importer).zip(depth(from)).is_some_and(|(importer, from)| from < importer) {
            faults.push(format!("Up the layers: {}", describe(importer, from, names)));
        }
    }
    faults
}

/// Within a folder, each child with all of its files is one node, and the parent's file is another.
fn circles(imports: &Imports) -> Vec<String> {
    let mut folders = BTreeMap::<_, BTreeMap<_, Vec<String>>>::new();
    for ((importer, from), names) in imports {
        let common = importer.iter().zip(from).take_while(|(a, b)| a == b).count();
        let folder = folders.entry(&importer[..common]).or_default();
        let edge = (importer.get(common), from.get(common));
        folder.entry(edge).or_default().push(describe(importer, from, names));
    }
    let mut faults = Vec::new();
    for edges in folders.values() {
        let mut circles = Vec::from_iter(edges.keys().filter_map(|it| shortest_circle(edges, *it)));
        circles.sort_by_key(Vec::len);
        // A longer circle may well go when the shorter one that it shares an edge with is broken.
        let mut reported = BTreeSet::new();
        for circle in circles {
            if circle.iter().all(|edge| !reported.contains(edge)) {
                let lines = circle.iter().flat_map(|edge| &edges[edge]);
                faults.push(lines.fold("A circle:".to_owned(), |all, line| all + "\n  " + line));
                reported.extend(circle);
            }
        }
    }
    faults
}

fn shortest_circle<N: Copy + Ord, V>(
    edges: &BTreeMap<(N, N), V>,
    first: (N, N),
) -> Option<Vec<(N, N)>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![first]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        let end = way.last()?.1;
        if end == first.0 {
            return Some(way);
        }
        let onward = edges.keys().filter(|edge| edge.0 == end && seen.insert(edge.1));
        ways.extend(onward.map(|edge| [&way[..], &[*edge]].concat()));
    }
    None
}

fn describe(importer: &Path, from: &Path, names: &BTreeSet<String>) -> String {
    let names = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
    format!("{} imports {names} from {}", file_name(importer), file_name(from))
}
