//! A real `tidegate serve` process, and a client for it.

pub mod accounts;
pub mod adaptive;
pub mod agent;
pub mod browser;
mod demo;
pub mod nginx;
pub mod receiver;
pub mod routes;
pub mod scripted;
pub mod shop;
pub mod sidecar;
pub mod visitor;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PASSWORD: &str = "correct horse battery";
pub const TOKEN: &str = "test-admin-token-0123456789";
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A console with a directory of its own. Dropping it kills the process.
pub struct TestApp {
    /// Such as `http://127.0.0.1:41234`. It stays the same across restarts.
    pub url: String,
    dir: TempDir,
    process: Child,
}

/// What the API said.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub json: Value,
}

impl TestApp {
    /// Starts a console with no apps, whose admin has [`PASSWORD`] and [`TOKEN`].
    pub async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    pub async fn start_with(adjust: impl FnOnce(&mut Command)) -> Self {
        Self::start_in(TempDir::new().unwrap(), adjust).await
    }

    /// `dir` may hold a database already.
    pub async fn start_in(dir: TempDir, adjust: impl FnOnce(&mut Command)) -> Self {
        let mut command = serve(dir.path(), "127.0.0.1:0");
        adjust(&mut command);
        let mut app = Self { url: String::new(), process: command.spawn().unwrap(), dir };
        app.url = app.listening(0).await;
        app
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Such as `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        signal(self.process.id(), name);
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        wait_for("the console to exit", async || self.process.try_wait().unwrap()).await
    }

    /// Kills the console if it runs, and starts it again on the same port and database.
    pub async fn restart(&mut self) {
        self.kill();
        let starts = self.log().matches("listening on ").count();
        self.process = serve(self.dir.path(), self.address()).spawn().unwrap();
        self.listening(starts).await;
    }

    async fn listening(&mut self, earlier_starts: usize) -> String {
        wait_for("the console to listen", async || {
            let (exit, log) = (self.process.try_wait().unwrap(), self.log());
            assert!(exit.is_none(), "the console exited:\n{log}");
            let rest = log.split("listening on ").nth(earlier_starts + 1)?;
            Some(rest.split_once('\n')?.0.to_owned())
        })
        .await
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Holds the database and the log, and is a good place for agents' state.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn database(&self) -> PathBuf {
        self.dir().join("tidegate.db")
    }

    /// The standard error of every run so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.dir().join("console.log")).unwrap()).into()
    }

    /// A request with the admin's token, for a `path` under `/api/v1`.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        client().request(method, format!("{}/api/v1{path}", self.url)).bearer_auth(TOKEN)
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await
    }

    /// Adds an app, and returns its agent token.
    pub async fn add_app(&self, name: &str) -> String {
        text(&self.post("/apps", json!({"name": name})).await.ok()["agent_token"])
    }

    /// Waits until the API's entry for a machine satisfies `holds`, and returns that entry.
    pub async fn wait_for_machine(
        &self,
        app: &str,
        name: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        wait_for(&format!("the machine {name}"), async || {
            let list = self.get(&format!("/apps/{app}/machines")).await.ok();
            list["machines"].as_array()?.iter().find(|it| it["name"] == name && holds(it)).cloned()
        })
        .await
    }
}

impl Drop for TestApp {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The console's log:\n{}", self.log());
        }
    }
}

impl Answer {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
        let json = serde_json::from_str(&body);
        Self { status, json: json.unwrap_or_else(|_| panic!("{status} is not JSON: {body:?}")) }
    }

    /// The body of a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(matches!(self.status, 200 | 201), "{self:?}");
        self.json
    }

    /// The status, code and field of an error. The field is empty if there is none.
    #[track_caller]
    pub fn error(&self) -> (u16, &str, &str) {
        let error = &self.json["error"];
        assert!(error["message"].is_string(), "{self:?}");
        (self.status, error["code"].as_str().unwrap(), error["field"].as_str().unwrap_or(""))
    }
}

/// The agent's program: as built for these tests, or from the directory that `DRILL_BIN` names.
pub fn agent_program() -> PathBuf {
    program("tidegate-agent", env!("CARGO_BIN_EXE_test-agent"))
}

fn program(name: &str, built: &str) -> PathBuf {
    let given = |dir| std::path::absolute(dir).unwrap().join(name);
    std::env::var_os("DRILL_BIN").map_or_else(|| built.into(), given)
}

/// The `tidegate` command, untouched by the `TIDEGATE_*` variables of whoever runs the tests.
pub fn tidegate() -> Command {
    let mut command = Command::new(program("tidegate", env!("CARGO_BIN_EXE_tidegate")));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("TIDEGATE_") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

fn serve(dir: &Path, address: &str) -> Command {
    let log = std::fs::File::options().append(true).create(true).open(dir.join("console.log"));
    let mut command = tidegate();
    command.args(["serve", "--listen", address]).current_dir(dir).stderr(log.unwrap());
    command.env("TIDEGATE_ADMIN_PASSWORD", PASSWORD).env("TIDEGATE_ADMIN_TOKEN", TOKEN);
    command
}

pub fn signal(process: u32, name: &str) {
    let kill = format!("kill -{name} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// A client that uses no proxy and follows no redirect.
pub fn client() -> reqwest::Client {
    #[allow(deprecated, reason = "reqwest needs a provider, and ring is our one")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().tls_certs_only([]).no_proxy().timeout(PATIENCE);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// Asks `probe` again and again until it has something, and fails the test if that takes too long.
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}
