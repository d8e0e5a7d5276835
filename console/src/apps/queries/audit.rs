//! Reading the audit trail.

use jiff::Timestamp;

use crate::Console;
use crate::model::error::{Error, Result};
use crate::model::{ChangeMark, Event, Revision};
pub(crate) use crate::store::EventFilter;

impl Console {
    /// Events with their ids, newest first.
    pub(crate) async fn events(
        &self,
        filter: &EventFilter<'_>,
        skip: u32,
        limit: u32,
    ) -> Result<Vec<(i64, Event)>> {
        filter.app.map(|app| self.fleet.hub(app)).transpose()?;
        Ok(self.store.events(filter, skip, limit).await?)
    }

    pub(crate) async fn count_events(&self, filter: &EventFilter<'_>) -> Result<u32> {
        Ok(self.store.count_events(filter).await?)
    }

    /// For marks on charts: the changes to one rule, or with None to all of the app's, and to its
    /// switch. Oldest first, and at most the latest 200. It is one read of an index.
    pub(crate) async fn change_marks(
        &self,
        app: &str,
        rule_id: Option<&str>,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<ChangeMark>> {
        Ok(self.store.change_marks(app, rule_id, from, to).await?)
    }

    /// Any revision of a rule, however old, also after the rule was deleted.
    pub(crate) async fn revision(&self, app: &str, id: &str, revision: &str) -> Result<Revision> {
        if let Some(found) = self.store.revision(app, id, revision).await? {
            return Ok(found);
        }
        // An unknown rule is the graver fault, so it is the one to report.
        self.revisions(app, id).await?;
        Err(Error::invalid("to", "is not a revision of this rule; its history lists them"))
    }
}
