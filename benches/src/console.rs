//! A real console, and real agents of its one app.

use std::process::Command;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tidegate_agent::Guard;

use crate::{Process, program};

pub const PASSWORD: &str = "benchmark-password";
pub const TOKEN: &str = "benchmark-admin-token";
pub const APP: &str = "shop";

/// A console with one app.
pub struct Console {
    pub url: String,
    pub agent_token: String,
    pub process: Process,
    pub http: reqwest::Client,
    dir: TempDir,
}

impl Console {
    pub async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let process = Self::serve(&dir, "127.0.0.1:0");
        let url = process.logged("listening on ").await;
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut console = Self { url, agent_token: String::new(), process, http, dir };
        let app = console.post("/apps", json!({"name": APP})).await;
        console.agent_token = app["agent_token"].as_str().unwrap().to_owned();
        console
    }

    /// Kills it if it runs, and starts it again on the same port and database.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Self::serve(&self.dir, self.url.trim_start_matches("http://"));
        self.process.logged("listening on ").await;
    }

    fn serve(dir: &TempDir, address: &str) -> Process {
        let mut command = program("tidegate");
        command.args(["serve", "--listen", address]).current_dir(dir);
        Process::start(
            command.env("TIDEGATE_ADMIN_PASSWORD", PASSWORD).env("TIDEGATE_ADMIN_TOKEN", TOKEN),
        )
    }

    pub async fn post(&self, route: &str, body: Value) -> Value {
        self.send(Method::POST, route, body).await
    }

    /// `route` is below `/api/v1`.
    pub async fn send(&self, method: Method, route: &str, body: Value) -> Value {
        let url = format!("{}/api/v1{route}", self.url);
        let request = self.http.request(method, url).bearer_auth(TOKEN).json(&body);
        let response = request.send().await.unwrap();
        let (status, answer) = (response.status(), response.json::<Value>().await.unwrap());
        assert!(status.is_success(), "{route}: {answer}");
        answer
    }

    pub async fn enable(&self, rule: Value) -> Value {
        self.post(&format!("/apps/{APP}/rules"), json!({"rule": rule, "enabled": true})).await
    }

    pub async fn enable_all(&self, rules: impl Iterator<Item = Value>) {
        let rules = Value::from_iter(rules.map(|rule| json!({"rule": rule, "enabled": true})));
        self.post(&format!("/apps/{APP}/apply"), json!({"version": 1, "rules": rules})).await;
    }

    /// An agent in this process, once it holds its rules.
    pub async fn guard(&self) -> Guard {
        let guard = Guard::builder().console(&self.url).app(APP).token(&self.agent_token);
        let guard = guard.start().unwrap();
        while !guard.holds_rules() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        guard
    }

    /// Starts a sidecar in front of `upstream`, and returns it with its proxy's URL.
    pub async fn sidecar(&self, upstream: &str, flags: &[&str]) -> (Process, String) {
        self.sidecar_of(program("tidegate-agent"), upstream, flags).await
    }

    /// The same for any build of it.
    pub async fn sidecar_of(
        &self,
        mut command: Command,
        upstream: &str,
        flags: &[&str],
    ) -> (Process, String) {
        command.args([
            "--console",
            &self.url,
            "--app",
            APP,
            "--listen",
            "127.0.0.1:0",
            "--upstream",
            upstream,
        ]);
        let process =
            Process::start(command.args(flags).env("TIDEGATE_AGENT_TOKEN", &self.agent_token));
        process.logged("connected to").await;
        let url = process.logged("proxy listening on ").await;
        (process, url)
    }
}
