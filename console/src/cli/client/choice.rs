//! The flags that choose machines.
//!
//! They have no variables: `TIDEGATE_MACHINE` and `TIDEGATE_LABEL` configure an agent, and a shell
//! on its host must not narrow a command that is meant for all.

use clap::Args;
use serde_json::{Value, json};
use tidegate_shared::file::Labels;

use crate::cli::output::Result;

#[derive(Args)]
pub(super) struct Choice {
    /// This machine. Repeatable
    #[arg(long, value_name = "NAME", conflicts_with_all = ["label", "percent"], help_heading = "Machines")]
    machine: Vec<String>,
    /// The machines with this label. Repeatable: they must have all
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = "Machines")]
    label: Vec<(String, String)>,
    /// This share of the online machines, or of those with the labels, rounded up
    #[arg(long, value_parser = percent, help_heading = "Machines")]
    percent: Option<f64>,
}

impl Choice {
    /// The API's `machines`, or none if no flag was given.
    pub fn to_json(&self) -> Result<Option<Value>> {
        if !self.machine.is_empty() {
            return Ok(Some(json!(self.machine)));
        }
        let labels = labels(&self.label)?;
        let is_given = !labels.is_empty() || self.percent.is_some();
        Ok(is_given.then(|| json!({"labels": labels, "percent": self.percent})))
    }

    /// Its labels, if it has no percentage.
    pub fn labels_alone(&self) -> Result<Option<Labels>> {
        Ok(Some(labels(&self.label)?).filter(|it| !it.is_empty() && self.percent.is_none()))
    }
}

pub(super) fn labels(given: &[(String, String)]) -> Result<Labels> {
    let mut labels = Labels::new();
    for (key, value) in given {
        if labels.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
            return Err(format!("--label gives {key} two values, and no machine has both").into());
        }
    }
    Ok(labels)
}

pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("must be KEY=VALUE, as in zone=east")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("must be a number from 0 to 100")
}
