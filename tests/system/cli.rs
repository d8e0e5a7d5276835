//! The `tidegate` command as someone on call uses it, against a real console and real agents.

mod canaries;
mod connecting;
mod convert;
mod files;
mod keys;
mod offline;
mod serve;
mod switching;

use serde_json::Value;
use tidegate_agent::Guard;
use tokio::process::Command;

use crate::support::shop::Shop;
use crate::support::{TOKEN, tidegate};

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

/// The command, set up for the shop of the console at `url`.
fn command(url: &str) -> Command {
    let mut command = Command::from(tidegate());
    command.envs([("TIDEGATE_CONSOLE", url), ("TIDEGATE_TOKEN", TOKEN), ("TIDEGATE_APP", "shop")]);
    command
}

/// Runs the command in the shop's directory. Spaces separate its arguments.
async fn run(shop: &Shop, line: &str) -> Ran {
    Ran::of(command(&shop.url).current_dir(shop.dir()).args(line.split(' '))).await
}

impl Ran {
    async fn of(command: &mut Command) -> Self {
        let output = command.output().await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    /// The output of a success that warned of nothing.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!((self.code, &*self.err), (0, ""), "{self:?}");
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    fn fails_with(self, words: &str) {
        assert_eq!((self.code, &*self.out), (2, ""), "{self:?}");
        assert!(self.err.starts_with("error: ") && self.err.contains(words), "{self:?}");
    }
}

/// `web-1` and `web-2` in the east, and `web-3` in the west.
async fn fleet(shop: &Shop) -> Vec<Guard> {
    let mut agents = Vec::new();
    for (machine, zone) in [("web-1", "east"), ("web-2", "east"), ("web-3", "west")] {
        let builder = Guard::builder().console(&shop.url).app("shop").token(&shop.agent_token);
        agents.push(builder.machine(machine).label("zone", zone).start().unwrap());
        shop.in_sync(machine).await;
    }
    agents
}

/// Which agents refuse a call to this method of `Orders`.
fn refusing(agents: &[Guard], method: &str) -> Vec<bool> {
    agents.iter().map(|agent| agent.method("Orders", method).try_enter().is_err()).collect()
}
