//! The ways back: an old revision of a rule, and the switch over a whole app.

use tidegate_shared::protocol::Switch;

use super::{Deliveries, Outcome, Subject};
use crate::Console;
use crate::fleet::Expected;
use crate::model::error::{Error, Result};
use crate::model::{Deed, Ending, StoredRule};

impl Console {
    /// Submits the content of the revision `to` as a new one. `revision` is the current one, as the
    /// user saw it. A deleted rule has none, and returns disabled under its old id.
    pub(crate) async fn roll_back(
        &self,
        actor: &str,
        app: &str,
        id: &str,
        to: &str,
        revision: Option<&str>,
    ) -> Result<Outcome> {
        let mut draft = self.draft(actor, app).await?;
        let rule = self.revision(app, id, to).await?.rule;
        let (deed, revision) = match revision {
            _ if !draft.app.rules.contains_key(id) => {
                let stored = StoredRule { id: id.to_owned(), ..StoredRule::named(&rule.name) };
                let revision = stored.revision.clone();
                draft.add(stored)?;
                (Deed::RuleRestore, revision)
            }
            Some(revision) => (Deed::RuleRollback, revision.to_owned()),
            None => return Err(Error::invalid("revision", "is required, since the rule exists")),
        };
        draft.submit(Subject::Existing { id, revision: &revision }, rule, |_| Ending::Submitted)?;
        draft.deed = Some(deed);
        draft.commit().await?.outcome(id, None, true).await
    }

    /// Sets the switch over all of an app's rules and canaries. It changes none of them.
    pub(crate) async fn set_switch(
        &self,
        actor: &str,
        app: &str,
        to: Switch,
    ) -> Result<Deliveries> {
        let mut draft = self.draft(actor, app).await?;
        draft.app.switch = to;
        let committed = draft.commit().await?;
        let expected = Expected::Snapshot { sequence: committed.sequence, rules: Vec::new() };
        Ok(committed.hub.deliveries(None, &expected).await)
    }
}
