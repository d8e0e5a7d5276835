//! The real `tidegate-agent` process.

use std::process::{Command, ExitStatus, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Console, Service, TOKEN, http, until};

/// A process that ends with its test.
pub struct Child(pub std::process::Child);

impl Child {
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Sidecar {
    pub proxy: String,
    pub admin: String,
    child: Child,
    log: NamedTempFile,
}

pub fn command(console: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate-agent"));
    command.env_clear().env("TIDEGATE_AGENT_TOKEN", TOKEN).args([
        "--console",
        console,
        "--app",
        "shop",
    ]);
    command
}

impl Sidecar {
    /// A console, a service, and a sidecar between them that runs `rules`.
    pub async fn running(rules: &[Value], flags: &[&str]) -> (Console, Service, Self) {
        let service = Service::start().await;
        let (console, sidecar) = Self::before(&service.url, rules, flags).await;
        (console, service, sidecar)
    }

    /// The same, before a service of the test's own.
    pub async fn before(upstream: &str, rules: &[Value], flags: &[&str]) -> (Console, Self) {
        let console = Console::start().await;
        let sidecar = Self::start(&console.url, upstream, flags).await;
        console.push(rules).await;
        (console, sidecar)
    }

    pub async fn start(console: &str, upstream: &str, flags: &[&str]) -> Self {
        Self::spawn(command(console), upstream, flags).await
    }

    pub async fn spawn(mut command: Command, upstream: &str, flags: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.args([
            "--upstream",
            upstream,
            "--listen",
            "127.0.0.1:0",
            "--admin-listen",
            "127.0.0.1:0",
        ]);
        let child = Child(
            command
                .args(flags)
                .stdout(Stdio::null())
                .stderr(log.reopen().unwrap())
                .spawn()
                .unwrap(),
        );
        let mut sidecar = Self { proxy: String::new(), admin: String::new(), child, log };
        (sidecar.proxy, sidecar.admin) =
            (sidecar.url_of("proxy").await, sidecar.url_of("admin").await);
        sidecar
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub async fn logs(&self, text: &str) {
        until(&format!("the log has {text:?}"), async || self.log().contains(text)).await;
    }

    pub async fn get(&self, path: &str) -> reqwest::Response {
        http().get(format!("{}{path}", self.proxy)).send().await.unwrap()
    }

    pub async fn status(&self, path: &str) -> u16 {
        let response = self.get(path).await;
        let status = response.status().as_u16();
        response.bytes().await.unwrap();
        status
    }

    pub async fn admin_status(&self, path: &str) -> u16 {
        http().get(format!("{}{path}", self.admin)).send().await.unwrap().status().as_u16()
    }

    /// The value of one series.
    pub async fn metric(&self, series: &str) -> u64 {
        let page = http().get(format!("{}/metrics", self.admin)).send().await.unwrap();
        let page = page.text().await.unwrap();
        page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).expect(series)
    }

    #[cfg(target_os = "linux")]
    pub fn resident_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() / 1024
    }

    pub async fn post(&self, route: &str, body: impl ToString) -> (u16, Value) {
        let response = http()
            .post(format!("{}{route}", self.admin))
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    /// Sends bytes to the proxy as they are.
    pub async fn open(&self, request: &str) -> TcpStream {
        let mut socket = super::connect(&self.proxy).await;
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }

    /// The whole answer to a request that closes its connection.
    pub async fn raw(&self, request: &str) -> String {
        let mut answer = Vec::new();
        // A refusal may reset the connection once it has been sent.
        let _ = self.open(request).await.read_to_end(&mut answer).await;
        String::from_utf8(answer).unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    pub fn signal(&self, name: &str) {
        self.child.signal(name);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the sidecar exits", async || self.child.0.try_wait().unwrap().is_some()).await;
        self.child.0.wait().unwrap()
    }

    pub async fn url_of(&self, listener: &str) -> String {
        let marker = format!("{listener} listening on ");
        let find = || Some(self.log().split_once(&marker)?.1.split_once('\n')?.0.to_owned());
        until(&marker, async || find().is_some()).await;
        find().unwrap()
    }
}
