//! Undoing one rule's event.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tidegate_shared::rule::Rule;

use super::settings;
use super::sides::{UNREADABLE, changed_since, must_go_back};
use crate::apps::commands::settings::canaries_switched_off;
use crate::fleet::Edit;
use crate::model::{Disables, Ending, Settings, StoredRule};

const SWITCHED: &str = "has been enabled or disabled since";

/// The error is worded to follow the rule's name.
pub(super) fn revert(edit: &mut Edit, id: &str, sides: [&Value; 2]) -> Result<(), &'static str> {
    let ((content, before), (new_content, after)) = (read(edit, sides[0])?, read(edit, sides[1])?);
    let stored = edit.app.rules.get(id).cloned();
    let now = stored.as_ref().and_then(|stored| stored.rule.clone());
    let why = changed_since(now.as_ref(), new_content.as_ref());
    let content_returns = must_go_back(&now, [&content, &new_content]).ok_or(why)?;
    let stored = match (stored, content, new_content) {
        (Some(stored), None, Some(_)) => {
            if stored.enabled_anywhere() && stored.settings != after {
                return Err(SWITCHED);
            }
            edit.app.rules.remove(id);
            return Ok(());
        }
        (None, None, Some(_)) | (Some(_), Some(_), None) => return Ok(()),
        (None, Some(rule), None) => {
            // Its record of disables went with it, and a stopped agent may still hold its bans.
            let (id, disables) = (id.to_owned(), Disables::as_of(edit.now));
            let mut stored =
                StoredRule { id, disables, settings: before, ..StoredRule::named(&rule.name) };
            stored.revise(rule, edit.now, |_| Ending::Submitted);
            stored
        }
        (None, ..) => return Err(why),
        (Some(old), content, _) => {
            let settings = settings::reverted(&old.settings, [&before, &after]).ok_or(SWITCHED)?;
            let content = content.filter(|_| content_returns);
            if content.is_none() && settings == old.settings {
                return Ok(());
            }
            let off =
                edit.read(|live| canaries_switched_off(live, &old, [&old.settings, &settings]));
            let mut stored = StoredRule { settings, ..StoredRule::clone(&old) };
            match content {
                Some(rule) => stored.revise(rule, edit.now, |_| Ending::Submitted),
                None => stored.end_canaries_on(Some(&off), edit.now, Ending::Disabled),
            }
            stored
        }
    };
    edit.app.rules.insert(id.to_owned(), Arc::new(stored));
    Ok(())
}

/// One side of an event. It has no content if the rule had none, or if only settings changed.
fn read(edit: &Edit, side: &Value) -> Result<(Option<Rule>, Settings), &'static str> {
    let content = Option::<Rule>::deserialize(&side["rule"]).or(Err(UNREADABLE))?;
    let settings = Option::<Settings>::deserialize(side).or(Err(UNREADABLE))?;
    let mut settings = settings.unwrap_or_default();
    // A forgotten machine's own setting has gone with it.
    edit.read(|live| settings.machines.retain(|name, _| live.machines.contains_key(name)));
    Ok((content, settings))
}

/// Ends the canary that an event pushed, wherever it still runs.
pub(super) fn withdraw(edit: &mut Edit, id: &str, pushed: &Value) -> Result<(), &'static str> {
    let Some(stored) = edit.app.rules.get_mut(id) else { return Ok(()) };
    let open = stored.open_canaries().filter(|(key, _)| pushed["canary"] == key.token);
    let machines = BTreeSet::from_iter(open.map(|(key, _)| key.machine.clone()));
    if !machines.is_empty() {
        Arc::make_mut(stored).end_canaries_on(Some(&machines), edit.now, Ending::Withdrawn);
    }
    Ok(())
}
