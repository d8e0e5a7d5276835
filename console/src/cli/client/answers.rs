//! Each machine's answer to a write.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::apps::queries::take_many_offline;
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
    let (mut listed, is_canary) = (Vec::from_iter(&delivery), canary.is_some());
    let offline = take_many_offline(&mut listed, |(_, word)| *word == "offline");
    for (machine, word) in listed {
        let note = match word.as_str() {
            "offline" if is_canary => "gets no canary, even when it returns",
            "offline" => "gets the change when it returns",
            "pending" => "is connected, but has not answered yet",
            _ => errors.get(machine).map_or("", String::as_str),
        };
        table.row([machine.clone(), word.clone(), note.to_owned()]);
    }
    if offline > 0 {
        let note =
            if is_canary { "none gets the canary" } else { "any that returns gets the change" };
        table.row([format!("({offline} machines)"), "offline".to_owned(), note.to_owned()]);
    }
    output.show(answer, || Ok(format!("{done}\n{}", table.or("No machine was told."))))?;
    let is_settled = |word: &String| word == "applied" || (word == "offline" && canary.is_none());
    Ok(if delivery.values().all(is_settled) { Exit::Done } else { Exit::Notice })
}
