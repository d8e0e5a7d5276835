//! Each machine's answer to a write.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::cli::output::{Exit, Output, Result, read};
use crate::cli::table::Table;

#[derive(Deserialize)]
struct Answers {
    delivery: BTreeMap<String, String>,
    #[serde(default)]
    errors: BTreeMap<String, String>,
    /// The token of a canary that was pushed.
    canary: Option<String>,
}

/// Prints what was `done`, which must be safe for a terminal, and each machine's answer.
pub(super) fn show(output: &Output, done: &str, answer: &Value) -> Result<Exit> {
    let Answers { delivery, errors, canary } = read(answer)?;
    let mut table = Table::new(&["MACHINE", "ANSWER", "NOTE"]);
    for (machine, word) in &delivery {
        let note = match word.as_str() {
            "offline" if canary.is_some() => "gets no canary, even when it returns",
            "offline" => "gets the change when it returns",
            "pending" => "is connected, but has not answered yet",
            _ => errors.get(machine).map_or("", String::as_str),
        };
        table.row([machine.clone(), word.clone(), note.to_owned()]);
    }
    output.show(answer, || Ok(format!("{done}\n{}", table.or("No machine was told."))))?;
    let is_settled = |word: &String| word == "applied" || (word == "offline" && canary.is_none());
    Ok(if delivery.values().all(is_settled) { Exit::Done } else { Exit::Notice })
}
