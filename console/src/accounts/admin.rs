//! What an admin may manage. `web::policy` has let only admins this far. One that is limited to some
//! apps sees and grants nothing beyond them, so it cannot widen its own access.

use std::sync::Arc;

use jiff::Timestamp;

use super::sessions::User;
use crate::apps::Apps;
use crate::database::Database;
use crate::model::error::{Error, Result};
use crate::model::secret::random_id;
use crate::model::{Access, Account, Scope};
use crate::webhooks::Webhooks;

/// Of users, and of API tokens.
pub(super) const MAX_ACCOUNTS: usize = 10_000;

pub(crate) struct Accounts {
    pub(super) database: Database,
    pub(super) webhooks: Arc<Webhooks>,
    apps: Arc<Apps>,
}

impl Accounts {
    pub fn new(database: Database, apps: Arc<Apps>, webhooks: Arc<Webhooks>) -> Self {
        Self { database, webhooks, apps }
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

pub(super) fn new_account(author: &str, name: &str, access: Access) -> Account {
    let (name, author) = (name.to_owned(), author.to_owned());
    Account { id: random_id(), name, access, author, created_at: Timestamp::now() }
}

pub(super) fn within_reach(admin: &User, mut accounts: Vec<Account>) -> Vec<Account> {
    accounts.retain(|account| admin.access.apps.covers(&account.access.apps));
    accounts
}

pub(super) fn check_room(held: usize, most: usize, kinds: &str) -> Result<()> {
    if held < most {
        return Ok(());
    }
    Err(Error::Conflict(format!("A console holds at most {most} {kinds}. Delete one first.")))
}
