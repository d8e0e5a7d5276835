//! API tokens. Names may repeat, so that a token can be rotated without a gap.

use tidegate_shared::rule::check_name;

use super::admin::{Accounts, Kind, MAX_ACCOUNTS, check_room, new_account};
use super::sessions::User;
use crate::model::error::{Error, Result};
use crate::model::secret::{NewToken, digest, random_secret};
use crate::model::{Access, AuditAction, Event};

impl Accounts {
    pub async fn add_api_token(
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
        let event = event.between(None, Some(Kind::Token.describe(&account)));
        writer.add_api_token(&account, &digest(&token), &event).await?;
        Ok(NewToken { id: account.id, token })
    }
}
