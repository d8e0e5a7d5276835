//! Users and their passwords.

use std::path::Path;

use super::admin::{Accounts, MAX_ACCOUNTS, check_room};
use super::passwords;
use super::sessions::{ADMIN, OWN_ACTORS, User};
use crate::database;
use crate::model::error::{Error, Result};
use crate::model::secret::random_password;
use crate::model::{Access, Account, AuditAction, Event, Intent, Kind};

impl Accounts {
    pub async fn add_user(
        &self,
        admin: &User,
        name: &str,
        password: &str,
        access: Access,
    ) -> Result<Account> {
        check_user_name(name)?;
        passwords::check(password)?;
        let hash = passwords::hash(password).await?;
        let writer = self.database.write_lock().await;
        self.check_grant(admin, &access.apps)?;
        let users = self.database.accounts(Kind::User).await?;
        check_room(users.len(), MAX_ACCOUNTS, "users")?;
        // "Ana" beside "ana" would mislead whoever reads the audit trail.
        if users.iter().any(|user| user.name.eq_ignore_ascii_case(name)) {
            return Err(Error::NameTaken { kind: "user", name: name.to_owned() });
        }
        Kind::User.create(&writer, &admin.name, name, access, &hash).await
    }

    /// Adds the user `admin` to a database that has no user. Returns the password if it had to
    /// make one up.
    pub async fn add_first_user(&self, password: Option<&str>) -> Result<Option<String>> {
        password.map_or(Ok(()), passwords::check)?;
        let generated = random_password();
        let hash = passwords::hash(password.unwrap_or(&generated)).await?;
        let writer = self.database.write_lock().await;
        Kind::User.create(&writer, "console", ADMIN, Access::FULL, &hash).await?;
        Ok(password.is_none().then_some(generated))
    }

    /// Also ends the user's sessions. One's own needs the current one, or a browser that was left
    /// open would be enough to take the account.
    pub async fn set_password(
        &self,
        admin: &User,
        name: &str,
        password: &str,
        intent: Intent<'_>,
    ) -> Result<Account> {
        if admin.name == name {
            let why = "Changing your own password needs the current one. Choose your name in the \
                       top bar.";
            return Err(Error::Forbidden(why.to_owned()));
        }
        passwords::check(password)?;
        let hash = passwords::hash(password).await?;
        let writer = self.database.write_lock().await;
        let user = self.find(admin, Kind::User, name).await?;
        intent.check("user", || user.version())?;
        let event = Event::new(&admin.name, AuditAction::UserPassword, name);
        writer.set_password(&hash, "", &event).await?;
        Ok(user)
    }
}

/// Gives a user a random password, whether or not a console runs, and ends the user's sessions.
/// None if there is no such user.
pub(crate) async fn reset_password(
    database: &Path,
    name: &str,
) -> Result<Option<String>, Box<dyn std::error::Error + Send + Sync>> {
    let password = random_password();
    let hash = passwords::hash(&password).await?;
    let event = Event::new("command-line", AuditAction::UserPassword, name);
    Ok(database::reset_password(database, &hash, &event).await?.then_some(password))
}

/// A user's name goes into URLs as it is, and must not pass for another kind of actor.
fn check_user_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '@');
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !(starts_well && name.len() <= 64 && name.chars().all(plain)) {
        let why = "must be 1 to 64 ASCII letters, digits, dashes, underscores, dots or @, \
                   and start with a letter or digit";
        return Err(Error::invalid("name", why));
    }
    if OWN_ACTORS.iter().any(|own| own.eq_ignore_ascii_case(name)) {
        let why = "stands for Tidegate itself in histories; pick another";
        return Err(Error::invalid("name", why));
    }
    Ok(())
}
