//! Rules list each other by name, so a rename changes the rules that depend on the renamed one.

use std::collections::BTreeSet;
use std::sync::Arc;

use tidegate_shared::rule::Rule;

use crate::database::Database;
use crate::fleet::{Edit, Live};
use crate::model::App;
use crate::model::error::{Error, Result};

/// Each is a search of the history.
const MAX_LOOKED_UP: usize = 20;

impl Edit {
    /// Makes the other rules that list `old` list `new`. Their canaries go on, so one that lists
    /// `old` stands in the way.
    pub(super) fn follow_rename(&mut self, id: &str, old: &str, new: &str) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let canaries = self.read(Live::canary_contents);
        let is_another = |name: &str| name != old && name != new;
        if let Some(it) = canaries.iter().find(|it| is_another(&it.name) && it.depends_on(old)) {
            return Err(Error::Conflict(format!(
                "A canary of “{}” depends on this rule by its name. Promote or withdraw that \
                 canary, then rename this rule.",
                it.name
            )));
        }
        for stored in self.app.rules.values_mut().filter(|stored| stored.id != id) {
            let Some(rule) = stored.rule.as_ref().filter(|rule| rule.depends_on(old)) else {
                continue;
            };
            let unfit =
                |why| Error::invalid("name", format!("does not fit in “{}”: {why}", rule.name));
            let following = rule.following(old, new).map_err(unfit)?;
            Arc::make_mut(stored).reword(following);
        }
        Ok(())
    }
}

/// Old content, listing the rules that it depends on as they are called now.
pub(super) async fn with_present_names(
    app: &App,
    database: &Database,
    mut rule: Rule,
) -> Result<Rule> {
    let mut unknown = BTreeSet::from_iter(rule.dependencies().map(str::to_owned));
    app.rules.values().for_each(|stored| _ = unknown.remove(&stored.name));
    for name in unknown.into_iter().take(MAX_LOOKED_UP) {
        let id = database.rule_once_named(&app.name, &name).await?;
        if let Some(stored) = id.and_then(|id| app.rules.get(&id)) {
            rule = rule.following(&name, &stored.name).unwrap_or(rule);
        }
    }
    Ok(rule)
}
