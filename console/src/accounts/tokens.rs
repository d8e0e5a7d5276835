//! API tokens. Names may repeat, so that a token can be rotated without a gap.

use serde_json::{Value, json};
use tidegate_shared::rule::check_name;

use super::admin::{Accounts, MAX_ACCOUNTS, check_room, new_account, within_reach};
use super::sessions::User;
use crate::model::error::{Error, Result};
use crate::model::secret::{NewToken, digest, random_secret};
use crate::model::{Access, Account, AuditAction, Event};

impl Accounts {
    /// The tokens whose apps are all among the admin's, in name order.
    pub(crate) async fn api_tokens(&self, admin: &User) -> Result<Vec<Account>> {
        Ok(within_reach(admin, self.database.api_tokens().await?))
    }

    pub(crate) async fn api_token(&self, admin: &User, id: &str) -> Result<Account> {
        let found = self.api_tokens(admin).await?.into_iter().find(|token| token.id == id);
        found.ok_or_else(|| Error::not_found("API token", id))
    }

    pub(crate) async fn add_api_token(
        &self,
        admin: &User,
        name: &str,
        access: Access,
    ) -> Result<NewToken> {
        let name = check_name(name).map_err(|why| Error::invalid("name", why))?;
        let writer = self.database.write_lock().await;
        self.check_grant(admin, &access.apps)?;
        check_room(self.database.api_tokens().await?.len(), MAX_ACCOUNTS, "API tokens")?;
        let (account, token) = (new_account(&admin.name, name, access), random_secret());
        let event = Event::new(&admin.name, AuditAction::TokenCreate, name);
        let event = event.between(None, Some(describe(&account)));
        writer.add_api_token(&account, &digest(&token), &event).await?;
        Ok(NewToken { id: account.id, token })
    }

    pub(crate) async fn change_api_token(
        &self,
        admin: &User,
        id: &str,
        to: Access,
    ) -> Result<Account> {
        let writer = self.database.write_lock().await;
        let old = self.api_token(admin, id).await?;
        let new = Account { access: to, ..old.clone() };
        if new.access != old.access {
            self.check_grant(admin, &new.access.apps)?;
            let event = Event::new(&admin.name, AuditAction::TokenUpdate, &old.name);
            let event = event.between(Some(describe(&old)), Some(describe(&new)));
            writer.change_api_token(id, &new.access, &event).await?;
        }
        Ok(new)
    }

    pub(crate) async fn remove_api_token(&self, admin: &User, id: &str) -> Result<()> {
        let writer = self.database.write_lock().await;
        let token = self.api_token(admin, id).await?;
        let event = Event::new(&admin.name, AuditAction::TokenDelete, &token.name);
        Ok(writer.remove_api_token(id, &event.between(Some(describe(&token)), None)).await?)
    }
}

fn describe(token: &Account) -> Value {
    json!({"id": token.id, "role": token.access.role, "apps": token.access.apps})
}
