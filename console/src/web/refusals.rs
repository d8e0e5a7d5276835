//! A search of refusals, for the page and the API alike.

use serde_json::json;

use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::queries::{self, FoundRefusals, RefusalSearch};
use crate::fleet::Hub;
use crate::model::error::Result;
use crate::model::{AuditAction, Event};

/// One that names a client is slowed, and is not answered until the audit trail has it.
pub(super) async fn search(
    console: &Console,
    user: &User,
    hub: &Hub,
    search: RefusalSearch,
) -> Result<FoundRefusals> {
    let question = search.check()?;
    if let Some(by) = question.by() {
        console.sessions.pace.admit(&user.name)?;
        let event = Event::new(&user.name, AuditAction::RefusalsSearch, hub.name());
        let event = event.between(None, Some(json!({"by": by})));
        console.database.record_read(&hub.app(), event).await?;
    }
    queries::refusals(&console.history, hub, &question).await
}
