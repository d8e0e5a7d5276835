//! `tidegate rules export | check | diff | apply`.

mod report;

use std::path::PathBuf;

use axum::http::Method;
use clap::Args;
use serde_json::{Value, json};
use tidegate_shared::file::{Content, Faults, Format, MAX_FILE_BYTES, RulesFile};

use self::report::Report;
use super::answers;
use super::app::App;
use super::http::{ClientError, Remote};
use crate::cli::input::{FileFormat, load};
use crate::cli::output::{Exit, Output, Result, plain, print, print_json, read, warn};
use crate::web::pages::count;

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    app: App,
    /// How to write the file
    #[arg(long, env = "TIDEGATE_FORMAT", default_value = "yaml", ignore_case = true)]
    format: FileFormat,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub(crate) struct Check {
    /// A rules file or one rule, as YAML or JSON; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub(crate) struct Diff {
    #[command(flatten)]
    app: App,
    /// YAML or JSON; - for standard input
    file: PathBuf,
    // This and `force` have no variable, which could outlast the run that it was meant for.
    /// Also remove the rules and behaviours that the file lacks
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub(crate) struct Apply {
    /// Also undo edits that were made by hand
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    diff: Diff,
}

impl Export {
    pub async fn run(self) -> Result<Exit> {
        let document = self.remote.patient_client()?.get(&self.app.path(&["export"])).await?;
        let is_json = self.output.json || matches!(self.format, FileFormat::Json);
        let text = if is_json { Format::Json } else { Format::Yaml }.write(&document);
        if is_json { print_json(&document) } else { print(&text) }?;
        if text.len() > MAX_FILE_BYTES {
            warn("warning: the export is past 16 MiB, so split it before you apply it");
            return Ok(Exit::Notice);
        }
        Ok(Exit::Done)
    }
}

impl Check {
    pub fn run(self) -> Result<Exit> {
        let mut results = Vec::new();
        for path in &self.files {
            let (name, bytes) = load(path)?;
            let outcome = Content::read(&bytes);
            let faults = outcome.as_ref().err().map_or(&[][..], Faults::all);
            results.push(json!({"file": name, "valid": outcome.is_ok(), "faults": faults}));
            if let Ok(Content::Rules(file)) = &outcome
                && let Err(lacking) = file.stands_alone()
            {
                for line in lacking.in_file(&name).lines() {
                    warn(&format!("warning: {line}, so the app must have it"));
                }
            }
            match outcome {
                _ if self.output.json => {}
                Ok(file) => {
                    print(&format!("{}: valid, with {}.\n", plain(&name), contents(&file)))?
                }
                Err(faults) => faults.in_file(&name).lines().for_each(warn),
            }
        }
        if self.output.json {
            print_json(&json!({"files": results}))?;
        }
        Ok(if results.iter().all(|it| it["valid"] == true) { Exit::Done } else { Exit::Notice })
    }
}

fn contents(content: &Content) -> String {
    let Content::Rules(file) = content else {
        return "one rule, which `tidegate rules canary --file` takes".to_owned();
    };
    let enabled = file.rules.iter().filter(|entry| entry.enabled).count();
    let (rules, behaviors) = (file.rules.len(), file.behaviors.len());
    format!("{} ({enabled} enabled) and {}", count(rules, "rule"), count(behaviors, "behaviour"))
}

impl Diff {
    pub async fn run(self) -> Result<Exit> {
        let answer = self.send("diff", "").await?;
        let report: Report = read(&answer)?;
        self.output.show(&answer, || Ok(report.as_diff()))?;
        Ok(if report.changes { Exit::Notice } else { Exit::Done })
    }

    /// The file is read here first, so that its faults come with its name.
    async fn send(&self, route: &str, more_query: &str) -> Result<Value> {
        let (name, bytes) = load(&self.file)?;
        let file = RulesFile::read(&bytes).map_err(|faults| faults.in_file(&name))?;
        let path = format!("{}?prune={}{more_query}", self.app.path(&[route]), self.prune);
        let client = self.remote.patient_client()?;
        match client.send(Method::POST, &path, &file.to_json()).await {
            Err(ClientError { status: Some(422), message }) => {
                Err(format!("{name}: {message}").into())
            }
            Err(ClientError { status: Some(409), message }) => {
                let advice = "`tidegate rules diff` shows the edits, and --force undoes them.";
                Err(format!("{message}\n{advice}").into())
            }
            answer => Ok(answer?),
        }
    }
}

impl Apply {
    pub async fn run(self) -> Result<Exit> {
        let answer = self.diff.send("apply", &format!("&force={}", self.force)).await?;
        answers::show(&self.diff.output, &read::<Report>(&answer)?.as_applied(), &answer)
    }
}
