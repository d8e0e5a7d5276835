//! Apps, their agent tokens and their machines.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::Console;
use crate::model::error::{Error, Result};
use crate::model::secret::{digest, random_id, random_secret};
use crate::model::{AgentToken, App, Deed, Ending, Event};

const MAX_TOKENS: usize = 100;

/// An agent token, at the one moment that the console knows it.
pub(crate) struct NewToken {
    pub id: String,
    pub token: String,
}

impl Console {
    /// Adds an app, and returns its first agent token.
    pub(crate) async fn add_app(&self, actor: &str, name: &str) -> Result<NewToken> {
        check_app_name(name)?;
        let turn = self.store.turn().await;
        if self.fleet.hub(name).is_ok() {
            return Err(Error::NameTaken { kind: "app", name: name.to_owned() });
        }
        let mut app = App { name: name.to_owned(), ..App::default() };
        let token = add_token(&mut app, actor);
        let event =
            Event { app: Some(app.name.clone()), ..Event::new(actor, Deed::AppCreate, name) };
        let fleet = self.fleet.clone();
        let finish = async move {
            turn.add_app(&app, &event).await?;
            fleet.add(app, Vec::new());
            Ok(token)
        };
        tokio::spawn(finish).await?
    }

    /// Removes an app with all that it holds, and disconnects its agents. This is refused while a
    /// rule is enabled or has a canary, since agents would enforce it with no way to stop them.
    pub(crate) async fn remove_app(&self, actor: &str, name: &str) -> Result<()> {
        let turn = self.store.turn().await;
        let app = self.fleet.hub(name)?.app();
        let mut rules = app.rules.values();
        if let Some(rule) = rules.find(|it| it.enabled_anywhere() || it.open_canaries().count() > 0)
        {
            return Err(Error::InUse(format!(
                "The rule {:?} is enabled or has a canary, and agents would go on enforcing it. \
                 Disable every rule first.",
                rule.name
            )));
        }
        let event =
            Event { app: Some(app.name.clone()), ..Event::new(actor, Deed::AppDelete, name) };
        let (fleet, webhooks) = (self.fleet.clone(), self.webhooks.clone());
        let history = self.history.clone();
        let finish = async move {
            turn.remove_app(&app.name, &event).await?;
            webhooks.forget_app(&app.name);
            fleet.remove(&app.name);
            history.remove_app(&app.name);
            tracing::info!(app = app.name, actor = event.actor, "app removed");
            Ok(())
        };
        tokio::spawn(finish).await?
    }

    /// Adds an agent token. The others stay valid, so that rotation has no gap.
    pub(crate) async fn add_agent_token(&self, actor: &str, app: &str) -> Result<NewToken> {
        let mut draft = self.draft(actor, app).await?;
        if draft.app.tokens.len() >= MAX_TOKENS {
            let why = format!("An app has at most {MAX_TOKENS} agent tokens. Delete one first.");
            return Err(Error::Conflict(why));
        }
        let token = add_token(&mut draft.app, actor);
        draft.commit().await?;
        Ok(token)
    }

    /// Deletes an agent token, and disconnects the agents that used it.
    pub(crate) async fn delete_agent_token(&self, actor: &str, app: &str, id: &str) -> Result<()> {
        let mut draft = self.draft(actor, app).await?;
        draft.app.tokens.remove(id).ok_or_else(|| Error::not_found("agent token", id))?;
        draft.commit().await.map(drop)
    }

    /// Forgets an offline machine and its own settings, and ends its canaries.
    pub(crate) async fn forget_machine(&self, actor: &str, app: &str, name: &str) -> Result<()> {
        let mut draft = self.draft(actor, app).await?;
        let online = draft.hub.lock().machines.get(name).map(|machine| machine.is_online());
        if online.ok_or_else(|| Error::not_found("machine", name))? {
            let why = "This machine is online. Stop its agent, then forget it.";
            return Err(Error::InUse(why.to_owned()));
        }
        let machines = BTreeSet::from([name.to_owned()]);
        for stored in draft.app.rules.values_mut() {
            if stored.machines.contains_key(name) {
                Arc::make_mut(stored).machines.remove(name);
            }
            if stored.open_canaries().any(|(key, _)| key.machine == name) {
                Arc::make_mut(stored).end_canaries_on(&machines, draft.now, Ending::Forgotten);
            }
        }
        draft.forget = Some(name.to_owned());
        draft.commit().await.map(drop)
    }
}

fn add_token(app: &mut App, author: &str) -> NewToken {
    let (id, token) = (random_id(), random_secret());
    let (author, created_at) = (author.to_owned(), Timestamp::now());
    let stored = AgentToken { id: id.clone(), digest: digest(&token), author, created_at };
    app.tokens.insert(id.clone(), stored);
    NewToken { id, token }
}

/// An app's name goes into URLs and command lines as it is.
fn check_app_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= 64 && name.chars().all(plain) {
        return Ok(());
    }
    let why = "must be 1 to 64 ASCII letters, digits, dashes, underscores or dots, \
               and start with a letter or digit";
    Err(Error::invalid("name", why))
}
