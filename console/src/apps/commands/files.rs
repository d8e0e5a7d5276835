//! Exporting an app as a rules file, and applying one to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tidegate_shared::file::{FileRule, RulesFile};
use tidegate_shared::rule::{MAX_BEHAVIORS, MAX_RULES};
use tokio::sync::Mutex;

use super::plan::{ApplyOptions, Plan, Verb};
use super::settings::canaries_switched_off;
use super::{Deliveries, size};
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::{Actor, App, Ending, StoredRule};

/// How many names a message or an audit event lists.
const MAX_NAMED: usize = 20;
/// An apply that can touch more rules than this is large.
const LARGE_FROM: usize = 500;
/// So is one to an app with more bytes of rules than this, since the trail gets those that it replaces.
const LARGE_FROM_BYTES: usize = 1 << 20;

/// Large applies and undos of files go one at a time, which bounds their memory and what a small
/// write queues behind.
pub(super) static LARGE_WRITE: Mutex<()> = Mutex::const_new(());

/// The result of an apply.
pub(crate) struct Applied {
    pub plan: Plan,
    pub delivery: Deliveries,
}

/// An app's stored rules and behaviours, without canaries and machines' own settings.
pub(crate) fn export(hub: &Hub) -> RulesFile {
    let app = hub.app();
    let behaviors = app.behaviors.iter().map(|(name, it)| (name.clone(), (**it).clone()));
    let rules = app.rules.values().filter_map(|stored| stored.entry());
    RulesFile { behaviors: behaviors.collect(), rules: rules.collect(), keep: Vec::new() }
}

/// What `apply` would do now. It stores nothing.
pub(crate) fn plan(hub: &Hub, file: &RulesFile, options: ApplyOptions) -> Result<Plan> {
    rehearse(&mut App::clone(&hub.app()), hub, file, &options, Timestamp::now())
}

/// Makes the app hold what the file says, in one transaction and one push.
pub(crate) async fn apply(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    file: RulesFile,
    options: ApplyOptions,
) -> Result<Applied> {
    let bytes: usize = hub.app().rules.values().map(|stored| stored.bytes).sum();
    let is_large =
        file.rules.len().max(hub.app().rules.len()) > LARGE_FROM || bytes > LARGE_FROM_BYTES;
    let large = if is_large { Some(LARGE_WRITE.lock().await) } else { None };
    let (mut edit, hub) = (hub.edit(actor).await?, hub.clone());
    let work = move || {
        let plan = rehearse(&mut edit.app, &hub, &file, &options, edit.now)?;
        edit.check_version("difference", |_| Some(plan.token.clone()))?;
        check_consent(&plan, &options)?;
        edit.summary = plan.changes_anything().then(|| {
            let [added, changed, removed] =
                [Verb::Add, Verb::Change, Verb::Remove].map(|verb| plan.count(verb));
            let forced = plan.conflicts().len();
            json!({"added": added, "changed": changed, "removed": removed, "forced": forced})
        });
        Ok::<_, Error>((edit, plan, large))
    };
    let (edit, plan, large) = tokio::task::spawn_blocking(work).await??;
    let committed = edit.commit().await?;
    drop(large);
    // Also those that did not change, so that running it again never hides a rejection.
    let running = committed.app.rules.values().filter(|stored| stored.enabled_anywhere());
    let running = Vec::from_iter(running.map(|stored| stored.id.as_str()));
    Ok(Applied { delivery: committed.deliveries(None, &running).await, plan })
}

fn check_consent(plan: &Plan, options: &ApplyOptions) -> Result<()> {
    if options.seen.as_ref().is_some_and(|seen| *seen != plan.token) {
        let why = "Nothing was applied, because the difference is no longer the one that you saw. \
                   Review it again.";
        return Err(Error::Conflict(why.to_owned()));
    }
    let conflicts = plan.conflicts();
    if conflicts.is_empty() || options.force {
        return Ok(());
    }
    let mut names = Vec::from_iter(conflicts.iter().take(MAX_NAMED).map(|it| format!("{it:?}")));
    if conflicts.len() > MAX_NAMED {
        names.push(format!("and {} more", conflicts.len() - MAX_NAMED));
    }
    Err(Error::Conflict(format!(
        "Nothing was applied, because the file would undo what was done by hand to {}. \
         Bring that into the file, or apply it with force.",
        names.join(", ")
    )))
}

/// Plans, and carries the plan out on a copy of the app, so that a diff meets every refusal that
/// an apply would.
fn rehearse(
    app: &mut App,
    hub: &Hub,
    file: &RulesFile,
    options: &ApplyOptions,
    now: Timestamp,
) -> Result<Plan> {
    let plan = Plan::new(app, hub, file, options)?;
    let held = app.rules.values().map(|stored| (stored.name.clone(), stored.id.clone()));
    let ids: BTreeMap<String, String> = held.collect();
    for step in plan.rules.iter().filter(|step| step.verb.changes()) {
        let old = ids.get(&step.name).and_then(|id| app.rules.remove(id));
        let Some(entry) = &step.after else { continue };
        let mut stored = old.map_or_else(|| StoredRule::named(&step.name), Arc::unwrap_or_clone);
        update(&mut stored, entry, hub, now);
        app.rules.insert(stored.id.clone(), Arc::new(stored));
    }
    for step in plan.behaviors.iter().filter(|step| step.verb.changes()) {
        match &step.after {
            Some(action) => app.behaviors.insert(step.name.clone(), Arc::new(action.clone())),
            None => app.behaviors.remove(&step.name),
        };
    }
    app.applied = Arc::new(plan.marks(app, options));
    if app.rules.len() > MAX_RULES {
        let why = "would take the app past 10,000; delete or prune some";
        return Err(Error::invalid("rules", why));
    } else if app.behaviors.len() > MAX_BEHAVIORS {
        let why = "would take the app past 1,000; delete or prune some";
        return Err(Error::invalid("behaviors", why));
    }
    size::check(app, "rules")?;
    Ok(plan)
}

/// Machines' own settings stay, unlike when a rule is switched by hand.
fn update(stored: &mut StoredRule, entry: &FileRule, hub: &Hub, now: Timestamp) {
    if stored.rule.as_ref() != Some(&entry.rule) {
        stored.revise(entry.rule.clone(), now, |_| Ending::Submitted);
    } else if stored.settings.enabled && !entry.enabled {
        stored.end_canaries(now, |_| Ending::Disabled);
    }
    let old = stored.settings.clone();
    stored.settings.enabled = entry.enabled;
    if let Some(by_label) = entry.label_settings.clone() {
        stored.settings.by_label = by_label;
        let off = hub.read(|live| canaries_switched_off(live, stored, [&old, &stored.settings]));
        stored.end_canaries_on(Some(&off), now, Ending::Disabled);
    }
}
