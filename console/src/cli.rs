//! The command line.

mod client;
mod convert;
mod database;
mod demo;
mod input;
mod logging;
mod output;
mod serve;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tidegate_agent::sidecar::hide_secrets;

use self::client::{apps, keys, machines, refusals, rules};
use self::demo::Demo;
use self::output::{Exit, Failure, Result, print, warn};

/// Write a throttling rule, try it on one machine, and roll it out.
#[derive(Parser)]
#[command(name = "tidegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Logging,
}

#[derive(Subcommand)]
enum Command {
    /// Try Tidegate: run a console, three agents, a small shop and its traffic
    Demo(Demo),
    /// Run the console
    #[command(after_help = "Secrets come from the environment, so that no process list shows them:
  TIDEGATE_ADMIN_PASSWORD  The first password of the user admin; by default, a random one
  TIDEGATE_ADMIN_TOKEN     An API token of 16 characters or more")]
    Serve(serve::Serve),
    /// List apps
    Apps(apps::ListApps),
    /// List an app's machines
    Machines(machines::List),
    /// List, switch and try an app's rules, or keep them in a file
    #[command(subcommand)]
    Rules(rules::Rules),
    /// Say why calls were refused. Exits 1 if no record fits
    Refusals(refusals::Refusals),
    /// See what one customer has left of a rule's budgets
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Show or set the switch over all of an app's rules
    Switch(apps::Switch),
    /// Make a rules file from Sentinel's or Guardian's files. Exits 1 if it left a rule out
    Convert(convert::Convert),
    /// Copy the database, safely even while the console runs
    Backup(database::Backup),
    /// Put a backup in the database's place, while the console is stopped
    Restore(database::Restore),
    /// Give a user a new random password, even while the console runs
    ResetPassword(database::ResetPassword),
    /// Print a shell's completions
    Completions { shell: Shell },
}

/// Runs the `tidegate` command with this process's arguments.
pub fn run() -> ExitCode {
    let Cli { command, logging } =
        Cli::try_parse().unwrap_or_else(|error| hide_secrets(error, &Cli::command()).exit());
    logging.start();
    let on_failure = match command {
        Command::Demo(_) | Command::Serve(_) => Exit::Notice,
        Command::Backup(_) | Command::Restore(_) | Command::ResetPassword(_) => Exit::Notice,
        _ => Exit::Trouble,
    };
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::from);
    let exit = runtime.and_then(|runtime| runtime.block_on(command.run()));
    let exit = exit.unwrap_or_else(|failure| {
        format!("error: {failure}").lines().for_each(warn);
        on_failure
    });
    ExitCode::from(exit as u8)
}

impl Command {
    async fn run(self) -> Result<Exit> {
        let done = |()| Exit::Done;
        match self {
            Self::Demo(demo) => demo.run().await.map(done),
            Self::Serve(serve) => serve.run().await.map(done),
            Self::Apps(apps) => apps.run().await,
            Self::Machines(list) => machines::list(list).await,
            Self::Rules(rules) => rules.run().await,
            Self::Refusals(search) => search.run().await,
            Self::Keys(keys) => keys.run().await,
            Self::Switch(switch) => switch.run().await,
            Self::Convert(convert) => convert.run(),
            Self::Backup(backup) => backup.run().await.map(done),
            Self::Restore(restore) => restore.run().await.map(done),
            Self::ResetPassword(reset) => reset.run().await.map(done),
            Self::Completions { shell } => {
                // The generator panics if it cannot write, so it never sees the pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tidegate", &mut script);
                print(&String::from_utf8(script)?).map(done)
            }
        }
    }
}
