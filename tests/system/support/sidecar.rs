//! A real `tidegate-agent` process, in front of a service that answers everything with `ok`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tokio::net::TcpListener;

use super::{agent_program, client, signal, wait_for};

/// Dropping it kills the process, as `kill -9` does.
pub struct Sidecar {
    /// The proxy's URL.
    pub url: String,
    process: Child,
    log: PathBuf,
    client: reqwest::Client,
}

/// Starts the service, and returns a command for a sidecar in front of it.
pub async fn proxy() -> Command {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async {
        axum::serve(listener, axum::Router::new().fallback(async || "ok")).await
    });
    let mut command = Command::new(agent_program());
    command.env_clear().stdin(Stdio::null());
    command.args(["--listen", "127.0.0.1:0", "--workers", "2", "--upstream", &upstream]);
    command
}

/// As [`proxy`], for a machine of the shop whose state directory is `dir/machine`.
pub async fn of_shop(console: &str, token: &str, dir: &Path, machine: &str) -> Command {
    let mut command = proxy().await;
    command.args(["--console", console, "--app", "shop", "--machine", machine]);
    command.env("TIDEGATE_AGENT_TOKEN", token).arg("--state-dir").arg(dir.join(machine));
    command
}

impl Sidecar {
    /// Starts a process that adds to `log`, and waits until it listens.
    pub async fn start(command: &mut Command, log: &Path) -> Self {
        const LISTENING: &str = "proxy listening on ";
        let file = File::options().append(true).create(true).open(log).unwrap();
        let earlier_starts = read(log).matches(LISTENING).count();
        let process = command.stderr(file).spawn().unwrap();
        let mut it = Self { url: String::new(), process, log: log.to_owned(), client: client() };
        it.url = wait_for("the sidecar to listen", async || {
            assert!(it.process.try_wait().unwrap().is_none(), "the sidecar exited");
            let log = it.log();
            Some(log.split(LISTENING).nth(earlier_starts + 1)?.split_once('\n')?.0.to_owned())
        })
        .await;
        it
    }

    /// For a process whose log is in no file.
    pub fn adopt(process: Child, url: String) -> Self {
        Self { url, process, log: PathBuf::new(), client: client() }
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub async fn terminate(&mut self) {
        signal(self.pid(), "TERM");
        let exit = wait_for("the sidecar to exit", async || self.process.try_wait().unwrap()).await;
        assert!(exit.success(), "{exit}");
    }

    pub fn log(&self) -> String {
        read(&self.log)
    }

    /// The status and body of the answer.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let answer = self.client.get(format!("{}{path}", self.url)).send().await.unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    }

    pub async fn status(&self, path: &str) -> u16 {
        self.get(path).await.0
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), self.log().trim_end());
        }
    }
}

fn read(log: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(log).unwrap_or_default()).into()
}
