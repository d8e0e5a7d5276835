//! `tidegate apps` and `tidegate switch`.

use axum::http::Method;
use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use serde::Deserialize;
use serde_json::json;

use super::answers;
use super::app::OnApp;
use super::http::Remote;
use crate::cli::output::{Exit, Output, Result, plain, read};
use crate::cli::table::Table;

#[derive(Args)]
#[command(mut_args = |flag| flag.global(true))]
pub(crate) struct ListApps {
    #[command(subcommand)]
    command: Option<AppCommand>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum AppCommand {
    /// Add an app, and print its agent token, which is shown only once
    Add { name: String },
}

#[derive(Args)]
pub(crate) struct Switch {
    /// With monitor, rules only count what they would refuse. With off, none runs
    #[arg(value_parser = PossibleValuesParser::new(["on", "monitor", "off"]), ignore_case = true)]
    state: Option<String>,
    #[command(flatten)]
    on: OnApp,
}

#[derive(Deserialize)]
struct Summary {
    name: String,
    switch: String,
    machines: usize,
    online: usize,
    rules: usize,
    enabled: usize,
}

impl ListApps {
    pub async fn run(self) -> Result<Exit> {
        if let Some(AppCommand::Add { name }) = &self.command {
            return self.add(name).await;
        }
        let answer = self.remote.client()?.get("/apps").await?;
        self.output.show(&answer, || {
            let apps: Vec<Summary> = read(&answer["apps"])?;
            let mut table = Table::new(&["APP", "SWITCH", "MACHINES ONLINE", "RULES ENABLED"]);
            for Summary { name, switch, machines, online, rules, enabled } in apps {
                let machines = format!("{online} of {machines}");
                table.row([name, switch, machines, format!("{enabled} of {rules}")]);
            }
            Ok(table.or("There is no app that this token may see."))
        })?;
        Ok(Exit::Done)
    }

    async fn add(&self, name: &str) -> Result<Exit> {
        let body = json!({"name": name});
        let answer = self.remote.client()?.send(Method::POST, "/apps", &body).await?;
        self.output.show(&answer, || {
            let [name, token] = [name, &read::<String>(&answer["agent_token"])?].map(plain);
            Ok(format!(
                "Added {name}. Its agents need this token, which is shown only once:\n{token}\n"
            ))
        })?;
        Ok(Exit::Done)
    }
}

impl Switch {
    pub async fn run(self) -> Result<Exit> {
        let OnApp { app, output, remote } = self.on;
        let client = remote.client()?;
        let now: Summary = read(&app.get(&client, &[]).await?)?;
        let Some(state) = self.state.map(|state| state.to_ascii_lowercase()) else {
            let in_words = || Ok(plain(&now.switch) + "\n");
            output.show(&json!({"state": now.switch}), in_words)?;
            return Ok(Exit::Done);
        };
        let answer =
            client.send(Method::PUT, &app.path(&["switch"]), &json!({"state": state})).await?;
        let done = if now.switch == *state {
            format!("Nothing changed: the switch of {} is already {state}.", now.name)
        } else {
            format!("Set the switch of {} to {state}. It was {}.", now.name, now.switch)
        };
        answers::show(&output, &plain(&done), &answer)
    }
}
