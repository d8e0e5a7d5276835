//! `tidegate rules enable`, `disable` and `clear`.

use axum::http::Method;
use clap::Args;
use serde_json::{Value, json};
use tidegate_shared::file::spell_labels;

use super::answers;
use super::app::{OnApp, OneRule, Stored};
use super::choice::{Choice, label, labels};
use super::listing::{all, state};
use crate::cli::output::{Exit, Result, plain, read, warn};

#[derive(Args)]
pub(crate) struct Toggle {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    one: OneRule,
}

#[derive(Args)]
pub(crate) struct Clear {
    /// Only this machine's own setting. Repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "label")]
    machine: Vec<String>,
    /// Only the setting for exactly these labels. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    one: OneRule,
}

impl Toggle {
    pub async fn run(self, enable: bool) -> Result<Exit> {
        let (body, reach) = match self.choice.to_json()? {
            Some(machines) => (json!({"machines": machines}), "these machines"),
            None => (json!({}), "all machines"),
        };
        let (client, stored) = self.one.find().await?;
        let OnApp { app, output, .. } = &self.one.on;
        let (verb, done) = if enable { ("enable", "Enabled") } else { ("disable", "Disabled") };
        let path = app.path(&["rules", &stored.id, verb]);
        let answer = client.send(Method::POST, &path, &body).await?;
        let reach = match self.choice.labels_alone()? {
            Some(labels) => where_labelled(&spell_labels(&labels), &answer)?,
            None => format!("on {reach}."),
        };
        let done = match answer["changed"].as_bool() {
            Some(false) => format!("Nothing changed: {} is already {verb}d {reach}", stored.name),
            _ => format!("{done} {} {reach}", stored.name),
        };
        let exit = answers::show(output, &plain(&done), &answer)?;
        if enable {
            if stored.parsed().is_some_and(|rule| rule.has_expired(std::time::SystemTime::now())) {
                warn("warning: the rule is past its expires_at, so it refuses nothing");
            }
            app.mention_switch(&client).await;
        }
        Ok(exit)
    }
}

fn where_labelled(labels: &str, answer: &Value) -> Result<String> {
    let overruled = read::<Option<Vec<String>>>(&answer["overruled"])?.unwrap_or_default();
    let remark = if !overruled.is_empty() {
        format!(" It stays as it was on {}: a machine's own setting comes first.", all(&overruled))
    } else if answer["delivery"] == json!({}) {
        " No machine has these labels yet, so check their spelling.".to_owned()
    } else {
        String::new()
    };
    Ok(format!("where {labels}, also on machines that come later.{remark}"))
}

impl Clear {
    pub async fn run(self) -> Result<Exit> {
        let labels = labels(&self.label)?;
        let (body, what) = if !labels.is_empty() {
            let what = format!("the setting for {}", spell_labels(&labels));
            (json!({"machines": {"labels": labels}}), what)
        } else if !self.machine.is_empty() {
            (json!({"machines": self.machine}), "these machines' own settings".to_owned())
        } else {
            (json!({}), "all label settings and machines' own settings".to_owned())
        };
        let (client, stored) = self.one.find().await?;
        let OnApp { app, output, .. } = &self.one.on;
        let path = app.path(&["rules", &stored.id, "clear"]);
        let answer = client.send(Method::POST, &path, &body).await?;
        let stored: Stored = read(&answer)?;
        let done = match answer["changed"].as_bool() {
            Some(false) => "There was no setting to clear".to_owned(),
            _ => format!("Cleared {what}"),
        };
        let done = format!("{done}. {} is {}.", stored.name, state(&stored, all));
        answers::show(output, &plain(&done), &answer)
    }
}
