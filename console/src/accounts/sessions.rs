//! Who is asking: passwords, sessions and API tokens.

use std::net::IpAddr;

use jiff::SignedDuration;

use super::pace::Pace;
use super::passwords;
use super::throttle::Throttle;
use crate::clock;
use crate::database::Database;
use crate::model::error::{Error, Result};
use crate::model::secret::{digest, random_secret};
use crate::model::{Access, AuditAction, Event};

/// The first user.
pub(crate) const ADMIN: &str = "admin";
/// The name under which changes made with `TIDEGATE_ADMIN_TOKEN` are recorded.
const ADMIN_TOKEN_ACTOR: &str = "admin-token";
/// The actors in the audit trail that are no user, so no user may take their names.
pub(crate) const OWN_ACTORS: [&str; 4] = [ADMIN_TOKEN_ACTOR, "agent", "console", "command-line"];
/// How long a login lasts.
pub(crate) const SESSION_LIFE: SignedDuration = SignedDuration::from_hours(24);

/// Someone who has proved who they are.
#[derive(Clone)]
pub(crate) struct User {
    /// As the audit trail records it.
    pub name: String,
    pub access: Access,
}

pub(crate) struct Sessions {
    database: Database,
    admin_token_digest: Option<String>,
    throttle: Throttle,
    /// For every question about one client's value or address.
    pub pace: Pace,
    pub lookup_pace: Pace,
}

impl Sessions {
    pub fn new(database: Database, admin_token: Option<&str>) -> Self {
        let admin_token_digest = admin_token.map(digest);
        Self {
            database,
            admin_token_digest,
            throttle: Throttle::new(),
            pace: Pace::of_searches(),
            lookup_pace: Pace::of_lookups(),
        }
    }

    /// Checks a password and starts a session, whose key it returns for a cookie. `client` comes
    /// from the request's `ConnectInfo<SocketAddr>`. After failures for that name from there, this
    /// takes longer.
    pub async fn log_in(&self, name: &str, password: &str, client: IpAddr) -> Result<String> {
        let (name, hash) = self.verify(name, password, client).await?.ok_or(Error::WrongLogin)?;
        let (key, now, writer) = (random_secret(), clock::now(), self.database.write_lock().await);
        let added =
            writer.add_session(&digest(&key), (&name, &hash), now, now + SESSION_LIFE).await?;
        added.then_some(key).ok_or(Error::WrongLogin)
    }

    /// Ends the user's sessions, but for the one with the key `session`.
    pub async fn change_own_password(
        &self,
        (name, session): (&str, &str),
        current: &str,
        password: &str,
        client: IpAddr,
    ) -> Result<()> {
        passwords::check(password)?;
        let wrong = || Error::invalid("current", "is wrong; type it again");
        let checked = self.verify(name, current, client).await?.ok_or_else(wrong)?;
        let hash = passwords::hash(password).await?;
        let writer = self.database.write_lock().await;
        // An admin's reset in the meantime must stand.
        if self.database.credentials(name).await? != Some(checked) {
            return Err(wrong());
        }
        let event = Event::new(name, AuditAction::UserPassword, name);
        Ok(writer.set_password(&hash, &digest(session), &event).await.map(drop)?)
    }

    /// The user's stored name and hash, if the password matches.
    async fn verify(
        &self,
        name: &str,
        password: &str,
        client: IpAddr,
    ) -> Result<Option<(String, String)>> {
        let found = self.database.credentials(name).await?;
        let account = found.as_ref().map_or_else(|| name.to_ascii_lowercase(), |it| it.0.clone());
        let attempt = self.throttle.wait_for_turn(client, &account).await?;
        if !passwords::verify(password, found.clone().map(|(_, hash)| hash)).await? {
            // The name is left out, since people type their password there by mistake.
            tracing::warn!(%client, "a login failed");
            return Ok(None);
        }
        attempt.succeeded();
        Ok(found)
    }

    /// The user whose session has this key, unless it has ended. Nothing is cached, here or for
    /// tokens, so a change of access takes effect at the next request.
    pub async fn user(&self, key: &str) -> Result<Option<User>> {
        let user = self.database.session_user(&digest(key), clock::now()).await?;
        Ok(user.map(|user| User { name: user.name, access: user.access }))
    }

    pub async fn log_out(&self, key: &str) -> Result<()> {
        Ok(self.database.write_lock().await.remove_session(&digest(key)).await?)
    }

    /// The user that an API token stands for.
    pub async fn token_user(&self, token: &str) -> Result<Option<User>> {
        let digest = digest(token);
        if self.admin_token_digest.as_ref() == Some(&digest) {
            return Ok(Some(User { name: ADMIN_TOKEN_ACTOR.to_owned(), access: Access::FULL }));
        }
        let token = self.database.api_token(&digest).await?;
        Ok(token.map(|token| User { name: format!("token:{}", token.name), access: token.access }))
    }
}
