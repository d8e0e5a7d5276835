//! Undoing a change in an app's history.
//!
//! An event holds both sides of its change. Undoing it puts back what it changed and nothing else,
//! and only where that still stands. If any part does not, nothing is undone.

mod checks;
mod rule;
mod settings;
mod sides;
mod undoing;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Action;
use tokio::sync::Mutex;

use self::sides::{UNREADABLE, changed_since, must_go_back};
pub(crate) use self::undoing::{Obstacle, RuleStep, Sides, Undoing, verb_of};
use super::files::LARGE_WRITE;
use super::plan::count_as_imported;
use super::rename::with_present_names;
use crate::database::Database;
use crate::fleet::{Edit, Hub};
use crate::model::error::{Error, Result};
use crate::model::{Actor, AuditAction, Event, Intent, differences};

/// How many restored rules are searched for names that have changed since.
const MAX_LOOKED_UP: usize = 100;

/// Dry runs of whole files go one at a time too, but must not hold up a write.
static WHOLE_FILE_DRY_RUN: Mutex<()> = Mutex::const_new(());

/// Undoes the event `id` in one transaction and one push. That of a rules file stands for all of
/// the file's changes.
pub(crate) async fn undo(
    hub: &Hub,
    database: &Database,
    actor: impl Into<Actor<'_>>,
    id: &str,
) -> Result<Undoing> {
    let actor = actor.into();
    let database =
        &if actor.intent == Intent::DryRun { database.clone() } else { database.for_a_write() };
    let event = find(hub, database, id).await?;
    let (mut edit, mut obstacles, whole_file) = if event.is_summary() {
        let queue = if actor.intent == Intent::DryRun { &WHOLE_FILE_DRY_RUN } else { &LARGE_WRITE };
        let whole_file = queue.lock().await;
        let parts = database.events_of_write(hub.name(), event.at).await?;
        let (mut edit, expected) = (hub.edit(actor).await?, event.counts().iter().sum());
        let work = move || Ok::<_, Error>((revert_all(&mut edit, parts, expected)?, edit));
        let (obstacles, edit) = tokio::task::spawn_blocking(work).await??;
        (edit, obstacles, Some(whole_file))
    } else {
        let mut edit = hub.edit(actor).await?;
        let obstacles = Vec::from_iter(revert(&mut edit, &event).err());
        (edit, obstacles, None)
    };
    obstacles.extend(follow_renames(&mut edit, database).await?);
    if obstacles.is_empty() {
        obstacles = checks::of_result(&edit);
    }
    let undoing = Undoing::of(&edit, event, obstacles);
    edit.check_version("change", |_| Some(undoing.version.clone()))?;
    match undoing.refusal() {
        Some(_) if edit.is_dry_run() => return Ok(undoing),
        Some(why) => return Err(Error::Conflict(why)),
        None => record(&undoing, &mut edit),
    }
    let committed = edit.commit().await?;
    drop(whole_file);
    let running = undoing.rules.iter().filter_map(|step| step.sides[1].as_ref());
    let running = Vec::from_iter(running.filter(|it| it.enabled_anywhere()).map(|it| &*it.id));
    let delivery = committed.deliveries(None, &running).await;
    Ok(Undoing { delivery, ..undoing })
}

/// The event to undo. A rule that only followed a rename goes back with that rename.
async fn find(hub: &Hub, database: &Database, id: &str) -> Result<Event> {
    let missing = || Error::not_found("event", id);
    let event = database.event(hub.name(), id.parse().map_err(|_| missing())?).await?;
    let event = event.ok_or_else(missing)?;
    if let Some(why) = event.why_not_undoable() {
        return Err(Error::Conflict(why.to_owned()));
    }
    let Some(renamed) = event.sides()[1]["follows"].as_str() else { return Ok(event) };
    let mut others = database.events_of_write(hub.name(), event.at).await?.flatten();
    let rename = others.find(|it| it.subject == renamed && it.why_not_undoable().is_none());
    Ok(rename.unwrap_or(event))
}

fn revert_all(
    edit: &mut Edit,
    parts: impl Iterator<Item = sqlx::Result<Event>>,
    expected: usize,
) -> Result<Vec<Obstacle>> {
    let (mut obstacles, mut found) = (Vec::new(), 0);
    for part in parts {
        let part = part?;
        if part.action.name().starts_with("rule.") || part.action.name().starts_with("behavior.") {
            found += 1;
            obstacles.extend(revert(edit, &part).err());
        }
    }
    if found < expected {
        let why = "no longer has all of this file's changes in its history, which is kept short";
        obstacles = vec![Obstacle::new(&edit.app.name, why)];
    }
    Ok(obstacles)
}

