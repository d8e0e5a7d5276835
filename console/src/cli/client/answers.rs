//! Each machine's answer to a write.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::cli::exit::Exit;
use crate::cli::table::Table;

#[derive(Deserialize)]
pub(crate) struct Answers {
    delivery: BTreeMap<String, String>,
    #[serde(default)]
    errors: BTreeMap<String, String>,
    /// The token of a canary that was pushed.
    pub canary: Option<String>,
}

impl Answers {
    /// A machine that is offline gets a stored change on its return, but never a canary.
    pub fn exit(&self) -> Exit {
        let is_settled =
            |word: &String| word == "applied" || (word == "offline" && self.canary.is_none());
        if self.delivery.values().all(is_settled) { Exit::Done } else { Exit::Notice }
    }
}

impl fmt::Display for Answers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.delivery.is_empty() {
            return writeln!(f, "No machine was told.");
        }
        let mut table = Table::new(&["MACHINE", "ANSWER", "NOTE"]);
        for (machine, word) in &self.delivery {
            let note = match word.as_str() {
                "offline" if self.canary.is_some() => "gets no canary, even when it returns",
                "offline" => "gets the change when it returns",
                "pending" => "is connected, but has not answered yet",
                _ => self.errors.get(machine).map_or("", String::as_str),
            };
            table.row([machine.clone(), word.clone(), note.to_owned()]);
        }
        table.fmt(f)
    }
}
