//! `tidegate refusals`.

use clap::Args;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_shared::rule::with_commas;

use super::app::OnApp;
use crate::cli::input;
use crate::cli::output::{Exit, Result, plain, read, warn};

#[derive(Args)]
pub(crate) struct Refusals {
    /// The X-Tidegate-Ref of a refusal
    #[arg(long = "ref", value_name = "REFERENCE")]
    reference: Option<String>,
    /// A client's value, such as an API key. With -, it is read from standard input, and stays out
    /// of the shell's history
    #[arg(long, allow_hyphen_values = true)]
    value: Option<String>,
    /// A client's address
    #[arg(long, value_name = "ADDRESS")]
    ip: Option<String>,
    /// A rule's name or id
    #[arg(long)]
    rule: Option<String>,
    /// The earliest time, such as 2030-01-31T14:00:00Z
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The latest time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The most records to show, up to 500
    #[arg(long, default_value_t = 20, value_name = "NUMBER")]
    limit: usize,
    /// Go on from where an earlier search stopped
    #[arg(long, value_name = "POSITION")]
    before: Option<String>,
    #[command(flatten)]
    on: OnApp,
}

#[derive(Deserialize)]
struct Found {
    refusals: Vec<Record>,
    next: Option<String>,
    dropped: Vec<Dropped>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct Record {
    rule_id: String,
    rule: Option<String>,
    revision: Option<String>,
    canary: bool,
    limit: usize,
    machine: String,
    count: u64,
    sentence: String,
    detail: String,
}

#[derive(Deserialize)]
struct Dropped {
    sentence: String,
}

impl Refusals {
    pub async fn run(self) -> Result<Exit> {
        let Self { reference, value, ip, rule, from, to, limit, before, on } = self;
        let client = on.remote.client()?;
        let value = value.as_deref().map(input::value).transpose()?;
        let rule_id = match rule {
            // A deleted rule has records, and only its id.
            Some(id) if id.len() == 16 && id.bytes().all(|it| it.is_ascii_hexdigit()) => Some(id),
            Some(name) => Some(on.app.rule(&client, &name).await?.id),
            None => None,
        };
        let body = json!({"ref": reference, "value": value, "ip": ip, "rule_id": rule_id,
                          "from": from, "to": to, "limit": limit, "before": before});
        let answer: Value =
            client.send(Method::POST, &on.app.path(&["refusals", "search"]), &body).await?;
        let Found { refusals, next, dropped, notes } = read(&answer)?;
        on.output.show(&answer, || match refusals.is_empty() {
            true => Ok("No record fits this search.\n".to_owned()),
            false => Ok(Vec::from_iter(refusals.iter().map(Record::in_words)).join("\n")),
        })?;
        notes.iter().chain(dropped.iter().map(|it| &it.sentence)).for_each(|note| warn(note));
        if let Some(next) = next {
            warn(&format!("There are more. To go on, add --before {next}"));
        }
        Ok(if refusals.is_empty() { Exit::Notice } else { Exit::Done })
    }
}

impl Record {
    fn in_words(&self) -> String {
        let Self { rule_id, rule, revision, canary, limit, machine, count, sentence, detail } =
            self;
        let version = match revision {
            Some(revision) => &format!("revision {revision}"),
            None if *canary => "a canary",
            None => "fallback rules",
        };
        let (rule, count) = (rule.as_ref().unwrap_or(rule_id), with_commas(*count));
        let limit = limit.saturating_add(1);
        let details =
            format!("{rule} ({version}), limit {limit}. {detail}. Refused on {machine}: {count}.");
        format!("{}\n  {}\n", plain(sentence), plain(&details))
    }
}
