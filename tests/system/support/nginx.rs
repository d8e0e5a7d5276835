//! Real nginx, with real sidecars in front of it.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::browser::Process;
use super::{TestApp, agent_program, client, wait_for};

/// How many requests [`Sidecar::admits`] sends.
pub const BURST: usize = 25;
const GREETING: &str = "hello from nginx";

pub struct Nginx {
    url: String,
    _process: Process,
}

impl Nginx {
    /// Answers `/broken` with 500, and all else with 200.
    pub async fn start(dir: &Path) -> Self {
        // nginx cannot choose a port itself.
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path nginx-{kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; {temporary} server {{ listen {address};
                 location / {{ return 200 '{GREETING}'; }} location /broken {{ return 500; }} }} }}"
        );
        std::fs::write(dir.join("nginx.conf"), config).unwrap();
        let mut command = Command::new("nginx");
        command.arg("-p").arg(dir).args(["-c", "nginx.conf", "-e", "stderr"]);
        let process = Process::start(&mut command, &dir.join("nginx.log"));
        let url = format!("http://{address}");
        wait_for("nginx", async || client().get(&url).send().await.ok()).await;
        Self { url, _process: process }
    }
}

/// A `tidegate-agent` of the app `shop`. Dropping it kills it; its state directory stays.
pub struct Sidecar {
    url: String,
    _process: Process,
}

impl Sidecar {
    pub async fn start(app: &TestApp, token: &str, machine: &str, nginx: &Nginx) -> Self {
        let mut command = Command::new(agent_program());
        command.env_clear().env("TIDEGATE_AGENT_TOKEN", token);
        command.args(["--console", &app.url, "--app", "shop", "--machine", machine]);
        command.args(["--listen", "127.0.0.1:0", "--upstream", &nginx.url]);
        command.arg("--state-dir").arg(app.dir().join(machine));
        let mut process = Process::start(&mut command, &app.dir().join(format!("{machine}.log")));
        Self { url: process.logs("proxy listening on ").await, _process: process }
    }

    pub async fn status(&self, path: &str) -> u16 {
        client().get(format!("{}{path}", self.url)).send().await.unwrap().status().as_u16()
    }

    /// How many of a burst reach nginx, within one second that starts with nothing counted.
    pub async fn admits(&self) -> usize {
        const PERIOD: Duration = Duration::from_secs(1);
        let client = client();
        wait_for("a burst that fits in one period", async || {
            // Asking whether the window is empty would fill it, so a whole period must pass.
            tokio::time::sleep(PERIOD * 11 / 10).await;
            let (start, mut admitted) = (Instant::now(), 0);
            for _ in 0..BURST {
                let answer = client.get(format!("{}/checkout", self.url)).send().await.unwrap();
                if answer.status() != 429 {
                    assert_eq!(answer.text().await.unwrap(), GREETING);
                    admitted += 1;
                }
            }
            (start.elapsed() < PERIOD).then_some(admitted)
        })
        .await
    }
}
