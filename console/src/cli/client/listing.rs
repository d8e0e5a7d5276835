//! `tidegate rules list` and `tidegate rules show`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tidegate_shared::rule::{Mode, Rule};

use super::app::{OnApp, OneRule, Stored, sentence};
use crate::apps::queries::{ProxyAdvice, reads_ip};
use crate::cli::output::{Exit, Result, plain, read, warn};
use crate::cli::table::Table;

#[derive(Deserialize)]
struct CanarySummary {
    /// Only in the list of a whole app's canaries.
    #[serde(default)]
    rule_id: String,
    token: String,
    rule: Option<Value>,
    machines: Vec<String>,
    away: Vec<String>,
    author: Option<String>,
}

#[derive(Deserialize)]
struct Ended {
    token: String,
    machines: Vec<String>,
    reason: String,
    ended_at: Timestamp,
    error: Option<String>,
}

#[derive(Deserialize)]
struct AdaptiveStatus {
    canary: Option<String>,
    summary: String,
}

#[derive(Deserialize)]
struct Proxied {
    #[serde(default)]
    untrusted_proxies: Vec<IpAddr>,
}

pub(super) async fn list(OnApp { app, output, remote }: OnApp) -> Result<Exit> {
    let client = remote.client()?;
    let rules = app.get(&client, &["rules"]).await?;
    let answer = joined(rules, client.get(&app.path(&["canaries"])).await?);
    output.show(&answer, || Ok(table(read(&answer["rules"])?, read(&answer["canaries"])?)))?;
    app.mention_switch(&client).await;
    Ok(Exit::Done)
}

fn table(rules: Vec<Stored>, canaries: Vec<CanarySummary>) -> String {
    let mut by_rule = BTreeMap::<&str, Vec<&CanarySummary>>::new();
    canaries.iter().for_each(|canary| by_rule.entry(&canary.rule_id).or_default().push(canary));
    let mut table = Table::new(&["RULE", "STATE", "CANARY ON", "WHAT IT SAYS"]);
    for stored in &rules {
        let canaries = by_rule.remove(stored.id.as_str()).unwrap_or_default();
        let machines = Vec::from_iter(canaries.iter().flat_map(|canary| canary.hosts()));
        let says = match canaries.iter().find_map(|canary| canary.rule.as_ref()) {
            Some(canary) if stored.rule.is_none() => sentence(canary),
            _ => stored.sentence(),
        };
        table.row([stored.name.clone(), state(stored, few), few(&machines), says]);
    }
    table.or("This app has no rules.")
}

pub(super) async fn show(one: OneRule) -> Result<Exit> {
    let (client, stored) = one.find().await?;
    let OnApp { app, output, .. } = &one.on;
    let rule = client.get(&app.path(&["rules", &stored.id])).await?;
    let mut answer = joined(rule, client.get(&app.path(&["rules", &stored.id, "canary"])).await?);
    if has_adaptive_limit(&answer) {
        answer = joined(answer, client.get(&app.path(&["rules", &stored.id, "adaptive"])).await?);
    }
    let action = match stored.parsed().as_ref().and_then(Rule::behavior) {
        Some(name) => client.get(&app.path(&["behaviors", name])).await?["action"].take(),
        None => answer["rule"]["action"].clone(),
    };
    output.show(&answer, || details(&answer, &action))?;
    if stored.parsed().is_some_and(|rule| reads_ip(&rule)) {
        let machines: Vec<Proxied> = read(&app.get(&client, &["machines"]).await?["machines"])?;
        let peers = machines.into_iter().flat_map(|machine| machine.untrusted_proxies).collect();
        if let Some(advice) = ProxyAdvice::of_proxies(peers) {
            warn(&format!("warning: {advice}"));
        }
    }
    app.mention_switch(&client).await;
    Ok(Exit::Done)
}

