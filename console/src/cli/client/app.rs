//! The app that a command is about, and finding things in it by name.

use std::collections::BTreeMap;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use tidegate_shared::file::LabelSettings;
use tidegate_shared::rule::{HIDDEN_OVERRIDE, Rule};

use super::http::{Client, ClientError, Remote};
use crate::cli::output::{Output, Result, read, warn};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Args)]
pub(crate) struct App {
    /// The app
    #[arg(id = "app", long = "app", env = "TIDEGATE_APP", value_name = "NAME",
        value_parser = NonEmptyStringValueParser::new())]
    pub name: String,
}

// The flags of a command that asks the console about one app.
#[derive(Args)]
pub(crate) struct OnApp {
    #[command(flatten)]
    pub app: App,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub remote: Remote,
}

/// A rule as the API lists it.
#[derive(Deserialize)]
pub(crate) struct Stored {
    pub id: String,
    pub name: String,
    pub revision: String,
    pub enabled: bool,
    pub machines: BTreeMap<String, bool>,
    #[serde(default)]
    pub label_settings: LabelSettings,
    /// As JSON, so that a rule from a newer console can still be listed and disabled.
    pub rule: Option<Value>,
}

impl App {
    /// The API's path of something in the app.
    pub fn path(&self, segments: &[&str]) -> String {
        let segments = ["apps", &self.name].into_iter().chain(segments.iter().copied());
        segments.map(|segment| format!("/{}", utf8_percent_encode(segment, ENCODED))).collect()
    }

    /// Gets one of the app's lists, or the app itself. A misspelt app gets a suggestion.
    pub(super) async fn get(&self, client: &Client, segments: &[&str]) -> Result<Value> {
        match client.get(&self.path(segments)).await {
            Err(ClientError { status: Some(404), message }) => {
                let list = client.get("/apps").await.unwrap_or_default();
                let apps = list["apps"].as_array().into_iter().flatten();
                let names = apps.filter_map(|app| app["name"].as_str());
                Err(match nearest(&self.name, names).filter(|name| *name != self.name) {
                    Some(name) => format!("{message} Did you mean {name:?}?").into(),
                    None => message.into(),
                })
            }
            answer => Ok(answer?),
        }
    }

    pub(super) async fn rules(&self, client: &Client) -> Result<Vec<Stored>> {
        read(&self.get(client, &["rules"]).await?["rules"])
    }

    /// The rule with this id or, failing that, this name. A near miss is never taken for it.
    pub(super) async fn rule(&self, client: &Client, wanted: &str) -> Result<Stored> {
        let (mut rules, wanted) = (self.rules(client).await?, wanted.trim());
        let by_id = rules.iter().position(|rule| rule.id == wanted);
        if let Some(found) = by_id.or_else(|| rules.iter().position(|rule| rule.name == wanted)) {
            return Ok(rules.swap_remove(found));
        }
        let advice = match nearest(wanted, rules.iter().map(|rule| rule.name.as_str())) {
            Some(name) => format!("did you mean {name:?}?"),
            None => "`tidegate rules list` lists them".to_owned(),
        };
        Err(format!("{} has no rule {wanted:?}; {advice}", self.name).into())
    }

    /// Says so if the app's switch keeps its rules from refusing anything.
    pub(super) async fn mention_switch(&self, client: &Client) {
        let app = client.get(&self.path(&[])).await.unwrap_or_default();
        if let Some(state @ ("off" | "monitor")) = app["switch"].as_str() {
            warn(&format!(
                "warning: the switch of {} is set to {state}, so no rule refuses anything; \
                 `tidegate switch on` changes that",
                self.name
            ));
        }
    }
}

impl Stored {
    /// `rule` as this release understands it.
    pub fn parsed(&self) -> Option<Rule> {
        parse(self.rule.as_ref()?)
    }

    pub fn sentence(&self) -> String {
        self.rule.as_ref().map_or("Only its name is stored.".to_owned(), sentence)
    }
}

pub(super) fn sentence(rule: &Value) -> String {
    let unknown = || "It needs a newer release of this command; --json shows it.".to_owned();
    parse(rule).map_or_else(unknown, |rule| rule.sentence())
}

/// Only to describe the rule. A viewer's labels stand in as hashes that match nothing.
fn parse(rule: &Value) -> Option<Rule> {
    let mut rule = rule.clone();
    for limit in rule.get_mut("limits")?.as_array_mut()? {
        let overrides = limit.pointer_mut("/per/overrides").and_then(Value::as_object_mut);
        let Some(overrides) = overrides else { continue };
        for (value, threshold) in std::mem::take(overrides) {
            let hash = value.strip_prefix(HIDDEN_OVERRIDE).map(|it| format!("sha256:{it:0>64}"));
            overrides.insert(hash.unwrap_or(value), threshold);
        }
    }
    Rule::from_json(&rule).ok()
}

pub(super) fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let is_part = wanted.chars().count() > 1 && name.contains(&wanted);
        strsim::jaro_winkler(&wanted, &name).max(if is_part { 0.8 } else { 0.0 })
    };
    let scored = names.map(|name| (likeness(name), name)).filter(|(score, _)| *score >= 0.8);
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

#[derive(Args)]
pub(crate) struct OneRule {
    /// The rule's name or id
    rule: String,
    #[command(flatten)]
    pub on: OnApp,
}

impl OneRule {
    pub async fn find(&self) -> Result<(Client, Stored)> {
        let client = self.on.remote.client()?;
        let stored = self.on.app.rule(&client, &self.rule).await?;
        Ok((client, stored))
    }
}
