//! `tidegate keys`: one value of a rule's `per` key.

use std::path::Path;

use axum::http::Method;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answers;
use super::app::{OnApp, OneRule};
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
    /// The body of a request about it.
    fn body(&self) -> Result<Value> {
        if self.value != "-" {
            return Ok(json!({"value": self.value}));
        }
        let (name, bytes) = input::load(Path::new("-"))?;
        let text = String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8 text"))?;
        Ok(json!({"value": text.trim_end_matches(['\r', '\n'])}))
    }
}

async fn look_up(key: OneKey) -> Result<Exit> {
    let (body, (client, stored)) = (key.body()?, key.one.find().await?);
    let OnApp { app, output, .. } = &key.one.on;
    let path = app.path(&["rules", &stored.id, "keys", "lookup"]);
    let answer = client.send(Method::POST, &path, &body).await?;
    let Lookup { limits, missing } = read(&answer)?;
    output.show(&answer, || Ok(table(limits)))?;
    for Missing { machine, message, .. } in &missing {
        warn(&format!("warning: {machine} {message}"));
    }
    let is_whole = missing.iter().all(|it| it.reason == "not_running");
    Ok(if is_whole { Exit::Done } else { Exit::Notice })
}

async fn reset(key: OneKey) -> Result<Exit> {
    let (body, (client, stored)) = (key.body()?, key.one.find().await?);
    let OnApp { app, output, .. } = &key.one.on;
    let path = app.path(&["rules", &stored.id, "keys", "reset"]);
    let answer = client.send(Method::POST, &path, &body).await?;
    answers::show(output, &format!("Reset that value under {:?}.", stored.name), &answer)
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
