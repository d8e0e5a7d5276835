//! A real server, with one contender before it.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tidegate_benches::{APP, Console, Process};

use crate::load::{self, CRITICAL_PATH, MEAN_WORK, WORKERS};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Gunicorn,
    Tomcat,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Adaptive,
    NoLimit,
    Rate,
    Concurrency,
    Sentinel,
    Gradient2,
    Vegas,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    HalveWorkers,
    LimiterOff,
    /// A new one, which knows nothing of the service.
    LimiterOn,
}

/// Its programs end when it is dropped.
pub struct Service {
    pub name: String,
    pub url: String,
    gunicorn: Option<Gunicorn>,
    /// The service itself, or else a proxy that holds a Java peer before gunicorn.
    tomcat: Option<Process>,
    _sidecar: Option<Process>,
    tidegate: Option<(Console, Value)>,
    _dir: TempDir,
}

struct Gunicorn(Process);

impl Server {
    pub const ALL: [Self; 2] = [Self::Gunicorn, Self::Tomcat];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gunicorn => "gunicorn",
            Self::Tomcat => "Tomcat",
        }
    }
}

impl Contender {
    pub const ALL: [Self; 7] = [
        Self::Adaptive,
        Self::NoLimit,
        Self::Rate,
        Self::Concurrency,
        Self::Sentinel,
        Self::Gradient2,
        Self::Vegas,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::NoLimit => "none",
            Self::Rate => "rate",
            Self::Concurrency => "concurrency",
            Self::Sentinel => "Sentinel",
            Self::Gradient2 => "Gradient2",
            Self::Vegas => "Vegas",
        }
    }

    pub fn heading(self) -> String {
        match self {
            Self::NoLimit => "No limit".to_owned(),
            Self::Adaptive | Self::Rate | Self::Concurrency => format!("`{}`", self.name()),
            Self::Sentinel | Self::Gradient2 | Self::Vegas => self.name().to_owned(),
        }
    }

    /// Its limit, if it is one of Tidegate's. The fixed ones are set by someone who knows the service.
    fn limit(self, capacity: f64) -> Option<Value> {
        match self {
            Self::Adaptive => Some(json!({
                "kind": "adaptive",
                "fair_by": "caller",
                "priorities": {"critical": [{"path": CRITICAL_PATH}]},
            })),
            Self::Rate => Some(json!({
                "kind": "rate",
                "algorithm": "token_bucket",
                "threshold": (capacity * 0.95) as u64,
                "burst": WORKERS,
            })),
            Self::Concurrency => Some(json!({"kind": "concurrency", "threshold": WORKERS * 3 / 2})),
            Self::NoLimit | Self::Sentinel | Self::Gradient2 | Self::Vegas => None,
        }
    }
}

impl Service {
    /// Returns once it answers, with its limiter on.
    pub async fn start(server: Server, contender: Contender, capacity: f64) -> Self {
        let dir = TempDir::new().unwrap();
        let tidegate = match contender.limit(capacity) {
            Some(limit) => Some((Console::start().await, limit)),
            None => None,
        };
        let console = tidegate.as_ref().map(|(console, _)| console);
        let (mut gunicorn, mut tomcat, mut sidecar, mut url) = (None, None, None, String::new());
        if server == Server::Gunicorn {
            url = gunicorn.insert(Gunicorn::start()).url().await;
        }
        match (server, console) {
            (Server::Gunicorn, Some(console)) => {
                let (process, proxy) = console.sidecar(&url, &[]).await;
                (sidecar, url) = (Some(process), proxy);
            }
            (Server::Gunicorn, None) if contender == Contender::NoLimit => {}
            _ => {
                let process = tomcat.insert(start_tomcat(contender, console, &url, dir.path()));
                url = process.logged("serving on ").await;
            }
        }
        let name = format!("{}, {}", server.name(), contender.name());
        let mut service =
            Self { name, url, gunicorn, tomcat, _sidecar: sidecar, tidegate, _dir: dir };
        load::warm_up(&service.url).await;
        service.apply(Change::LimiterOn).await;
        service
    }

