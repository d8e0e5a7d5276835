//! The README's chart of overload is drawn from the tables of `docs/measurements.md`.

use std::fmt::Write;

const PAGE: &str = include_str!("../../../docs/measurements.md");
const SERVERS: [&str; 2] = ["gunicorn", "Tomcat"];
const LEFT: f64 = 52.0;
const TOP: f64 = 100.0;
const WIDTH: f64 = 196.0;
const HEIGHT: f64 = 110.0;
const COLUMN: f64 = 232.0;
const ROW: f64 = 182.0;
const MOST_LOAD: u32 = 4;

/// A column of the tables, its name in the legend, and its stroke. Dashes tell the lines apart
/// without colour, and where they overlap.
const LINES: [(&str, &str, &str); 6] = [
    ("`adaptive`", "Tidegate, adaptive", r##"stroke="#2457d6" stroke-width="3.5""##),
    ("`concurrency`", "Tuned concurrency", r##"stroke="#1c2430" stroke-dasharray="1.5 3""##),
    ("No limit", "No limit", r##"stroke="#c9372c""##),
    ("Gradient2", "Netflix Gradient2", r##"stroke="#d97a00" stroke-dasharray="8 3""##),
    ("Vegas", "Netflix Vegas", r##"stroke="#1fbf75" stroke-dasharray="4 3""##),
    ("Sentinel", "Sentinel system rule", r##"stroke="#9b51c9" stroke-dasharray="8 3 2 3""##),
];

/// One for each figure in a cell: a title, the unit, the top of the scale, and its ticks.
const PANELS: [(&str, &str, f64, &[f64]); 3] = [
    ("Goodput, as a share of capacity", "%", 110.0, &[0.0, 50.0, 100.0]),
    ("p99 latency, over the unloaded p99 (lower is better)", "×", 7.5, &[0.0, 2.0, 4.0, 6.0]),
    ("Critical calls served", "%", 110.0, &[0.0, 50.0, 100.0]),
];

/// Each load with one of a contender's figures. Where no call was served, there is no p99.
fn points(server: &str, contender: &str, figure: usize) -> Vec<(f64, f64)> {
    let heading = format!("| {server}, by load |");
    let table = PAGE.lines().skip_while(|line| !line.starts_with(&heading));
    let rows = table.take_while(|line| line.starts_with('|'));
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split('|').map(str::trim))));
    let column = rows[0].iter().position(|cell| *cell == contender).expect(contender);
    let point = |row: &Vec<&str>| {
        let text = row[column].split(", ").nth(figure).unwrap().trim_end_matches('%');
        (text != "–").then(|| (row[1].parse().unwrap(), text.parse().unwrap()))
    };
    rows[2..].iter().filter_map(point).collect()
}

fn draw_panel(svg: &mut String, column: usize, figure: usize) {
    let (_, unit, most, ticks) = PANELS[figure];
    let (left, bottom) = (LEFT + column as f64 * COLUMN, TOP + figure as f64 * ROW + 26.0 + HEIGHT);
    let x = |load: f64| left + WIDTH * load / f64::from(MOST_LOAD);
    let y = |value: f64| bottom - HEIGHT * value / most;
    let mut label = |x: f64, y: f64, anchor: &str, text: &str| {
        let style = r##"font-size="11" fill="#5b6573""##;
        writeln!(
            svg,
            r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" {style}>{text}</text>"#
        )
        .unwrap();
    };
    label(left, y(most) - 4.0, "start", SERVERS[column]);
    for load in 1..=MOST_LOAD {
        label(x(load.into()), bottom + 15.0, "middle", &format!("{load}×"));
    }
    for &tick in ticks.iter().filter(|_| column == 0) {
        label(left - 6.0, y(tick) + 4.0, "end", &format!("{tick}{unit}"));
    }
    for &tick in ticks {
        writeln!(svg, r##"<path d="M{left} {:.0}h{WIDTH}" stroke="#dde1e6"/>"##, y(tick)).unwrap();
    }
    for (contender, _, stroke) in LINES {
        let points = points(SERVERS[column], contender, figure).into_iter().map(|(load, value)| {
            assert!(value <= most, "{contender}'s {value}{unit} is off the scale");
            format!("{:.0},{:.1}", x(load), y(value))
        });
        let points = Vec::from_iter(points).join(" ");
        writeln!(svg, r#"<polyline points="{points}" fill="none" {stroke}/>"#).unwrap();
    }
}

#[test]
fn the_readme_s_chart_of_overload_shows_the_manual_s_figures() {
    let bottom = TOP + PANELS.len() as f64 * ROW;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="600" viewBox="0 0 500 {}" font-family="sans-serif" font-size="13" fill="#1c2430" stroke-linejoin="round">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24">A service of 16 workers, as its load passes its capacity</text>
<text x="266" y="{}" text-anchor="middle" font-size="12" fill="#5b6573">Offered load, in multiples of capacity</text>
"##,
        bottom + 2.0,
        bottom - 12.0
    );
    let mut lines = String::new();
    for (index, (_, name, stroke)) in LINES.into_iter().enumerate() {
        let (x, y) = (16 + index % 3 * 156, 46 + index / 3 * 20);
        writeln!(lines, r#"<path d="M{x} {y}h26" {stroke}/>"#).unwrap();
        writeln!(svg, r#"<text x="{}" y="{}" font-size="12">{name}</text>"#, x + 32, y + 4)
            .unwrap();
    }
    for (figure, (title, ..)) in PANELS.into_iter().enumerate() {
        let y = TOP + figure as f64 * ROW;
        writeln!(svg, r#"<text x="16" y="{y}" font-weight="bold">{title}</text>"#).unwrap();
        (0..SERVERS.len()).for_each(|column| draw_panel(&mut lines, column, figure));
    }
    super::holds("goodput.svg", &format!("{svg}<g stroke-width=\"1.5\">\n{lines}</g>\n</svg>\n"));
}
