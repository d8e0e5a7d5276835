//! `tidegate machines`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::app::OnApp;
use super::listing::moment;
use crate::cli::output::{Exit, Result, read, warn};
use crate::cli::table::Table;

#[derive(Deserialize)]
struct Machine {
    name: String,
    online: bool,
    in_sync: bool,
    name_clash: bool,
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
}

#[derive(Deserialize)]
struct Breaker {
    state: String,
}

pub(crate) async fn list(OnApp { app, output, remote }: OnApp) -> Result<Exit> {
    let answer = app.get(&remote.client()?, &["machines"]).await?;
    output.show(&answer, || Ok(table(&read::<Vec<Machine>>(&answer["machines"])?)))?;
    Ok(Exit::Done)
}

fn table(machines: &[Machine]) -> String {
    let uses = |store| machines.iter().any(|it| it.online && it.cluster_store == store);
    if uses(true) && uses(false) {
        warn(
            "warning: only some machines have --cluster-store, so the console keeps all cluster limits",
        );
    }
    let mut table =
        Table::new(&["MACHINE", "STATE", "RULES RUNNING", "LABELS", "VERSION", "NOTES"]);
    machines.iter().for_each(|machine| table.row(machine.cells()));
    table.or("No agent of this app has connected.")
}

impl Machine {
    fn cells(&self) -> [String; 6] {
        let running = self.rules.iter().filter(|rule| rule.enabled).count().to_string();
        let (state, running) = match (self.online, self.in_sync) {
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
        for Held { name, source, error, notices, breakers, .. } in &self.rules {
            notes.extend((source == "canary").then(|| format!("canary of {name}")));
            notes.extend(error.iter().map(|why| format!("rejects {name}: {why}")));
            notices.iter().for_each(|notice| noticed.entry(notice).or_default().push(name));
            let tripped = breakers.iter().filter(|breaker| breaker.state != "closed");
            notes.extend(tripped.map(|breaker| format!("{name}: breaker {}", breaker.state)));
        }
        for (notice, rules) in noticed {
            notes.push(format!("{}: {}", rules.join(", "), notice.trim_end_matches('.')));
        }
        notes
    }
}
