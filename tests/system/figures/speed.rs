//! The README's chart is drawn from the tables of `docs/measurements.md`.

use std::fmt::Write;

const PAGE: &str = include_str!("../../../docs/measurements.md");
const LEFT: f64 = 16.0;
const WIDTH: f64 = 310.0;
const ROW: usize = 64;
const OURS: &str = "#2457d6";
const PEER: &str = "#a9b1bd";

/// A title, the peer, the unit, and how the row of the manual begins.
const ROWS: [[&str; 4]; 8] = [
    ["Most admitted in a second, at a limit of 1,000", "governor", "", "Most in one second"],
    ["A decision through a handle", "governor", "ns", "`sliding_window`, admitted, 1 thread"],
    ["A decision for one of 10,000 keys", "governor", "ns", "`sliding_window`, 10,000 keys"],
    ["A decision by name", "sentinel-core", "ns", "By name, admitted"],
    ["CPU for a proxied request", "nginx", "µs", "CPU for a proxied request"],
    ["CPU for a refused request", "nginx", "µs", "CPU for a refused request"],
    ["The sidecar's memory", "nginx", "MiB", "Resident memory"],
    ["A change, to 10,000 idle machines", "a bare broadcast", "ms", "10,000 machines, 10 rules"],
];

/// The medians in a row's first two columns of figures, as text and as numbers.
fn medians(row: &str) -> [(&'static str, f64); 2] {
    let line = PAGE.lines().find(|line| line.starts_with(&format!("| {row}"))).expect(row);
    let mut cells = line.split(" | ").skip(1).map(|cell| cell.split(' ').next().unwrap());
    [(); 2]
        .map(|()| cells.next().map(|text| (text, text.replace(',', "").parse().unwrap())).unwrap())
}

#[test]
fn the_readme_s_chart_shows_the_manual_s_figures() {
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="600" viewBox="0 0 500 {}" font-family="sans-serif" font-size="13" fill="#1c2430">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24"><tspan font-weight="bold" fill="{OURS}">Tidegate</tspan> beside its peers. Shorter is better.</text>
"##,
        44 + ROWS.len() * ROW
    );
    for (index, [title, peer, unit, row]) in ROWS.into_iter().enumerate() {
        let (top, figures) = (38 + index * ROW, medians(row));
        writeln!(svg, r##"<path d="M16 {top}H484" stroke="#dde1e6"/>"##).unwrap();
        writeln!(svg, r#"<text x="16" y="{}">{title}</text>"#, top + 18).unwrap();
        let bars = [(top + 25, OURS, "Tidegate"), (top + 42, PEER, peer)];
        for ((y, colour, name), (text, value)) in bars.into_iter().zip(figures) {
            let width = WIDTH * value / figures[0].1.max(figures[1].1);
            let (amount, x, baseline) = (format!("{text} {unit}"), LEFT + width + 6.0, y + 11);
            writeln!(
                svg,
                r##"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="14" rx="2" fill="{colour}"/>
<text x="{x:.0}" y="{baseline}" font-size="12">{}<tspan dx="6" fill="#5b6573">{name}</tspan></text>"##,
                amount.trim_end()
            )
            .unwrap();
        }
    }
    super::holds("speed.svg", &(svg + "</svg>\n"));
}
