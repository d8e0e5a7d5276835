//! `tidegate rules`, and its commands that need only a rule's name.

use axum::http::Method;
use clap::{Args, Subcommand};
use serde_json::json;

use super::app::{OnApp, OneRule, Stored};
use super::canary::Canary;
use super::settings::{Clear, Toggle};
use super::{answers, files, listing};
use crate::cli::output::{Exit, Result, plain, print_json, read, warn};

#[derive(Subcommand)]
pub(crate) enum Rules {
    /// List an app's rules, each as a sentence
    List(OnApp),
    /// Show one rule, with its canaries and why earlier ones ended
    Show(OneRule),
    /// Enable a rule on all machines or chosen ones. --label alone also holds for later machines
    Enable(Toggle),
    /// Disable a rule on all machines, or on chosen ones, and end its canaries there
    Disable(Toggle),
    /// Clear a rule's label settings and machines' own settings: all, or the chosen ones
    Clear(Clear),
    /// Delete a rule that is enabled nowhere. The app's History can undo that
    Delete(OneRule),
    /// Have chosen machines try another threshold, or a rule from a file
    Canary(Canary),
    /// End a rule's canaries
    Withdraw(Withdraw),
    /// Give every machine a rule's canary, and enable the rule if it was disabled
    Promote(Promote),
    /// Print an app's rules and behaviours as a rules file
    Export(files::Export),
    /// Check rules files, with no console. Exits 1 if one has a fault
    Check(files::Check),
    /// Show what applying a rules file would change. Exits 1 if that is anything
    Diff(files::Diff),
    /// Apply a rules file, all or nothing
    Apply(files::Apply),
    /// Print the JSON Schema of a rules file, for editors
    Schema,
}

#[derive(Args)]
pub(crate) struct Withdraw {
    /// Only on this machine. Repeatable
    #[arg(long, value_name = "NAME")]
    machine: Vec<String>,
    #[command(flatten)]
    one: OneRule,
}

#[derive(Args)]
pub(crate) struct Promote {
    /// Which canary, if the rule has several that differ
    #[arg(long, value_name = "TOKEN")]
    canary: Option<String>,
    #[command(flatten)]
    one: OneRule,
}

impl Rules {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::List(on) => listing::list(on).await,
            Self::Show(one) => listing::show(one).await,
            Self::Enable(toggle) => toggle.run(true).await,
            Self::Disable(toggle) => toggle.run(false).await,
            Self::Clear(clear) => clear.run().await,
            Self::Delete(one) => delete(one).await,
            Self::Canary(canary) => canary.run().await,
            Self::Withdraw(withdraw) => withdraw.run().await,
            Self::Promote(promote) => promote.run().await,
            Self::Export(export) => export.run().await,
            Self::Check(check) => check.run(),
            Self::Diff(diff) => diff.run().await,
            Self::Apply(apply) => apply.run().await,
            Self::Schema => print_json(&crate::schema::of_rules_file()).map(|()| Exit::Done),
        }
    }
}

async fn delete(one: OneRule) -> Result<Exit> {
    let (client, stored) = one.find().await?;
    let OnApp { app, output, .. } = &one.on;
    let answer = client.send(Method::DELETE, &app.path(&["rules", &stored.id]), &json!({})).await?;
    let exit = answers::show(output, &plain(&format!("Deleted {}.", stored.name)), &answer)?;
    let others = app.rules(&client).await.unwrap_or_default();
    for other in others.iter().filter_map(Stored::parsed).filter(|it| it.depends_on(&stored.name)) {
        warn(&format!("warning: {} depends on it, and now never finds it broken", other.name));
    }
    Ok(exit)
}

impl Withdraw {
    async fn run(self) -> Result<Exit> {
        let (client, stored) = self.one.find().await?;
        let OnApp { app, output, .. } = &self.one.on;
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.machine.iter().map(|name| ("machine", name)))
            .finish();
        let path = format!("{}?{query}", app.path(&["rules", &stored.id, "canary"]));
        let answer = client.send(Method::DELETE, &path, &json!({})).await?;
        // An older console does not say where there was one.
        let ended_on: Option<Vec<String>> = read(&answer["canary_ended_on"])?;
        let done = match ended_on.as_deref() {
            Some([]) if self.machine.is_empty() => format!("{} has no canary.", stored.name),
            Some([]) => {
                format!("{} has no canary on {}.", stored.name, listing::all(&self.machine))
            }
            Some(had) => {
                format!("Withdrew the canary of {} from {}.", stored.name, listing::all(had))
            }
            None => format!("Withdrew any canary of {}.", stored.name),
        };
        if ended_on.is_some_and(|machines| machines.is_empty()) {
            return output.show(&answer, || Ok(plain(&done) + "\n")).map(|()| Exit::Done);
        }
        answers::show(output, &plain(&done), &answer)
    }
}

impl Promote {
    async fn run(self) -> Result<Exit> {
        let (client, stored) = self.one.find().await?;
        let OnApp { app, output, .. } = &self.one.on;
        let path = app.path(&["rules", &stored.id, "canary", "promote"]);
        let body = json!({"revision": stored.revision, "canary": self.canary});
        let answer = client.send(Method::POST, &path, &body).await?;
        let promoted: Stored = read(&answer)?;
        let done = format!("Promoted {}: {}", promoted.name, promoted.sentence());
        let exit = answers::show(output, &plain(&done), &answer)?;
        app.mention_switch(&client).await;
        Ok(exit)
    }
}
