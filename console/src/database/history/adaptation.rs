//! The table of what adaptive limits did. It is apart from `steps`, which few of its rows would use.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::model::{AdaptationSums, Points};

type Field = fn(&mut AdaptationSums) -> &mut u64;

/// In the table's order.
const COLUMNS: [(&str, Field); 13] = [
    ("limit_sum", |it| &mut it.limit_sum),
    ("limited_seconds", |it| &mut it.limited.seconds),
    ("limited_call_ms", |it| &mut it.limited.call_ms),
    ("unlimited_seconds", |it| &mut it.unlimited.seconds),
    ("unlimited_call_ms", |it| &mut it.unlimited.call_ms),
    ("admitted_critical", |it| &mut it.admitted.critical),
    ("admitted_high", |it| &mut it.admitted.high),
    ("admitted_normal", |it| &mut it.admitted.normal),
    ("admitted_low", |it| &mut it.admitted.low),
    ("lost_critical", |it| &mut it.lost.critical),
    ("lost_high", |it| &mut it.lost.high),
    ("lost_normal", |it| &mut it.lost.normal),
    ("lost_low", |it| &mut it.lost.low),
];

/// These two take the same parameters as the statements for `steps`.
pub(super) static ADD: LazyLock<String> = LazyLock::new(|| {
    let values = Vec::from_iter((2..2 + COLUMNS.len()).map(|index| format!("value->>{index}")));
    let sums = COLUMNS.map(|(name, _)| format!("{name} = min({name} + excluded.{name}, $4)"));
    format!(
        "INSERT INTO adaptation SELECT $1, value->>0 / $1 * $1, $2, value->>1, {} \
         FROM json_each($3) WHERE true ON CONFLICT DO UPDATE SET {}",
        values.join(", "),
        sums.join(", ")
    )
});
pub(super) const READ: &str = "SELECT * FROM adaptation WHERE seconds = $1 \
    AND at IN (SELECT value FROM json_each($2)) AND app = $3 AND rule_id = $4";

/// As JSON, with no count above `most`.
pub(super) fn rows(steps: &HashMap<String, Points>, most: u64) -> String {
    let all = steps.iter().flat_map(|(id, points)| points.iter().map(move |it| (id, it)));
    let rows = all.filter_map(|(id, (at, sample))| {
        let mut sums = **sample.adaptation.as_ref()?;
        let counts = COLUMNS.map(|(_, field)| Value::from(most.min(*field(&mut sums))));
        Some(Value::from_iter([Value::from(*at), id.as_str().into()].into_iter().chain(counts)))
    });
    Value::from_iter(rows).to_string()
}

pub(super) fn point(row: &SqliteRow) -> sqlx::Result<(i64, AdaptationSums)> {
    let mut sums = AdaptationSums::default();
    for (name, field) in COLUMNS {
        *field(&mut sums) = row.try_get(name)?;
    }
    Ok((row.try_get("at")?, sums))
}