    pub async fn apply(&mut self, change: Change) {
        match (change, &self.gunicorn, &self.tidegate) {
            (Change::HalveWorkers, Some(gunicorn), _) => gunicorn.halve_workers().await,
            (Change::HalveWorkers, None, _) => self.tell_tomcat("halve"),
            (_, _, Some((console, limit))) => {
                let targets = json!([{"path": "/**"}]);
                let rule =
                    json!({"name": "up", "type": "web", "targets": targets, "limits": [limit]});
                let rules = json!([{"rule": rule, "enabled": change == Change::LimiterOn}]);
                let file = json!({"version": 1, "rules": rules});
                console.post(&format!("/apps/{APP}/apply"), file).await;
            }
            (Change::LimiterOff, _, None) => self.tell_tomcat("off"),
            (Change::LimiterOn, _, None) => self.tell_tomcat("on"),
        }
    }

    /// Not over HTTP, where the command would wait behind the overload.
    fn tell_tomcat(&mut self, command: &str) {
        if let Some(tomcat) = &mut self.tomcat {
            writeln!(tomcat.child.stdin.as_mut().unwrap(), "{command}").unwrap();
        }
    }
}

impl Gunicorn {
    fn start() -> Self {
        let mut command = Command::new("gunicorn");
        command.args(["--bind", "127.0.0.1:0", "--no-control-socket", "--preload"]);
        command.args(["--workers", &WORKERS.to_string(), "service:app"]);
        command.current_dir(Path::new(CRATE).join("src/bin/overload"));
        Self(Process::start(command.env("PYTHONDONTWRITEBYTECODE", "1")))
    }

    async fn url(&self) -> String {
        let address = self.0.logged("Listening at: ").await;
        self.await_workers(WORKERS).await;
        address.split(' ').next().unwrap().to_owned()
    }

    /// Signals that are sent together can merge into one, so each is seen to arrive.
    async fn halve_workers(&self) {
        for left in (WORKERS / 2..WORKERS).rev() {
            self.0.signal("TTOU");
            self.await_workers(left).await;
        }
    }

    async fn await_workers(&self, count: usize) {
        let children = format!("/proc/{0}/task/{0}/children", self.0.child.id());
        let workers = || std::fs::read_to_string(&children).unwrap().split_whitespace().count();
        let reached = async {
            while workers() != count {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let in_time = tokio::time::timeout(Duration::from_secs(60), reached).await;
        assert!(in_time.is_ok(), "gunicorn has {} workers, not {count}", workers());
    }
}

impl Drop for Gunicorn {
    /// If it were killed, its workers would outlive it.
    fn drop(&mut self) {
        self.0.signal("INT");
        let _ = self.0.child.wait();
    }
}

/// It forwards to `upstream`, unless that is empty.
fn start_tomcat(
    contender: Contender,
    console: Option<&Console>,
    upstream: &str,
    dir: &Path,
) -> Process {
    static CLASS_PATH: LazyLock<String> = LazyLock::new(build_java);
    let mut java = Command::new("java");
    // Several JVMs share the machine, and the optimising compiler would take most of it.
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &CLASS_PATH]);
    java.args([
        format!("-Dlimiter={}", if console.is_some() { "Tidegate" } else { contender.name() }),
        format!("-Dupstream={upstream}"),
        format!("-Dworkers={WORKERS}"),
        format!("-Dwork.ms={}", MEAN_WORK.as_millis()),
        format!("-Dcritical.path={CRITICAL_PATH}"),
        format!("-Dcsp.sentinel.log.dir={}", dir.display()),
    ]);
    if let Some(console) = console {
        java.env("TIDEGATE_CONSOLE", &console.url).env("TIDEGATE_APP", APP);
        java.env("TIDEGATE_AGENT_TOKEN", &console.agent_token);
    }
    Process::start(
        java.arg("io.tidegate.bench.overload.Server").current_dir(dir).stdin(Stdio::piped()),
    )
}

/// Returns the class path.
fn build_java() -> String {
    let java = Path::new(CRATE).join("../agent/java");
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "--quiet", "--projects", "bench", "--also-make", "package"]);
    maven.args(["dependency:build-classpath", "-Dmdep.outputFile=target/classpath"]);
    if let Some(programs) = std::env::var_os("BENCH_BIN") {
        let programs = std::path::absolute(programs).unwrap();
        maven.args(["-Dcargo.skip", &format!("-Dnative.dir={}", programs.display())]);
    }
    maven.arg("-Dmaven.test.skip").current_dir(&java).stdout(std::io::stderr());
    assert!(maven.status().expect("mvn is on the PATH").success(), "the Java does not build");
    let target = java.join("bench/target");
    let libraries = std::fs::read_to_string(target.join("classpath")).unwrap();
    format!("{}:{libraries}", target.join("classes").display())
}
