//! The database. This is the only SQL.

mod access;
mod audit;
mod batch;
mod budgets;
mod connection;
pub(crate) mod history;
mod load;
mod save;
mod tokens;
mod users;
mod webhooks;

pub(crate) use self::audit::EventFilter;
pub(crate) use self::connection::{Database, FileError, WriteLock, backup};
pub(crate) use self::save::Change;
pub(crate) use self::users::reset_password;
