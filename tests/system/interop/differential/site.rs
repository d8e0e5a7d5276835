//! A service behind two sidecars, behind nginx.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::interop::programs::{curl, file_in};
use crate::interop::servers::{ANY_PORT, Server, free_address};
use crate::support::browser::Process;
use crate::support::{agent_program, wait_for};

pub const REFUSAL: &str = "Later, please.";

pub struct Site {
    pub front: Server,
    pub sidecars: [String; 2],
    service: String,
    dir: TempDir,
}

/// The site's two processes, and their health listeners.
pub struct Running([(Process, String); 2]);

/// They refuse `/shut` and `Track`. The others only put calls through each kind of handling.
fn rules() -> Value {
    let many = 1_000_000;
    let web = |name: &str, path: &str, limit: Value| json!({"name": name, "type": "web", "targets": [{"path": path}], "limits": [limit]});
    let method = |interface: &str, method: &str| {
        json!({"name": interface, "type": "method", "limits": [{"kind": "rate", "threshold": 0}],
               "targets": [{"interface": interface, "method": method}]})
    };
    let by_body = json!({"kind": "rate", "threshold": many, "per": {"key": "form.user"}});
    let mut shut = web("shut", "/shut", json!({"kind": "rate", "threshold": 0}));
    shut["action"] = json!({"kind": "text", "body": REFUSAL});
    let [mut watched, mut orders] =
        [web("watched", "/watched", by_body.clone()), method("orders", "*")];
    (watched["mode"], orders["mode"]) = ("monitor".into(), "monitor".into());
    let rules = [
        shut,
        watched,
        orders,
        method("shop.Orders", "Track"),
        web("inspected", "/inspected", by_body),
        web("places", "/slow", json!({"kind": "concurrency", "threshold": many})),
        web("all", "/**", json!({"kind": "rate", "threshold": many})),
    ];
    json!({"version": 1, "rules": rules.map(|rule| json!({"enabled": true, "rule": rule}))})
}

impl Site {
    /// nginx is as it comes, but for limits of its own that the corpus would meet first.
    pub async fn start(service: &Server, is_grpc: bool) -> (Self, Running) {
        let (dir, address) = (TempDir::new().unwrap(), free_address());
        std::fs::write(dir.path().join("rules.json"), rules().to_string()).unwrap();
        let sidecars = [free_address(), free_address()];
        let (version, pass) =
            if is_grpc { ("http2", "grpc_pass grpc") } else { ("", "proxy_pass http") };
        let http = format!(
            "upstream sidecars {{ server {}; server {}; }}
             server {{ listen {address} {version}; client_max_body_size 0; proxy_buffer_size 8k;
                       location / {{ {pass}://sidecars; }} }}",
            sidecars[0], sidecars[1]
        );
        let front = Server::nginx(&address, &http).await;
        let site = Self { front, sidecars, service: service.url(""), dir };
        let running = Running([site.start_sidecar(0).await, site.start_sidecar(1).await]);
        (site, running)
    }

    /// Restarts each as an operator would: the next only once nginx uses the last again.
    pub async fn restart_in_turn(&self, running: &mut Running) {
        for (number, sidecar) in running.0.iter_mut().enumerate() {
            sidecar.0.signal("TERM");
            assert!(sidecar.0.exit().await.success());
            assert!(!sidecar.0.output().contains("cutting"), "{}", sidecar.0.output());
            *sidecar = self.start_sidecar(number).await;
            wait_for("nginx to use the new sidecar", async || {
                let page = curl(&format!("{}/metrics", sidecar.1), &[]).await.body;
                let (_, count) = page.split_once("{rule=\"all\",outcome=\"admitted\"} ")?;
                // The first few may be connections that nginx began before it gave up on the old one.
                (count.lines().next()?.parse::<u32>().unwrap() > 10).then_some(())
            })
            .await;
        }
    }

    async fn start_sidecar(&self, number: usize) -> (Process, String) {
        let mut command = Command::new(agent_program());
        command.env_clear().args(["--rules", &file_in(self.dir.path(), "rules.json")]);
        command.args(["--listen", &self.sidecars[number], "--upstream", &self.service]);
        command.args(["--health-listen", ANY_PORT]);
        let mut process =
            Process::start(&mut command, &self.dir.path().join(format!("{number}.log")));
        let health = process.logs("health listening on ").await;
        (process, health)
    }
}
