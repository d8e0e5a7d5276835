//! `tidegate machines`.

use std::collections::BTreeMap;

use clap::Args;
use jiff::Timestamp;
use serde::Deserialize;

use super::app::OnApp;
use super::listing::moment;
use crate::apps::queries::take_many_offline;
use crate::cli::output::{Exit, Result, read, warn};
use crate::cli::table::Table;

#[derive(Deserialize)]
struct Machine {
    name: String,
    online: bool,
    in_sync: bool,
    name_clash: bool,
    #[serde(default)]
    refused: bool,
    switch: Option<String>,
    #[serde(default)]
    cluster_store: bool,
    labels: BTreeMap<String, String>,
    version: String,
    last_seen: Timestamp,
    rules: Vec<Held>,
}

#[derive(Deserialize)]
struct Held {
    name: String,
    source: String,
    enabled: bool,
    error: Option<String>,
    #[serde(default)]
    notices: Vec<String>,
    #[serde(default)]
    breakers: Vec<Breaker>,
    adaptive_limit: Option<u64>,
}

#[derive(Deserialize)]
struct Breaker {
    state: String,
}

#[derive(Args)]
pub(crate) struct List {
    /// List every offline machine, however many there are
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    on: OnApp,
}

pub(crate) async fn list(List { all, on: OnApp { app, output, remote } }: List) -> Result<Exit> {
    let answer = app.get(&remote.client()?, &["machines"]).await?;
    output.show(&answer, || Ok(table(read(&answer["machines"])?, all)))?;
    Ok(Exit::Done)
}

fn table(mut machines: Vec<Machine>, all: bool) -> String {
    let uses = |store| machines.iter().any(|it| it.online && it.cluster_store == store);
    if uses(true) && uses(false) {
        warn(
            "warning: only some machines have --cluster-store, so the console keeps all cluster limits",
        );
    }
    let mut table =
        Table::new(&["MACHINE", "STATE", "RULES RUNNING", "LABELS", "VERSION", "NOTES"]);
    let offline = take_many_offline(&mut machines, |machine| !all && !machine.online);
    machines.iter().for_each(|machine| table.row(machine.cells()));
    if offline > 0 {
        let name = format!("({offline} machines)");
        table.row([&name, "offline", "unknown", "", "", "--all lists them"].map(str::to_owned));
    }
    table.or("No agent of this app has connected.")
}

impl Machine {
    fn cells(&self) -> [String; 6] {
        let running = self.rules.iter().filter(|rule| rule.enabled).count().to_string();
        let (state, running) = match (self.online, self.in_sync) {
            (false, _) if self.refused => ("token refused", "unknown".to_owned()),
            (false, _) => ("offline", "unknown".to_owned()),
            (true, false) => ("out of sync", running),
            (true, true) => ("in sync", running),
        };
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let (labels, notes) = (Vec::from_iter(labels).join(","), self.notes().join("; "));
        [self.name.clone(), state.to_owned(), running, labels, self.version.clone(), notes]
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.online {
            notes.push(format!("last seen {}", moment(self.last_seen)));
        }
        if self.name_clash {
            notes.push("several processes use this name".to_owned());
        }
        notes.extend(self.switch.iter().filter(|it| *it != "on").map(|it| format!("switch: {it}")));
        let mut noticed = BTreeMap::<&str, Vec<&str>>::new();
        for Held { name, source, error, notices, breakers, adaptive_limit, .. } in &self.rules {
            notes.extend((source == "canary").then(|| format!("canary of {name}")));
            notes.extend(error.iter().map(|why| format!("rejects {name}: {why}")));
            notices.iter().for_each(|notice| noticed.entry(notice).or_default().push(name));
            notes.extend(adaptive_limit.map(|limit| format!("{name}: held to {limit} at once")));
            let tripped = breakers.iter().filter(|breaker| breaker.state != "closed");
            notes.extend(tripped.map(|breaker| format!("{name}: breaker {}", breaker.state)));
        }
        for (notice, rules) in noticed {
            notes.push(format!("{}: {}", rules.join(", "), notice.trim_end_matches('.')));
        }
        notes
    }
}
