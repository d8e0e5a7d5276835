//! `tidegate backup`, `restore` and `reset-password`, which work on the database's file.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::output::Result;
use crate::accounts::sessions::ADMIN;
use crate::database::{self, FileError};

#[derive(Args)]
pub(super) struct Backup {
    /// The SQLite file to copy
    #[arg(long, env = "TIDEGATE_DATABASE", default_value = "tidegate.db", value_name = "FILE")]
    database: PathBuf,
    /// The file to write, which must not exist
    copy: PathBuf,
}

#[derive(Args)]
pub(super) struct Restore {
    /// The console's SQLite file. What it holds now is kept beside it
    #[arg(long, env = "TIDEGATE_DATABASE", default_value = "tidegate.db", value_name = "FILE")]
    database: PathBuf,
    /// The backup, which is only read
    copy: PathBuf,
}

#[derive(Args)]
pub(super) struct ResetPassword {
    /// The console's SQLite file
    #[arg(long, env = "TIDEGATE_DATABASE", default_value = "tidegate.db", value_name = "FILE")]
    database: PathBuf,
    /// The user, whose sessions end
    #[arg(default_value = ADMIN)]
    user: String,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let (from, to) = (self.database.display(), self.copy.display());
        let copied = database::backup(&self.database, &self.copy).await;
        copied.map_err(|why| format!("cannot copy {from} to {to}: {why}"))?;
        eprintln!("Copied {from} to {to}.");
        Ok(())
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (from, to) = (self.copy.display(), self.database.display());
        let restored = database::restore(&self.copy, &self.database).await;
        let kept = restored.map_err(|why| match why {
            FileError::InUse => format!("a console is using {to}; stop it, and then restore"),
            why => format!("cannot restore {from} to {to}: {why}"),
        })?;
        eprintln!("Restored {from} to {to}.");
        match kept {
            Some(kept) => eprintln!("The database that it replaced is now {}.", kept.display()),
            None => eprintln!("No database was there, so check that this is the console's path."),
        }
        Ok(())
    }
}

impl ResetPassword {
    pub async fn run(self) -> Result<()> {
        let (database, user) = (self.database.display(), &self.user);
        let reset = crate::accounts::reset_password(&self.database, user).await;
        let password = reset.map_err(|why| format!("cannot use the database {database}: {why}"))?;
        let password = password.ok_or_else(|| format!("{database} has no user {user:?}"))?;
        eprintln!("Log in as {user} with this password, which is shown only once:");
        Ok(writeln!(std::io::stdout(), "{password}")?)
    }
}
