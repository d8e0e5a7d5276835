//! The README's chart is drawn from the tables of `docs/measurements.md`.

use std::fmt::Write;

const PAGE: &str = include_str!("../../../docs/measurements.md");
const LEFT: f64 = 16.0;
const WIDTH: f64 = 310.0;
const BAR: usize = 17;
const OURS: &str = "#2457d6";
const PEER: &str = "#a9b1bd";

/// A title, the unit, how the row of the manual begins, and its peers.
const ROWS: [(&str, &str, &str, &[&str]); 11] = [
    ("Most admitted in a second, at a limit of 1,000", "", "Most in one second", &["governor"]),
    ("No rule, at 1,000 calls a second", "ns", "No rule, 1,000", LIBRARIES),
    ("One rule, at 1,000 calls a second", "ns", "One rate rule, 1,000", LIBRARIES),
    ("Two rules, at 1,000 calls a second", "ns", "A rate and a concurrency rule, 1,000", LIBRARIES),
    ("No rule, in a flood", "ns", "No rule, in a flood", LIBRARIES),
    ("One rule, in a flood", "ns", "One rate rule, in a flood", LIBRARIES),
    ("Two rules, in a flood", "ns", "A rate and a concurrency rule, in a flood", LIBRARIES),
    ("CPU for a proxied request", "µs", "CPU for a proxied request", &["nginx"]),
    ("CPU for a refused request", "µs", "CPU for a refused request", &["nginx"]),
    ("The sidecar's memory", "MiB", "Resident memory", &["nginx"]),
    ("A change, to 10,000 idle machines", "ms", "10,000 machines, 10 rules", &["a bare broadcast"]),
];
const LIBRARIES: &[&str] = &["governor", "sentinel-core"];

/// Our median in a row and then each peer's, as text and as numbers. A ratio follows each peer.
fn medians(row: &str, peers: usize) -> Vec<(&'static str, f64)> {
    let line = PAGE.lines().find(|line| line.starts_with(&format!("| {row}"))).expect(row);
    let cells = Vec::from_iter(line.split(" | ").map(|cell| cell.split(' ').next().unwrap()));
    let columns = [1].into_iter().chain((1..=peers).map(|peer| 2 * peer));
    columns.map(|at| (cells[at], cells[at].replace(',', "").parse().unwrap())).collect()
}

fn height(peers: &[&str]) -> usize {
    30 + BAR * (1 + peers.len())
}

#[test]
fn the_readme_s_chart_shows_the_manual_s_figures() {
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="600" viewBox="0 0 500 {}" font-family="sans-serif" font-size="13" fill="#1c2430">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24"><tspan font-weight="bold" fill="{OURS}">Tidegate</tspan> beside its peers. Shorter is better.</text>
"##,
        44 + ROWS.iter().map(|row| height(row.3)).sum::<usize>()
    );
    let mut top = 38;
    for (title, unit, row, peers) in ROWS {
        let figures = medians(row, peers.len());
        let longest = figures.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        writeln!(svg, r##"<path d="M16 {top}H484" stroke="#dde1e6"/>"##).unwrap();
        writeln!(svg, r#"<text x="16" y="{}">{title}</text>"#, top + 18).unwrap();
        let bars = [(OURS, "Tidegate")].into_iter().chain(peers.iter().map(|name| (PEER, *name)));
        for (index, ((colour, name), (text, value))) in bars.zip(figures).enumerate() {
            let (y, width) = (top + 25 + index * BAR, WIDTH * value / longest);
            let (amount, x, baseline) = (format!("{text} {unit}"), LEFT + width + 6.0, y + 11);
            writeln!(
                svg,
                r##"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="14" rx="2" fill="{colour}"/>
<text x="{x:.0}" y="{baseline}" font-size="12">{}<tspan dx="6" fill="#5b6573">{name}</tspan></text>"##,
                amount.trim_end()
            )
            .unwrap();
        }
        top += height(peers);
    }
    super::holds("speed.svg", &(svg + "</svg>\n"));
}
