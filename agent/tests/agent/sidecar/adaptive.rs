//! An `adaptive` limit at each of the sidecar's ways in.

mod asking;
mod line;
mod overload;
mod places;

use serde_json::Value;

use crate::support::*;

/// A rule for every request, with one place and these further fields.
fn one_place_for_all(fields: Value) -> [Value; 1] {
    [web_rule("up", "/**", with(one_place(), fields))]
}

async fn waiting(sidecar: &Sidecar, count: u64) {
    let is_so = async || sidecar.metric("tidegate_waiting_calls").await == count;
    until(&format!("{count} calls wait"), is_so).await;
}
