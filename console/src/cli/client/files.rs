//! `tidegate rules export | check | diff | apply`.

mod report;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tidegate_shared::file::{Format, MAX_FILE_BYTES, RulesFile};

use self::report::Report;
use super::answers::Answers;
use super::app::App;
use super::http::{ClientError, Remote};
use crate::cli::exit::{Exit, Failure};
use crate::cli::input::{FileFormat, load};
use crate::cli::output::{Output, plain, print, print_json, read, warn};
use crate::web::pages::count;

#[derive(Subcommand)]
pub(crate) enum FileCommand {
    /// Print an app's rules and behaviours as a rules file
    Export(Export),
    /// Check rules files, with no console. Exits 1 if one has a fault
    Check(Check),
    /// Show what applying a rules file would change. Exits 1 if that is anything
    Diff(Comparison),
    /// Apply a rules file, all or nothing
    Apply(Apply),
}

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
    /// YAML or JSON; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub(crate) struct Comparison {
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
    comparison: Comparison,
}

impl FileCommand {
    pub async fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Export(export) => export.run().await,
            Self::Check(check) => check.run(),
            Self::Diff(comparison) => comparison.diff().await,
            Self::Apply(apply) => apply.run().await,
        }
    }
}

impl Export {
    async fn run(self) -> Result<Exit, Failure> {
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
    fn run(self) -> Result<Exit, Failure> {
        let (mut results, mut exit) = (Vec::new(), Exit::Done);
        for path in &self.files {
            let (name, bytes) = load(path)?;
            let outcome = RulesFile::read(&bytes);
            if outcome.is_err() {
                exit = Exit::Notice;
            }
            if let Ok(Err(lacking)) = outcome.as_ref().map(RulesFile::stands_alone) {
                for line in lacking.in_file(&name).lines() {
                    warn(&format!("warning: {line}, so the app must have it"));
                }
            }
            match outcome {
                Ok(file) if !self.output.json => {
                    print(&format!("{}: valid, with {}.\n", plain(&name), contents(&file)))?;
                }
                Err(faults) if !self.output.json => faults.in_file(&name).lines().for_each(warn),
                Ok(_) => results.push(json!({"file": name, "valid": true, "faults": []})),
                Err(faults) => {
                    results.push(json!({"file": name, "valid": false, "faults": faults.all()}));
                }
            }
        }
        if self.output.json {
            print_json(&json!({"files": results}))?;
        }
        Ok(exit)
    }
}

fn contents(file: &RulesFile) -> String {
    let enabled = file.rules.iter().filter(|entry| entry.enabled).count();
    let (rules, behaviors) = (file.rules.len(), file.behaviors.len());
    format!("{} ({enabled} enabled) and {}", count(rules, "rule"), count(behaviors, "behaviour"))
}

impl Comparison {
    async fn diff(self) -> Result<Exit, Failure> {
        let answer = self.send("diff", "").await?;
        let report: Report = read(&answer)?;
        self.output.show(&answer, || Ok(report.as_diff()))?;
        Ok(if report.changes { Exit::Notice } else { Exit::Done })
    }

    /// The file is read here first, so that its faults come with its name.
    async fn send(&self, route: &str, more_query: &str) -> Result<Value, Failure> {
        let (name, bytes) = load(&self.file)?;
        let file = RulesFile::read(&bytes).map_err(|faults| faults.in_file(&name))?;
        let path = format!("{}?prune={}{more_query}", self.app.path(&[route]), self.prune);
        let client = self.remote.patient_client()?;
        match client.upload(&path, file.to_json().to_string().into()).await {
            Err(ClientError::Refused { status: 422, message, .. }) => {
                Err(format!("{name}: {message}").into())
            }
            Err(ClientError::Refused { status: 409, message, .. }) => {
                let advice = "`tidegate rules diff` shows the edits, and --force undoes them.";
                Err(format!("{message}\n{advice}").into())
            }
            answer => Ok(answer?),
        }
    }
}

impl Apply {
    async fn run(self) -> Result<Exit, Failure> {
        let answer = self.comparison.send("apply", &format!("&force={}", self.force)).await?;
        let (report, answers): (Report, Answers) = (read(&answer)?, read(&answer)?);
        self.comparison
            .output
            .show(&answer, || Ok(format!("{}\n{answers}", report.as_applied())))?;
        Ok(answers.exit())
    }
}