/// Whether the stored rule or one of its canaries has one.
fn has_adaptive_limit(answer: &Value) -> bool {
    let versions = answer["canaries"].as_array().into_iter().flatten().chain([answer]);
    let mut limits = versions.filter_map(|it| it["rule"]["limits"].as_array()).flatten();
    limits.any(|limit| limit["kind"] == "adaptive")
}

/// `action` is the rule's own, or its behaviour's.
fn details(answer: &Value, action: &Value) -> Result<String> {
    let stored: Stored = read(answer)?;
    let description = stored.rule.as_ref().and_then(|rule| rule["description"].as_str());
    let mut lines = vec![format!("{} (id {}): {}", stored.name, stored.id, state(&stored, all))];
    lines.push(stored.sentence());
    let headers = action["headers"].as_object().into_iter().flatten();
    lines.extend(headers.map(|(name, value)| {
        format!("A refusal has the header {name}: {}", value.as_str().unwrap_or_default())
    }));
    lines.extend(description.unwrap_or_default().lines().map(|line| format!("  {line}")));
    let adaptive: Option<Vec<AdaptiveStatus>> = read(&answer["adaptive"])?;
    lines.extend(adaptive.into_iter().flatten().map(|status| match status.canary {
        Some(token) => format!("Now, as canary {token}: {}", status.summary),
        None => format!("Now: {}", status.summary),
    }));
    let mut live = Table::new(&["CANARY", "ON", "BY", "WHAT IT SAYS"]);
    for canary in read::<Vec<CanarySummary>>(&answer["canaries"])? {
        let (on, says) = (all(&canary.hosts()), canary.rule.as_ref().map(sentence));
        live.row([canary.token, on, canary.author.unwrap_or_default(), says.unwrap_or_default()]);
    }
    let mut ended = Table::new(&["ENDED CANARY", "ON", "AT", "REASON", "ERROR"]);
    for Ended { token, machines, reason, ended_at, error } in read::<Vec<_>>(&answer["ended"])? {
        ended.row([token, all(&machines), moment(ended_at), reason, error.unwrap_or_default()]);
    }
    let head = lines.iter().map(|line| plain(line) + "\n").collect();
    let mut parts = vec![head, live.to_string(), ended.to_string()];
    parts.retain(|part| !part.is_empty());
    Ok(parts.join("\n"))
}

impl CanarySummary {
    fn hosts(&self) -> Vec<String> {
        let away = self.away.iter().map(|name| format!("{name} (offline)"));
        self.machines.iter().cloned().chain(away).collect()
    }
}

pub(super) fn state(stored: &Stored, name: fn(&[String]) -> String) -> String {
    if stored.rule.is_none() {
        return "not stored".to_owned();
    }
    let mut state = if stored.enabled { "enabled" } else { "disabled" }.to_owned();
    let own = |setting: bool| {
        let own = stored.machines.iter().filter(|(_, enabled)| **enabled == setting);
        Vec::from_iter(own.map(|(machine, _)| machine.clone()))
    };
    let (differing, agreeing) = (own(!stored.enabled), own(stored.enabled));
    if !differing.is_empty() {
        state += &format!(" except on {}", name(&differing));
    }
    state.extend(stored.label_settings.iter().map(|setting| format!("; {setting}")));
    // These beat any label setting, including one that is yet to be made.
    if !agreeing.is_empty() {
        let word = if stored.enabled { "enabled" } else { "disabled" };
        state += &format!("; {word} on {} by own setting", name(&agreeing));
    }
    match stored.parsed() {
        Some(rule) if rule.has_expired(SystemTime::now()) => state + ", expired",
        Some(rule) if rule.mode == Mode::Monitor => state + ", monitor",
        _ => state,
    }
}

pub(super) fn all(machines: &[String]) -> String {
    machines.join(", ")
}

/// Short enough for a column.
fn few(machines: &[String]) -> String {
    if machines.len() > 2 { format!("{} machines", machines.len()) } else { all(machines) }
}

pub(super) fn moment(at: Timestamp) -> String {
    format!("{at:.0}")
}

/// The fields of two answers in one.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}
