//! Redis servers, alone or as a cluster.

use std::process::Command;

use tempfile::TempDir;

use super::programs::run;
use super::servers::free_address;
use crate::support::browser::Process;
use crate::support::wait_for;

pub const PASSWORD: &str = "s3cret-of-the-store";

/// It keeps nothing on the disk. Dropping it kills it.
pub struct Redis {
    pub address: String,
    pub process: Option<Process>,
    flags: Vec<String>,
    dir: TempDir,
}

impl Redis {
    pub async fn start() -> Self {
        Self::start_with(|port| format!("--port {port}")).await
    }

    pub async fn start_with(flags: impl FnOnce(&str) -> String) -> Self {
        let address = free_address();
        let flags = flags(port(&address)).split(' ').map(str::to_owned).collect();
        let mut redis = Self { address, process: None, flags, dir: TempDir::new().unwrap() };
        redis.restart().await;
        redis
    }

    /// Three servers that divide the slots among them, and so many replicas of each.
    pub async fn cluster(replicas: usize) -> Vec<Self> {
        let mut nodes = Vec::new();
        for _ in 0..3 * (1 + replicas) {
            let bus = free_address();
            let flags = |own: &str| {
                let cluster = format!("--cluster-enabled yes --cluster-port {}", port(&bus));
                let failover = "--cluster-node-timeout 2000 --repl-diskless-sync-delay 0";
                format!("--port {own} {cluster} {failover} --masterauth {PASSWORD}")
            };
            nodes.push(Self::start_with(flags).await);
        }
        let addresses = Vec::from_iter(nodes.iter().map(|node| node.address.as_str()));
        let options = ["--cluster-yes", "--cluster-replicas", &replicas.to_string()];
        nodes[0].run(&[&["--cluster", "create"], &addresses[..], &options].concat()).await;
        for node in &nodes {
            let is_up = async || node.run(&["cluster", "info"]).await.contains("cluster_state:ok");
            wait_for("the cluster to form", async || is_up().await.then_some(())).await;
        }
        nodes
    }

    pub async fn restart(&mut self) {
        self.process = None;
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]);
        command.args(&self.flags).current_dir(&self.dir);
        let mut process = Process::start(&mut command, &self.dir.path().join("log"));
        process.logs("Ready to accept").await;
        self.process = Some(process);
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@{}", self.address)
    }

    pub async fn run(&self, args: &[&str]) -> String {
        run("redis-cli", &[&["-p", port(&self.address), "-a", PASSWORD], args].concat()).await
    }
}

fn port(address: &str) -> &str {
    address.rsplit(':').next().unwrap()
}