fn revert(edit: &mut Edit, event: &Event) -> Result<(), Obstacle> {
    let outcome = match (event.action, &event.rule_id) {
        (AuditAction::AppSwitch, _) => revert_switch(edit, event.sides()),
        (AuditAction::CanaryStart, Some(id)) => rule::withdraw(edit, id, event.sides()[1]),
        (_, Some(id)) => rule::revert(edit, id, event.sides()),
        (_, None) => revert_behavior(edit, &event.subject, event.sides()),
    };
    let stored = event.rule_id.as_ref().and_then(|id| edit.app.rules.get(id));
    let name = stored.map_or(&event.subject, |stored| &stored.name);
    outcome.map_err(|why| Obstacle { rule_id: event.rule_id.clone(), ..Obstacle::new(name, why) })
}

fn revert_switch(edit: &mut Edit, sides: [&Value; 2]) -> Result<(), &'static str> {
    let [before, after] = sides.map(|side| Switch::deserialize(&side["state"]).or(Err(UNREADABLE)));
    let (before, why) = (before?, "has had its switch set again since");
    if must_go_back(&edit.app.switch, [&before, &after?]).ok_or(why)? {
        edit.app.switch = before;
    }
    Ok(())
}

fn revert_behavior(edit: &mut Edit, name: &str, sides: [&Value; 2]) -> Result<(), &'static str> {
    let read = |side: &Value| side.get("action").map(Action::from_json).transpose();
    let [before, after] =
        sides.map(|side| read(side).map(|it| it.map(Arc::new)).or(Err(UNREADABLE)));
    let (before, after, now) = (before?, after?, edit.app.behaviors.get(name).cloned());
    let why = changed_since(now.as_ref(), after.as_ref());
    if must_go_back(&now, [&before, &after]).ok_or(why)? {
        match before {
            Some(action) => edit.app.behaviors.insert(name.to_owned(), action),
            None => edit.app.behaviors.remove(name),
        };
    }
    Ok(())
}

/// Other rules follow one whose old name returns, and old content follows later renames.
async fn follow_renames(edit: &mut Edit, database: &Database) -> Result<Vec<Obstacle>> {
    let (before, after) = (edit.before().clone(), edit.app.rules.clone());
    let (mut obstacles, mut looked_up) = (Vec::new(), 0);
    let changed = differences(&before.rules, &after, Arc::ptr_eq);
    for (id, old, new) in changed.iter().copied() {
        let (Some(old), Some(new)) = (old, new) else { continue };
        match edit.follow_rename(id, &old.name, &new.name) {
            Err(Error::Conflict(_)) => {
                let why =
                    "cannot get its old name back while a canary of another rule depends on it";
                obstacles.push(Obstacle::new(&old.name, why));
            }
            outcome => outcome?,
        }
    }
    for (id, old, _) in changed {
        let rule = edit.app.rules.get(id).and_then(|it| it.rule.clone());
        let is_old = |rule: &_| old.is_none_or(|old| old.rule.as_ref() != Some(rule));
        let Some(rule) = rule.filter(|it| is_old(it) && it.dependencies().next().is_some()) else {
            continue;
        };
        looked_up += 1;
        if looked_up <= MAX_LOOKED_UP {
            let present = with_present_names(&edit.app, database, rule).await?;
            edit.app.rule_mut(id)?.reword(present);
        }
    }
    Ok(obstacles)
}

fn record(undoing: &Undoing, edit: &mut Edit) {
    edit.action = Some(AuditAction::RuleUndo);
    if !undoing.event.is_summary() {
        return;
    }
    let [added, changed, removed] = undoing.counts();
    edit.summary = Some(json!({"added": added, "changed": changed, "removed": removed}));
    // What a file replaced without force was a file's work, and still is for the next import.
    if undoing.event.sides()[1]["forced"] == 0 {
        let rules = undoing.rules.iter().map(|step| &step.name);
        count_as_imported(&mut edit.app, rules, undoing.behaviors.iter().map(|(name, _)| name));
    }
}
