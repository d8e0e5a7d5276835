//! `tidegate completions`.

use clap::{Args, Command};
use clap_complete::Shell;

use super::exit::{Exit, Failure};
use super::output::print;

#[derive(Args)]
pub(super) struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: Command) -> Result<Exit, Failure> {
        // The generator panics if it cannot write, so it never sees the pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "tidegate", &mut script);
        print(&String::from_utf8(script)?)?;
        Ok(Exit::Done)
    }
}
