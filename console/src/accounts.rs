//! Users, their sessions, API tokens and webhooks.

mod admin;
mod pace;
mod passwords;
pub(crate) mod sessions;
mod throttle;
mod users;
mod webhooks;

pub(crate) use self::admin::Accounts;
pub(crate) use self::users::reset_password;
pub(crate) use self::webhooks::NewWebhook;
pub(crate) use crate::model::Kind;
