//! What an admin may manage. `web::policy` has let only admins this far. One that is limited to some
//! apps sees and grants nothing beyond them, so it cannot widen its own access.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::sessions::User;
use crate::apps::Apps;
use crate::database::Database;
use crate::model::error::{Error, Result};
use crate::model::secret::random_id;
use crate::model::{Access, Account, AuditAction, Event, Scope};
use crate::webhooks::Webhooks;

/// Of users, and of API tokens.
pub(super) const MAX_ACCOUNTS: usize = 10_000;

/// A user is found by name, and an API token by id.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    User,
    Token,
}

pub(crate) struct Accounts {
    pub(super) database: Database,
    pub(super) webhooks: Arc<Webhooks>,
    apps: Arc<Apps>,
}

impl Accounts {
    pub fn new(database: Database, apps: Arc<Apps>, webhooks: Arc<Webhooks>) -> Self {
        Self { database, webhooks, apps }
    }

    /// Those whose apps are all among the admin's, in name order.
    pub async fn list(&self, admin: &User, kind: Kind) -> Result<Vec<Account>> {
        let mut accounts = match kind {
            Kind::User => self.database.users().await?,
            Kind::Token => self.database.api_tokens().await?,
        };
        accounts.retain(|account| admin.access.apps.covers(&account.access.apps));
        Ok(accounts)
    }

    pub async fn find(&self, admin: &User, kind: Kind, key: &str) -> Result<Account> {
        let found = self.list(admin, kind).await?.into_iter().find(|it| kind.key(it) == key);
        found.ok_or_else(|| Error::not_found(kind.noun(), key))
    }

    /// A user's sessions go on, with the new access.
    pub async fn change(&self, admin: &User, kind: Kind, key: &str, to: Access) -> Result<Account> {
        let writer = self.database.write_lock().await;
        let old = self.find(admin, kind, key).await?;
        if old.access == to {
            return Ok(old);
        }
        self.check_grant(admin, &to.apps)?;
        let new = Account { access: to, ..old.clone() };
        let (before, after) = (Some(kind.describe(&old)), Some(kind.describe(&new)));
        let event = |action| Event::new(&admin.name, action, &old.name).between(before, after);
        if kind == Kind::User {
            self.check_dispensable(&old).await?;
            writer.change_user(&old.id, &new.access, &event(AuditAction::UserUpdate)).await?;
        } else {
            writer.change_api_token(&old.id, &new.access, &event(AuditAction::TokenUpdate)).await?;
        }
        Ok(new)
    }

    /// Also ends a user's sessions.
    pub async fn remove(&self, admin: &User, kind: Kind, key: &str) -> Result<()> {
        let writer = self.database.write_lock().await;
        let old = self.find(admin, kind, key).await?;
        let before = Some(kind.describe(&old));
        let event = |action| Event::new(&admin.name, action, &old.name).between(before, None);
        if kind == Kind::User {
            self.check_dispensable(&old).await?;
            Ok(writer.remove_user(&old.id, &event(AuditAction::UserDelete)).await?)
        } else {
            Ok(writer.remove_api_token(&old.id, &event(AuditAction::TokenDelete)).await?)
        }
    }

    /// Checks that `admin` may hand out these apps.
    pub(super) fn check_grant(&self, admin: &User, apps: &Scope) -> Result<()> {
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

    /// As the audit trail records it.
    pub(super) fn describe(self, Account { id, access, .. }: &Account) -> Value {
        match self {
            Self::User => json!(access),
            Self::Token => json!({"id": id, "role": access.role, "apps": access.apps}),
        }
    }
}

pub(super) fn new_account(author: &str, name: &str, access: Access) -> Account {
    let (name, author) = (name.to_owned(), author.to_owned());
    Account { id: random_id(), name, access, author, created_at: Timestamp::now() }
}

pub(super) fn check_room(held: usize, most: usize, kinds: &str) -> Result<()> {
    if held < most {
        return Ok(());
    }
    Err(Error::Conflict(format!("A console holds at most {most} {kinds}. Delete one first.")))
}
