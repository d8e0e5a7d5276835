use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

async fn notice(console: &Console, text: &str) {
    console.report_where(|report| report["notices"].to_string().contains(text)).await;
}

async fn answers(sidecar: &Sidecar, status: u16) {
    until(&format!("the proxy answers {status}"), async || sidecar.status("/").await == status)
        .await;
}

fn rule(limit: Value) -> [Value; 1] {
    [web_rule("r", "/**", limit)]
}

/// A shell that does what it is told, as a service whose load a test can choose.
fn shell() -> (Child, String) {
    let child = Child(Command::new("sh").stdin(Stdio::piped()).spawn().unwrap());
    let pid = child.0.id().to_string();
    (child, pid)
}

fn tell(shell: &mut Child, line: &str) {
    writeln!(shell.0.stdin.as_mut().unwrap(), "{line}").unwrap();
}

#[tokio::test]
async fn heap_follows_the_watched_process_up_and_down_and_to_its_end() {
    let (mut shell, pid) = shell();
    let rules = rule(json!({"kind": "heap", "threshold_mb": 12}));
    let (console, _service, sidecar) = Sidecar::running(&rules, &["--watch-pid", &pid]).await;
    assert_eq!(sidecar.status("/").await, 200);
    tell(&mut shell, "held=$(head -c 16000000 /dev/zero | tr '\\0' a)");
    answers(&sidecar, 429).await;
    assert_eq!(
        (sidecar.admin_status("/healthz").await, sidecar.admin_status("/readyz").await),
        (200, 200)
    );
    tell(&mut shell, "exec sh");
    answers(&sidecar, 200).await;
    drop(shell);
    notice(&console, &format!("process {pid} is not running")).await;
}

#[tokio::test]
async fn cpu_follows_the_watched_process() {
    let (mut shell, pid) = shell();
    let rules = rule(json!({"kind": "cpu", "threshold_percent": 0.3, "period_ms": 1_000}));
    let (_console, _service, sidecar) = Sidecar::running(&rules, &["--watch-pid", &pid]).await;
    answers(&sidecar, 200).await;
    tell(&mut shell, "while :; do :; done");
    answers(&sidecar, 429).await;
}

#[tokio::test]
async fn half_a_cpu_in_full_use_reads_as_full() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("cpu.max"), "50000 100000\n").unwrap();
    let rules = rule(json!({"kind": "cpu", "threshold_percent": 90, "period_ms": 1_000}));
    let (_console, _service, sidecar) =
        Sidecar::running(&rules, &["--watch-cgroup", dir.path().to_str().unwrap()]).await;
    let started = std::time::Instant::now();
    until("the group counts as full", async || {
        std::fs::write(
            dir.path().join("next"),
            format!("usage_usec {}\n", started.elapsed().as_micros() / 2),
        )
        .unwrap();
        std::fs::rename(dir.path().join("next"), dir.path().join("cpu.stat")).unwrap();
        sidecar.status("/").await == 429
    })
    .await;
}

#[tokio::test]
async fn a_page_that_does_not_say_its_cpus_is_read_only_with_watch_cpus() {
    let started = std::time::Instant::now();
    let one_busy_cpu =
        async move || format!("process_cpu_seconds_total {}\n", started.elapsed().as_secs_f64());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let page = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(one_busy_cpu)).into_future());
    let rules = rule(json!({"kind": "cpu", "threshold_percent": 80, "period_ms": 1_000}));

    let (console, _service, sidecar) = Sidecar::running(&rules, &["--watch-metrics", &page]).await;
    notice(&console, "give --watch-cpus N").await;
    assert_eq!(sidecar.status("/").await, 200);
    let flags = ["--watch-metrics", &page, "--watch-cpus", "1"];
    answers(&Sidecar::running(&rules, &flags).await.2, 429).await;
}

#[tokio::test]
async fn a_sidecar_never_measures_itself_but_a_library_does() {
    let limit = json!({"kind": "heap", "threshold_mb": 1});
    let (console, _service, sidecar) = Sidecar::running(&rule(limit.clone()), &[]).await;
    notice(&console, "nothing to measure").await;
    assert_eq!(sidecar.status("/").await, 200);

    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    console.push(&[method_rule("r", limit)]).await;
    assert!(guard.method("Orders", "place").try_enter().is_err());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn storage_follows_a_real_redis() {
    let (_reserved, port) = closed_port();
    let url = format!("redis://:s3cret@127.0.0.1:{port}");
    let rules = rule(json!({"kind": "storage", "store": "jobs", "threshold_percent": 50}));
    let (console, _service, sidecar) =
        Sidecar::running(&rules, &["--store", &format!("jobs={url}")]).await;
    notice(&console, "the store jobs cannot be read").await;

    let flags = [
        "--bind",
        "127.0.0.1",
        "--port",
        &port.to_string(),
        "--save",
        "",
        "--requirepass",
        "s3cret",
    ];
    let server = Child(
        Command::new("redis-server")
            .args(flags)
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server"),
    );
    notice(&console, "has no maxmemory").await;
    let mut redis = redis::Client::open(url).unwrap().get_connection().unwrap();
    let mut run = |line: &str| {
        let (name, arguments) = line.split_once(' ').unwrap();
        redis::cmd(name).arg(arguments.split(' ').collect::<Vec<_>>()).exec(&mut redis).unwrap();
    };
    run("CONFIG SET maxmemory 20mb");
    for (line, status) in
        [("SETRANGE big 12000000 x", 429), ("DEL big", 200), ("SETRANGE big 12000000 x", 429)]
    {
        run(line);
        answers(&sidecar, status).await;
    }
    for (line, status) in [
        ("CONFIG SET maxmemory-policy allkeys-lru", 200),
        ("CONFIG SET maxmemory-policy volatile-lru", 429),
        ("EXPIRE big 999", 200),
        ("CONFIG SET maxmemory-policy noeviction", 429),
    ] {
        run(line);
        answers(&sidecar, status).await;
        if status == 200 {
            notice(&console, "evicts keys to make room").await;
        }
    }
    drop(server);
    answers(&sidecar, 200).await;
    assert!(!(sidecar.log() + &json!(console.received("report")).to_string()).contains("s3cret"));
}
