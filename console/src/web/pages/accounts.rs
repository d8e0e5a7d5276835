//! The pages for users, API tokens and webhooks.

pub(crate) mod form;
pub(crate) mod password;
pub(crate) mod users;
pub(crate) mod webhooks;
