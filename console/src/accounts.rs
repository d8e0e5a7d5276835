//! Managing users, API tokens and webhooks. `web::policy` has let only admins this far. One that
//! is limited to some apps sees and grants nothing beyond them, so it cannot widen its own access.

pub(crate) mod passwords;
pub(crate) mod sessions;
pub(crate) mod throttle;
mod tokens;
mod users;
mod webhooks;

use jiff::Timestamp;

use self::sessions::User;
pub(crate) use self::users::reset_password;
pub(crate) use self::webhooks::NewWebhook;
use crate::Console;
use crate::model::error::{Error, Result};
use crate::model::secret::random_id;
use crate::model::{Access, Account, Scope};

/// Of users, and of API tokens.
const MAX_ACCOUNTS: usize = 10_000;

impl Console {
    /// Checks that `admin` may hand out these apps.
    fn check_grant(&self, admin: &User, apps: &Scope) -> Result<()> {
        if apps.0.as_ref().is_some_and(|apps| apps.is_empty()) {
            return Err(Error::invalid("apps", "must name at least one app"));
        }
        if !admin.access.apps.covers(apps) {
            let own = &admin.access.apps;
            return Err(Error::Forbidden(format!("You can give access only to your apps: {own}.")));
        }
        match apps.0.iter().flatten().find(|app| self.fleet.hub(app).is_err()) {
            Some(app) => Err(Error::invalid("apps", format!("names {app:?}, which is no app"))),
            None => Ok(()),
        }
    }
}

fn new_account(author: &str, name: &str, access: Access) -> Account {
    let (name, author) = (name.to_owned(), author.to_owned());
    Account { id: random_id(), name, access, author, created_at: Timestamp::now() }
}

fn within_reach(admin: &User, mut accounts: Vec<Account>) -> Vec<Account> {
    accounts.retain(|account| admin.access.apps.covers(&account.access.apps));
    accounts
}

fn check_room(held: usize, most: usize, kinds: &str) -> Result<()> {
    if held < most {
        return Ok(());
    }
    Err(Error::Conflict(format!("A console holds at most {most} {kinds}. Delete one first.")))
}
