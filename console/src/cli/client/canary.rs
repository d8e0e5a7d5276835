//! `tidegate rules canary`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use axum::http::Method;
use clap::{ArgGroup, Args};
use jiff::{Span, SpanRelativeTo};
use serde_json::{Number, Value, json};
use tidegate_shared::file::Content;
use tidegate_shared::rule::{Rule, duration_in_words};

use super::answers;
use super::app::{App, Stored, nearest, sentence};
use super::choice::{Choice, percent};
use super::http::{Client, Remote};
use super::threshold;
use crate::cli::input::load_file;
use crate::cli::output::{Exit, Output, Result, plain, read};
use crate::model::{GuardSettings, canary_budget_in_words};

#[derive(Args)]
#[command(
    group(ArgGroup::new("content").args(["threshold", "file"]).required(true).multiple(true)),
    group(ArgGroup::new("machines").args(["machine", "label", "percent"]).required(true).multiple(true)),
)]
pub(crate) struct Canary {
    /// The rule's name or id [default: the file's only rule]
    #[arg(required_unless_present = "file")]
    rule: Option<String>,
    /// Try the rule with this threshold
    #[arg(long, value_name = "N")]
    threshold: Option<Number>,
    /// Whose threshold, if the rule has several limits: a kind, or a position from 1
    #[arg(long, requires = "threshold")]
    limit: Option<String>,
    /// Try the rule in this YAML or JSON file, which holds one rule or is a rules file
    #[arg(long)]
    file: Option<PathBuf>,
    /// End the canary after this long, such as 90s, 15m or 2h
    #[arg(long, env = "TIDEGATE_CANARY_TTL", value_name = "TIME", value_parser = millis)]
    ttl: Option<u64>,
    /// End it on a machine where it refuses more than this share of its calls in 10 s
    #[arg(long, env = "TIDEGATE_CANARY_GUARD", value_name = "PERCENT", value_parser = percent)]
    guard: Option<f64>,
    /// The guard judges no fewer calls than this [default: 100]
    #[arg(long, env = "TIDEGATE_CANARY_GUARD_MIN_CALLS", value_name = "N", requires = "guard",
        value_parser = clap::value_parser!(u64).range(1..))]
    guard_min_calls: Option<u64>,
    #[command(flatten)]
    app: App,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    remote: Remote,
}

impl Canary {
    pub async fn run(self) -> Result<Exit> {
        let (client, machines) = (self.remote.client()?, self.choice.to_json()?);
        let (stored, mut rule) = match &self.file {
            Some(file) => self.rule_in_file(&client, file).await?,
            None => self.stored_rule(&client).await?,
        };
        if let Some(number) = &self.threshold {
            threshold::set(&mut rule, self.limit.as_deref(), number)?;
        }
        let mut body =
            json!({"rule": rule, "machines": machines, "ttl_ms": self.ttl, "guard": self.guard()});
        let answer = match stored {
            Some(Stored { id, revision, .. }) => {
                body["revision"] = revision.into();
                client.send(Method::PUT, &self.app.path(&["rules", &id, "canary"]), &body).await?
            }
            None => client.send(Method::POST, &self.app.path(&["rules"]), &body).await?,
        };
        let exit = answers::show(&self.output, &self.in_words(&rule, &answer)?, &answer)?;
        self.app.mention_switch(&client).await;
        Ok(exit)
    }

    async fn stored_rule(&self, client: &Client) -> Result<(Option<Stored>, Value)> {
        let mut stored = self.app.rule(client, self.rule.as_deref().unwrap_or_default()).await?;
        let why = "only this rule's name is stored, so give its content with --file";
        let rule = stored.rule.take().ok_or(why)?;
        Ok((Some(stored), rule))
    }

    /// The file's rule, and the app's rule of that name if there is one.
    async fn rule_in_file(&self, client: &Client, file: &Path) -> Result<(Option<Stored>, Value)> {
        let (rules, mut stored) = (rules_in(file)?, self.app.rules(client).await?);
        let given = self.rule.as_deref().map(str::trim);
        let by_id = stored.iter().find(|stored| Some(stored.id.as_str()) == given);
        let names = || rules.iter().map(|rule| rule.name.as_str());
        let (file, count) = (file.display(), rules.len());
        let rule = match (by_id.map(|stored| stored.name.as_str()).or(given), &rules[..]) {
            (None, [only]) => only,
            (None, []) => return Err(format!("{file} holds no rule").into()),
            (None, _) => {
                return Err(format!("{file} holds {count} rules; name the one to try").into());
            }
            (Some(name), _) => rules.iter().find(|rule| rule.name == name).ok_or_else(|| {
                let advice = nearest(name, names()).map(|it| format!("; did you mean {it:?}?"));
                format!("{file} has no rule {name:?}{}", advice.unwrap_or_default())
            })?,
        };
        stored.retain(|stored| stored.name == rule.name);
        Ok((stored.pop(), rule.to_json()))
    }

    fn guard(&self) -> Option<GuardSettings> {
        let min_calls = self.guard_min_calls.unwrap_or_else(GuardSettings::default_min_calls);
        self.guard.map(|max_refused_percent| GuardSettings { max_refused_percent, min_calls })
    }

    fn in_words(&self, rule: &Value, answer: &Value) -> Result<String> {
        let stored: Stored = read(answer)?;
        let token = answer["canary"].as_str().unwrap_or_default();
        if answer["changed"] == false {
            let why = "none of these machines is online";
            return Ok(plain(&format!("Pushed no canary of {}: {why}.", stored.name)));
        }
        let mut lines = vec![
            format!("Pushed canary {token} of {}.", stored.name),
            format!("Stored: {}", stored.rule.as_ref().map_or("Only its name.".into(), sentence)),
            format!("Canary: {}", sentence(rule)),
        ];
        let tried = Rule::from_json(rule).ok();
        let is_enabled = stored.enabled
            || stored.label_settings.any_says(true)
            || stored.machines.values().any(|own| *own);
        let held =
            stored.parsed().filter(|rule| is_enabled && !rule.has_expired(SystemTime::now()));
        let budget = tried.and_then(|it| canary_budget_in_words(held.as_ref(), &it));
        lines.extend(budget.map(str::to_owned));
        lines.extend(self.ttl.map(|ms| format!("It ends after {}.", duration_in_words(ms))));
        lines.extend(self.guard().map(
            |GuardSettings { max_refused_percent: share, min_calls }| {
                format!(
                    "It ends where it refuses over {share}% of {min_calls} or more calls in 10 s."
                )
            },
        ));
        Ok(Vec::from_iter(lines.iter().map(|line| plain(line))).join("\n"))
    }
}

/// The rules of a rules file, or the one rule that is the whole file.
fn rules_in(path: &Path) -> Result<Vec<Rule>> {
    let (name, bytes) = load_file(path)?;
    Ok(match Content::read(&bytes).map_err(|faults| faults.in_file(&name))? {
        Content::Rules(file) => file.rules.into_iter().map(|entry| entry.rule).collect(),
        Content::Rule(rule) => vec![rule],
    })
}

fn millis(text: &str) -> Result<u64, &'static str> {
    let span = text.parse::<Span>().ok();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let millis = duration.and_then(|it| it.as_millis().try_into().ok()).filter(|ms| *ms > 0);
    millis.ok_or("must be a time with its unit, such as 90s, 15m or 2h")
}
