//! The picture of the algorithms is drawn from the real engine.

use std::fmt::Write;

use serde_json::{Value, json};
use tidegate_shared::description::Description;
use tidegate_shared::engine::{Active, Decision, Engine};
use tidegate_shared::rule::Rule;
use tidegate_shared::time::Nanos;

const LEFT: u64 = 170;
const ROW: usize = 74;
const ADMITTED: &str = "#12805c";
const REFUSED: &str = "#c9372c";

/// A lone call, a burst around the end of the first second, and a second burst later.
fn arrivals() -> impl Iterator<Item = u64> {
    [0].into_iter().chain((0..14).map(|n| 760 + n * 40)).chain((0..8).map(|n| 2_300 + n * 40))
}

fn x(ms: u64) -> u64 {
    LEFT + ms / 6
}

fn draw_row(svg: &mut String, top: usize, title: &str, mut limit: Value) {
    (limit["kind"], limit["threshold"]) = (json!("rate"), json!(5));
    let rule = json!({"name": title, "type": "web", "targets": [{"path": "/"}], "limits": [limit]});
    let rule = Rule::from_json(&rule).unwrap();
    let active = Active::new(title, rule);
    let engine = Engine::default().with_rules([active], Nanos::ZERO);
    let call = Description::from_json(&json!({"type": "web", "uri": "/"})).unwrap();
    let (mut line, mut admitted, upper, lower) = (Vec::new(), 0, top + 20, top + 50);
    for came in arrivals() {
        let left = match engine.decide(&call.call(), Nanos::millis(came)) {
            Decision::Admit(_) => came,
            Decision::Wait(waiting) => {
                let left = came + waiting.wait.0 / 1_000_000;
                line.push((left, waiting));
                left
            }
            Decision::Refuse(_) => {
                let (x, y) = (x(came) - 2, upper - 2);
                writeln!(
                    svg,
                    r#"<path d="M{x} {y}l4 4m0-4l-4 4" stroke="{REFUSED}" stroke-width="1.5"/>"#
                )
                .unwrap();
                continue;
            }
        };
        line.retain(|(leaves, _)| *leaves > came);
        admitted += 1;
        let (from, to) = (x(came), x(left));
        writeln!(svg, r#"<path d="M{from} {upper}L{to} {lower}" stroke="{ADMITTED}"/>"#).unwrap();
        writeln!(svg, r#"<circle cx="{to}" cy="{lower}" r="3" fill="{ADMITTED}"/>"#).unwrap();
    }
    writeln!(svg, r#"<text x="16" y="{}" font-weight="600">{title}</text>"#, top + 32).unwrap();
    writeln!(
        svg,
        r#"<text x="16" y="{lower}" opacity=".7">{admitted} of {} admitted</text>"#,
        arrivals().count()
    )
    .unwrap();
    writeln!(svg, r##"<path d="M16 {}H800" stroke="#dde1e6"/>"##, top + ROW).unwrap();
}

#[test]
fn the_manual_s_picture_shows_what_the_engine_does() {
    let rows = [
        ("Sliding window", json!({})),
        ("Fixed window", json!({"algorithm": "fixed_window"})),
        ("Token bucket", json!({"algorithm": "token_bucket"})),
        ("Queue, up to 1 s", json!({"algorithm": "queue", "max_wait_ms": 1_000})),
        ("Cold warm-up", json!({"warmup_ms": 10_000})),
    ];
    let bottom = 36 + rows.len() * ROW;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 816 {}" font-family="sans-serif" font-size="13" fill="#1c2430">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="22">Calls arrive at the top of each row. <tspan fill="{ADMITTED}">● reaches the service</tspan> <tspan dx="8" fill="{REFUSED}">× is refused</tspan></text>
"##,
        bottom + 28
    );
    for second in 0..4 {
        let x = x(second * 1_000);
        writeln!(svg, r##"<path d="M{x} 36V{bottom}" stroke="#dde1e6"/>"##).unwrap();
        writeln!(
            svg,
            r#"<text x="{x}" y="{}" text-anchor="middle">{second} s</text>"#,
            bottom + 18
        )
        .unwrap();
    }
    for (index, (title, limit)) in rows.into_iter().enumerate() {
        draw_row(&mut svg, 36 + index * ROW, title, limit);
    }
    svg += "</svg>\n";
    super::holds("algorithms.svg", &svg);
}
