//! The database. This is the only SQL.

mod accounts;
mod audit;
mod batch;
mod budgets;
mod connection;
pub(crate) mod history;
mod load;
mod save;
mod users;
mod webhooks;

pub(crate) use self::audit::EventFilter;
pub(crate) use self::connection::{Database, FileError, WriteLock, backup, beside};
pub(crate) use self::users::reset_password;
