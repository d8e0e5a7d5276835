//! A rule's revisions, which outlive it.

use crate::database::Database;
use crate::fleet::Hub;
use crate::model::Revision;
use crate::model::error::{Error, Result};

/// The latest 100, newest first.
pub(crate) async fn revisions(hub: &Hub, database: &Database, id: &str) -> Result<Vec<Revision>> {
    let revisions = database.revisions(hub.name(), id).await?;
    if revisions.is_empty() {
        hub.app().rule(id)?;
    }
    Ok(revisions)
}

/// Any revision, however old.
pub(crate) async fn revision(
    hub: &Hub,
    database: &Database,
    id: &str,
    wanted: &str,
) -> Result<Revision> {
    if let Some(found) = database.revision(hub.name(), id, wanted).await? {
        return Ok(found);
    }
    // An unknown rule is the graver fault, so it is the one to report.
    revisions(hub, database, id).await?;
    Err(Error::invalid("to", "is not a revision of this rule; its history lists them"))
}
