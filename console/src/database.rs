//! The database. This is the only SQL.

mod accounts;
mod audit;
mod batch;
mod budgets;
mod connection;
mod copies;
mod file;
pub(crate) mod history;
mod keepers;
mod key_file;
mod load;
mod resets;
mod save;
mod undo;
mod users;
mod webhooks;

pub(crate) use self::audit::EventFilter;
pub(crate) use self::connection::{Database, WriteLock};
pub(crate) use self::copies::{backup, restore};
pub(crate) use self::file::{FileError, beside};
pub(crate) use self::users::reset_password;
