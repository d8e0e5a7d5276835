//! What an admin may manage. `web::policy` has let only admins this far. One that is limited to some
//! apps sees and grants nothing beyond them, so it cannot widen its own access.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidegate_shared::rule::check_name;

use super::sessions::User;
use crate::apps::Apps;
use crate::database::{Database, WriteLock};
use crate::model::AuditAction::{
    TokenCreate, TokenDelete, TokenUpdate, UserCreate, UserDelete, UserUpdate,
};
use crate::model::error::{Error, Result};
use crate::model::secret::{NewToken, digest, random_id, random_secret};
use crate::model::{Access, Account, AppScope, Event, Intent, Kind};
use crate::webhooks::{WebhookView, Webhooks};

/// Of users, and of API tokens.
pub(super) const MAX_ACCOUNTS: usize = 10_000;

pub(crate) struct Accounts {
    pub database: Database,
    pub webhooks: Arc<Webhooks>,
    pub apps: Arc<Apps>,
}

impl Accounts {
    /// Those whose apps are all among the admin's, in name order.
    pub async fn list(&self, admin: &User, kind: Kind) -> Result<Vec<Account>> {
        let mut accounts = self.database.accounts(kind).await?;
        accounts.retain(|account| admin.access.apps.covers(&account.access.apps));
        Ok(accounts)
    }

    pub async fn find(&self, admin: &User, kind: Kind, key: &str) -> Result<Account> {
        let found = self.list(admin, kind).await?.into_iter().find(|it| kind.key(it) == key);
        found.ok_or_else(|| Error::not_found(kind.noun(), key))
    }

    /// Names may repeat, so that a token can be rotated without a gap.
    pub async fn add_api_token(
        &self,
        admin: &User,
        name: &str,
        access: Access,
    ) -> Result<NewToken> {
        let name = check_name(name).map_err(|why| Error::invalid("name", why))?;
        let writer = self.database.write_lock().await;
        self.check_grant(admin, &access.apps)?;
        check_room(self.database.accounts(Kind::Token).await?.len(), MAX_ACCOUNTS, "API tokens")?;
        let token = random_secret();
        let account =
            Kind::Token.create(&writer, &admin.name, name, access, &digest(&token)).await?;
        Ok(NewToken { id: account.id, token })
    }

    /// A user's sessions go on, with the new access.
    pub async fn change(
        &self,
        admin: &User,
        kind: Kind,
        key: &str,
        to: Access,
        intent: Intent<'_>,
    ) -> Result<Account> {
        let writer = self.database.write_lock().await;
        let old = self.find(admin, kind, key).await?;
        intent.check(kind.noun(), || old.version())?;
        if old.access == to {
            return Ok(old);
        }
        self.check_grant(admin, &to.apps)?;
        self.check_dispensable(kind, &old).await?;
        let new = Account { access: to, ..old.clone() };
        let (before, after) = (Some(kind.describe(&old)), Some(kind.describe(&new)));
        let action = if kind == Kind::User { UserUpdate } else { TokenUpdate };
        let event = Event::new(&admin.name, action, &old.name).between(before, after);
        writer.change_account(kind, &new, &event).await?;
        Ok(new)
    }

    /// Also ends a user's sessions.
    pub async fn remove(
        &self,
        admin: &User,
        kind: Kind,
        key: &str,
        intent: Intent<'_>,
    ) -> Result<()> {
        let writer = self.writer_for(intent).await;
        let old = self.find(admin, kind, key).await?;
        intent.check(kind.noun(), || old.version())?;
        self.check_dispensable(kind, &old).await?;
        let Some(writer) = writer else { return Ok(()) };
        let before = Some(kind.describe(&old));
        let action = if kind == Kind::User { UserDelete } else { TokenDelete };
        let event = Event::new(&admin.name, action, &old.name).between(before, None);
        Ok(writer.remove_account(kind, &old.id, &event).await?)
    }

    /// The webhooks and API tokens that an account added, which outlive it.
    pub async fn added_by(
        &self,
        admin: &User,
        kind: Kind,
        account: &Account,
    ) -> Result<(Vec<WebhookView>, Vec<Account>)> {
        let name = &account.name;
        let author = if kind == Kind::User { name.clone() } else { format!("token:{name}") };
        // An earlier account may have had the same name.
        let is_its = |by: &str, at: Timestamp| by == author && at >= account.created_at;
        let (mut hooks, mut tokens) = (self.webhooks(admin), self.list(admin, Kind::Token).await?);
        hooks.retain(|hook| is_its(&hook.author, hook.created_at));
        tokens.retain(|token| token.id != account.id && is_its(&token.author, token.created_at));
        Ok((hooks, tokens))
    }

    /// None for a dry run, which holds up no write.
    pub(super) async fn writer_for(&self, intent: Intent<'_>) -> Option<WriteLock> {
        if intent == Intent::DryRun { None } else { Some(self.database.write_lock().await) }
    }

    /// Some user must stay an admin of all apps. Tokens do not count: nobody can log in with one.
    async fn check_dispensable(&self, kind: Kind, account: &Account) -> Result<()> {
        let is_other_admin = |user: &Account| user.id != account.id && user.access.is_full();
        if kind == Kind::Token || self.database.accounts(kind).await?.iter().any(is_other_admin) {
            return Ok(());
        }
        let name = &account.name;
        let why = format!("{name} is the last admin of all apps. Make another user one first.");
        Err(Error::Conflict(why))
    }

    /// Checks that `admin` may hand out these apps.
    pub(super) fn check_grant(&self, admin: &User, apps: &AppScope) -> Result<()> {
        if apps.0.as_ref().is_some_and(|apps| apps.is_empty()) {
            return Err(Error::invalid("apps", "must name at least one app"));
        }
        if !admin.access.apps.covers(apps) {
            let own = &admin.access.apps;
            return Err(Error::Forbidden(format!("You can give access only to your apps: {own}.")));
        }
        match apps.0.iter().flatten().find(|app| self.apps.hub(app).is_err()) {
            Some(app) => Err(Error::invalid("apps", format!("names {app:?}, which is no app"))),
            None => Ok(()),
        }
    }
}

impl Kind {
    pub fn noun(self) -> &'static str {
        if self == Self::User { "user" } else { "API token" }
    }

    pub fn key(self, account: &Account) -> &str {
        if self == Self::User { &account.name } else { &account.id }
    }

    /// `hash` is that of a user's password, or of the token.
    pub(super) async fn create(
        self,
        writer: &WriteLock,
        author: &str,
        name: &str,
        access: Access,
        hash: &str,
    ) -> Result<Account> {
        let action = if self == Self::User { UserCreate } else { TokenCreate };
        let (name, author) = (name.to_owned(), author.to_owned());
        let new = Account { id: random_id(), name, access, author, created_at: Timestamp::now() };
        let event = Event::new(&new.author, action, &new.name);
        let event = event.between(None, Some(self.describe(&new)));
        writer.add_account(self, &new, hash, &event).await?;
        Ok(new)
    }

    /// As the audit trail records it.
    fn describe(self, Account { id, access, .. }: &Account) -> Value {
        match self {
            Self::User => json!(access),
            Self::Token => json!({"id": id, "role": access.role, "apps": access.apps}),
        }
    }
}

pub(super) fn check_room(held: usize, most: usize, kinds: &str) -> Result<()> {
    if held < most {
        return Ok(());
    }
    Err(Error::Conflict(format!("A console holds at most {most} {kinds}. Delete one first.")))
}
