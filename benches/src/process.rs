//! Programs under measurement.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// A process that ends when this is dropped.
pub struct Process {
    pub child: std::process::Child,
    log: NamedTempFile,
}

/// One of our programs: from the directory that `BENCH_BIN` names, or else freshly built.
pub fn program(name: &str) -> Command {
    static DIRECTORY: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::var_os("BENCH_BIN").map_or_else(build, PathBuf::from));
    Command::new(DIRECTORY.join(name))
}

fn build() -> PathBuf {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--target-dir", "target"]).current_dir(&root);
    // `cargo run` sets these, and ring is built anew whenever they change.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    assert!(cargo.status().unwrap().success(), "the programs do not build");
    root.join("target/release")
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn();
        Self {
            child: child.unwrap_or_else(|error| {
                panic!("cannot start {:?}: {error}", command.get_program())
            }),
            log,
        }
    }

    /// Such as `STOP` or `KILL`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Returns once it has ended.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Nanoseconds on a CPU, over all of its threads.
    pub fn cpu_time(&self) -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let stats = threads.filter_map(|thread| {
            std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()
        });
        stats.map(|stat| number_after("", &stat).unwrap()).sum()
    }

    /// Sends SIGTERM, waits for its end, and returns the most KiB that it was ever seen to take.
    pub async fn stop(&mut self) -> f64 {
        let mut peak = self.peak_kib();
        self.signal("TERM");
        while self.child.try_wait().unwrap().is_none() {
            peak = self.status("VmHWM:").unwrap_or(peak);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        peak
    }

    pub fn resident_kib(&self) -> f64 {
        self.status("VmRSS:").unwrap()
    }

    pub fn peak_kib(&self) -> f64 {
        self.status("VmHWM:").unwrap()
    }

    fn status(&self, field: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        number_after(field, &status)
    }

    /// The rest of the log's line after `marker`, once there is one.
    pub async fn logged(&self, marker: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(300);
        loop {
            let log = std::fs::read_to_string(&self.log).unwrap();
            if let Some((found, _)) =
                log.split_once(marker).and_then(|(_, rest)| rest.split_once('\n'))
            {
                return found.to_owned();
            }
            assert!(Instant::now() < deadline, "no {marker:?} in the log:\n{log}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Microseconds of the proxy's CPU for each request of a second of `wrk`.
pub fn wrk_cpu(proxy: &Process, arguments: &[&str], refused: bool) -> f64 {
    let before = proxy.cpu_time();
    let output =
        Command::new("wrk").args(["-t1", "-c32", "-d1s"]).args(arguments).output().expect("wrk");
    let (used, report) = (proxy.cpu_time() - before, String::from_utf8(output.stdout).unwrap());
    let requests =
        number_after("", report.lines().find(|line| line.contains("requests in")).unwrap())
            .unwrap();
    let failed = number_after("3xx responses:", &report).unwrap_or(0.0);
    assert!(if refused { failed > requests - 5.0 } else { failed == 0.0 }, "{report}");
    used / 1_000.0 / requests
}

/// A port that was free a moment ago, for a program that cannot choose its own.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn number_after(marker: &str, text: &str) -> Option<f64> {
    text.split_once(marker)?.1.split_whitespace().next()?.parse().ok()
}
