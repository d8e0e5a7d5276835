//! Searching all of a rule's revisions, and reading only those that are shown.

use tidegate_shared::rule::Rule;

use super::Search;
use crate::Console;
use crate::model::Revision;
use crate::model::error::Result;

impl Console {
    /// The positions of the revisions whose token, author or JSON match, newest first.
    pub(crate) async fn find_revisions(
        &self,
        app: &str,
        id: &str,
        search: &Search,
    ) -> Result<Vec<i64>> {
        Ok(self.store.find_revisions(app, id, |text| search.matches(text)).await?)
    }

    /// The revisions at these positions, each with the content that it replaced.
    pub(crate) async fn revisions_at(
        &self,
        app: &str,
        id: &str,
        positions: &[i64],
    ) -> Result<Vec<(Revision, Option<Rule>)>> {
        let mut revisions = Vec::new();
        for &position in positions {
            revisions.extend(self.store.revision_at(app, id, position).await?);
        }
        Ok(revisions)
    }
}
