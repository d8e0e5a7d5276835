//! An app's agent tokens and machines.

use crate::fleet::Hub;
use crate::model::Actor;
use crate::model::error::{Error, Result};
use crate::model::secret::NewToken;

const MAX_TOKENS: usize = 100;

/// Adds an agent token. The others stay valid, so that rotation has no gap.
pub(crate) async fn add_agent_token(hub: &Hub, actor: impl Into<Actor<'_>>) -> Result<NewToken> {
    let mut edit = hub.edit(actor).await?;
    if edit.app.tokens.len() >= MAX_TOKENS {
        let why = format!("An app has at most {MAX_TOKENS} agent tokens. Delete one first.");
        return Err(Error::Conflict(why));
    }
    let token = edit.app.add_token(&edit.actor);
    edit.commit().await?;
    Ok(token)
}

/// Deletes an agent token, and disconnects the agents that used it.
pub(crate) async fn delete_agent_token(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    id: &str,
) -> Result<()> {
    let mut edit = hub.edit(actor).await?;
    edit.app.tokens.remove(id).ok_or_else(|| Error::not_found("agent token", id))?;
    edit.commit().await.map(drop)
}

/// Forgets an offline machine and its own settings, and ends its canaries.
pub(crate) async fn forget_machine(
    hub: &Hub,
    actor: impl Into<Actor<'_>>,
    name: &str,
) -> Result<()> {
    let mut edit = hub.edit(actor).await?;
    let online = hub.read(|live| live.machines.get(name).map(|machine| machine.is_online()));
    if online.ok_or_else(|| Error::not_found("machine", name))? {
        let why = "This machine is online. Stop its agent, then forget it.";
        return Err(Error::InUse(why.to_owned()));
    }
    edit.check_version("machine", |app| Some(app.machine_version(name)))?;
    edit.forget_machines([name.to_owned()].into());
    edit.commit().await.map(drop)
}
