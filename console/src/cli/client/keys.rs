//! `tidegate keys`: one value of a rule's `per` key.

use axum::http::Method;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answers;
use super::app::OneRule;
use crate::cli::input;
use crate::cli::output::{Exit, Result, read, warn};
use crate::cli::table::Table;

#[derive(Subcommand)]
pub(crate) enum Keys {
    /// Show what one value has used of a rule's budgets. Exits 1 if a machine's calls may be missing
    Lookup(OneKey),
    /// Give one value a whole budget again, and end its ban, on all machines
    Reset(OneKey),
}

#[derive(Args)]
pub(crate) struct OneKey {
    #[command(flatten)]
    one: OneRule,
    /// The value, such as an API key or an address. Give - to read it from standard input, since
    /// other users can read a command line
    value: String,
}

#[derive(Deserialize)]
struct Lookup {
    limits: Vec<Row>,
    #[serde(default)]
    missing: Vec<Missing>,
}

#[derive(Deserialize)]
struct Row {
    limit: usize,
    machine: Option<String>,
    canary: Option<String>,
    threshold: u64,
    used: u64,
    remaining: u64,
    resets_at: Timestamp,
    banned_until: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Missing {
    machine: String,
    reason: String,
    message: String,
}

impl Keys {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::Lookup(key) => look_up(key).await,
            Self::Reset(key) => reset(key).await,
        }
    }
}

impl OneKey {
    /// Returns the rule's name, and the console's answer.
    async fn send(&self, operation: &str) -> Result<(String, Value)> {
        let body = json!({"value": input::value(&self.value)?});
        let (client, stored) = self.one.find().await?;
        let path = self.one.on.app.path(&["rules", &stored.id, "keys", operation]);
        Ok((stored.name, client.send(Method::POST, &path, &body).await?))
    }
}

async fn look_up(key: OneKey) -> Result<Exit> {
    let (_, answer) = key.send("lookup").await?;
    let Lookup { limits, mut missing } = read(&answer)?;
    key.one.on.output.show(&answer, || Ok(table(limits)))?;
    // Every deploy leaves some.
    missing.retain(|it| it.reason != "stopped");
    for Missing { machine, message, .. } in &missing {
        warn(&format!("warning: {machine} {message}"));
    }
    let is_whole = missing.iter().all(|it| it.reason == "not_running");
    Ok(if is_whole { Exit::Done } else { Exit::Notice })
}

async fn reset(key: OneKey) -> Result<Exit> {
    let (rule, answer) = key.send("reset").await?;
    answers::show(&key.one.on.output, &format!("Reset that value under {rule:?}."), &answer)
}

fn table(rows: Vec<Row>) -> String {
    let time = |at: Timestamp| at.strftime("%F %T UTC").to_string();
    let mut table =
        Table::new(&["LIMIT", "MACHINE", "USED", "REMAINING", "RESETS AT", "BANNED UNTIL"]);
    for row in rows {
        // From 1, as `--limit` counts them.
        let canary = if row.canary.is_some() { " (canary)" } else { "" };
        table.row([
            format!("{}{canary}", row.limit + 1),
            row.machine.unwrap_or_else(|| "all together".to_owned()),
            format!("{} of {}", row.used, row.threshold),
            row.remaining.to_string(),
            time(row.resets_at),
            row.banned_until.map(time).unwrap_or_default(),
        ]);
    }
    table.or("No machine has given its count.")
}
