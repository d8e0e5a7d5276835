//! The servers that these tests start, all on loopback. Dropping one kills it.

use std::path::Path;
use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::programs::{curl, file_in, peer};
use crate::support::browser::Process;
use crate::support::shop::Shop;
use crate::support::{agent_program, wait_for};

pub const ANY_PORT: &str = "127.0.0.1:0";

/// For a server that cannot choose a port itself.
pub fn free_address() -> String {
    std::net::TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap().to_string()
}

/// A rule that admits `threshold` calls in an hour, for each value of `per` if there is one.
pub fn hourly(name: &str, target: Value, threshold: u32, per: Option<&str>) -> Value {
    let mut limit = json!({"kind": "rate", "threshold": threshold, "period_ms": 3_600_000});
    if let Some(key) = per {
        limit["per"] = json!({"key": key});
    }
    let kind = if target["path"].is_string() { "web" } else { "method" };
    json!({"name": name, "type": kind, "targets": [target], "limits": [limit]})
}

pub struct Server {
    pub address: String,
    _process: Process,
    _dir: TempDir,
}

impl Server {
    /// `http` is the content of nginx's block of that name, and listens on `address`.
    pub async fn nginx(address: &str, http: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; {temporary}\n{http}\n}}"
        );
        std::fs::write(dir.path().join("nginx.conf"), config).unwrap();
        let mut command = Command::new("nginx");
        command.arg("-p").arg(dir.path()).args(["-c", "nginx.conf", "-e", "stderr"]);
        Self::listening(&mut command, dir, address).await
    }

    /// nginx as a site, which answers everything with 200.
    pub async fn site() -> Self {
        let address = free_address();
        Self::nginx(
            &address,
            &format!("server {{ listen {address}; default_type text/html; return 200 hello; }}"),
        )
        .await
    }

    pub async fn caddy(address: &str, sites: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let config = format!(
            "{{\nadmin off\nauto_https off\ndefault_bind 127.0.0.1\n\
             servers {{\nprotocols h1 h2c\n}}\n}}\n{sites}"
        );
        std::fs::write(dir.path().join("Caddyfile"), config).unwrap();
        let mut command = Command::new("caddy");
        command.args(["run", "--config", "Caddyfile"]).current_dir(&dir).env("no_proxy", "*");
        command.env("XDG_CONFIG_HOME", dir.path()).env("XDG_DATA_HOME", dir.path());
        Self::listening(&mut command, dir, address).await
    }

    /// `routes` is a file for Traefik's file provider.
    pub async fn traefik(address: &str, routes: &str) -> Self {
        let (dir, mut command) = (TempDir::new().unwrap(), Command::new("traefik"));
        std::fs::write(dir.path().join("routes.yaml"), routes).unwrap();
        command.current_dir(&dir).env("no_proxy", "*").arg("--global.checkNewVersion=false");
        command.arg(format!("--entryPoints.web.address={address}"));
        command.arg("--providers.file.filename=routes.yaml");
        let server = Self::listening(&mut command, dir, address).await;
        // It listens before it has its routes.
        let is_routed = async || curl(&server.url("/"), &[]).await.status != 404;
        wait_for("Traefik's routes", async || is_routed().await.then_some(())).await;
        server
    }

    pub async fn python(script: &str, args: &[&str]) -> Self {
        Self::announcing(Command::new("python3").args(["-Bu", &peer(script)]).args(args)).await
    }

    /// A server that chooses its port, and prints it.
    pub async fn announcing(command: &mut Command) -> Self {
        let dir = TempDir::new().unwrap();
        let mut process = Process::start(command, &dir.path().join("log"));
        Self { address: process.logs("listening on http://").await, _process: process, _dir: dir }
    }

    pub async fn listening(command: &mut Command, dir: TempDir, address: &str) -> Self {
        let process = Process::start(command, &dir.path().join("log"));
        wait_for(address, async || TcpStream::connect(address).await.ok()).await;
        Self { address: address.to_owned(), _process: process, _dir: dir }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

/// A `tidegate-agent` of the app `shop`.
pub struct Sidecar(pub Process);

impl Sidecar {
    pub fn start(console: &str, token: &str, dir: &Path, machine: &str, flags: &[&str]) -> Self {
        let mut command = Command::new(agent_program());
        command.env_clear().env("TIDEGATE_AGENT_TOKEN", token);
        command.args(["--console", console, "--app", "shop", "--machine", machine]).args(flags);
        Self(Process::start(&mut command, &dir.join(format!("{machine}.log"))))
    }

    pub async fn join(shop: &Shop, machine: &str, flags: &[&str]) -> Self {
        let sidecar = Self::start(&shop.url, &shop.agent_token, shop.dir(), machine, flags);
        shop.in_sync(machine).await;
        sidecar
    }

    /// Returns the proxy's address too.
    pub async fn proxy(shop: &Shop, machine: &str, to: &str, flags: &[&str]) -> (Self, String) {
        let flags = [&["--listen", ANY_PORT, "--upstream", to], flags].concat();
        let mut sidecar = Self::join(shop, machine, &flags).await;
        let address = sidecar.address("proxy").await;
        (sidecar, address)
    }

    /// One with only an admin listener, whose address it returns too.
    pub async fn admin(shop: &Shop, machine: &str) -> (Self, String) {
        let flags = ["--admin-listen", ANY_PORT];
        let mut sidecar = Self::join(shop, machine, &flags).await;
        let address = sidecar.address("admin").await;
        (sidecar, address)
    }

    /// A listener's address, without a scheme.
    pub async fn address(&mut self, listener: &str) -> String {
        let url = self.0.logs(&format!("{listener} listening on ")).await;
        url.rsplit('/').next().unwrap().to_owned()
    }
}

/// The files of a private CA, and of a certificate from it for 127.0.0.1.
pub struct Certificates {
    pub ca: String,
    pub cert: String,
    pub key: String,
    _dir: TempDir,
}

impl Certificates {
    pub fn new() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap());
        let (authority, key) = (authority.unwrap(), KeyPair::generate().unwrap());
        let subject = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let cert = subject.signed_by(&key, &authority).unwrap();
        let dir = TempDir::new().unwrap();
        let files = [("ca", authority.pem()), ("cert", cert.pem()), ("key", key.serialize_pem())];
        let [ca, cert, key] = files.map(|(name, pem)| {
            std::fs::write(dir.path().join(name), pem).unwrap();
            file_in(dir.path(), name)
        });
        Self { ca, cert, key, _dir: dir }
    }

    pub fn flags(&self) -> [&str; 4] {
        ["--tls-cert", &self.cert, "--tls-key", &self.key]
    }
}
