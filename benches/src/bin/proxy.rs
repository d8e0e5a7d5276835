//! The sidecar's CPU for each request, and its memory, beside nginx with `limit_req` and HAProxy
//! with a stick table. Each has one worker. Needs `nginx`, `haproxy` and `wrk`.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tidegate_benches::{Console, Process, compare, free_port, rounds, table, wrk_cpu};

fn nginx(dir: &TempDir, name: &str, http: &str) -> Process {
    let config = format!(
        "daemon off; master_process off; pid {name}.pid; error_log /dev/null emerg; events {{}}
         http {{ access_log off; keepalive_requests 100000000; {http} }}"
    );
    let file = dir.path().join(name);
    std::fs::write(&file, config).unwrap();
    Process::start(Command::new("nginx").arg("-p").arg(dir.path()).arg("-c").arg(file))
}

fn haproxy(dir: &TempDir, port: u16, service_port: u16) -> Process {
    let config = format!(
        "global
         nbthread 1
         maxconn 512
         defaults
         mode http
         timeout connect 5s
         timeout client 60s
         timeout server 60s
         backend open
         stick-table type integer size 1 store http_req_rate(1s)
         backend shut
         stick-table type integer size 1 store http_req_rate(1h)
         listen proxy
         bind 127.0.0.1:{port}
         http-request track-sc0 dst_port table open if {{ path /open }}
         http-request track-sc1 dst_port table shut if {{ path /shut }}
         http-request return status 429 content-type text/plain string Refused if {{ sc_http_req_rate(0) gt 1000000 }} || {{ sc_http_req_rate(1) gt 1 }}
         http-request set-header X-Forwarded-For %[src]
         http-request set-header X-Forwarded-Host %[req.hdr(host)]
         http-request set-header X-Forwarded-Proto http
         http-reuse always
         server service 127.0.0.1:{service_port}\n"
    );
    let file = dir.path().join("haproxy");
    std::fs::write(&file, config).unwrap();
    Process::start(Command::new("haproxy").arg("-f").arg(file))
}

#[tokio::main]
async fn main() {
    let (dir, service_port, peer_port) = (TempDir::new().unwrap(), free_port(), free_port());
    let _service = nginx(
        &dir,
        "service",
        &format!("server {{ listen 127.0.0.1:{service_port}; return 200 'Hello, world'; }}"),
    );
    let limits = format!(
        "limit_req_zone $server_port zone=open:1m rate=1000000r/s; limit_req_zone $server_port zone=shut:1m rate=1r/m;
         upstream service {{ server 127.0.0.1:{service_port}; keepalive 64; keepalive_requests 100000000; }}
         server {{
             listen 127.0.0.1:{peer_port}; limit_req_status 429; proxy_http_version 1.1;
             proxy_set_header Connection ''; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Host $http_host;
             proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto $scheme;
             location /open {{ limit_req zone=open burst=1000000 nodelay; proxy_pass http://service; }}
             location /shut {{ limit_req zone=shut; proxy_pass http://service; }}
         }}"
    );
    let peer = nginx(&dir, "peer", &limits);
    let other_port = free_port();
    let other = haproxy(&dir, other_port, service_port);
    let console = Console::start().await;
    for (name, threshold, period_ms) in [("open", 1_000_000, 1_000), ("shut", 1, 60_000)] {
        let limits = json!([{"kind": "rate", "threshold": threshold, "period_ms": period_ms}]);
        console.enable(json!({"name": name, "type": "web", "targets": [{"path": format!("/{name}")}], "limits": limits})).await;
    }
    let (ours, url) =
        console.sidecar(&format!("http://127.0.0.1:{service_port}"), &["--workers", "1"]).await;
    let local = |port| format!("http://127.0.0.1:{port}");
    let proxies = [(&ours, url), (&peer, local(peer_port)), (&other, local(other_port))];
    let mut memory = [const { Vec::new() }; 3];
    let [proxied, refused] = ["open", "shut"].map(|path| {
        rounds::<3>(|who| {
            let (proxy, url) = &proxies[who];
            let cpu = wrk_cpu(proxy, &[&format!("{url}/{path}")], path == "shut");
            memory[who].push(proxy.resident_kib() / 1024.0);
            cpu
        })
    });
    for (peer, name) in [(1, "nginx"), (2, "HAProxy")] {
        table(&["Work", "Tidegate", name, "Ratio"]);
        compare("CPU for a proxied request, µs", &proxied[0], &proxied[peer]);
        compare("CPU for a refused request, µs", &refused[0], &refused[peer]);
        compare("Resident memory, MiB", &memory[0], &memory[peer]);
    }
}
