//! A sidecar that has met a million keys, beside one that has met one key as often: its memory, and
//! the time that it takes to stop and to start with `--state-dir`.

use std::path::Path;
use std::time::Instant;

use serde_json::json;
use tidegate_benches::{Process, async_rounds, compare, number_after, program, table};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const KEYS: usize = 1_000_000;
const AT_ONCE: usize = 100;

#[tokio::main]
async fn main() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    table(&["A sidecar", "With a million keys", "With one", "Ratio"]);
    let mut peaks = Vec::new();
    for (dir, keys) in dirs.iter().zip([KEYS, 1]) {
        let (sidecar, address) = start(dir.path()).await;
        assert_eq!(admitted(&address, (0..KEYS).map(|call| call % keys)).await, keys);
        let status = std::fs::read_to_string(format!("/proc/{}/status", sidecar.child.id()));
        peaks.push(number_after("VmHWM:", &status.unwrap()).unwrap() / 1024.0);
        stop(sidecar);
    }
    compare("Peak resident memory, MiB", &peaks[..1], &peaks[1..]);
    let mut stops = [Vec::new(), Vec::new()];
    let [many, one] = async_rounds(async |who| {
        let began = Instant::now();
        let (sidecar, address) = start(dirs[who].path()).await;
        assert_eq!(admitted(&address, 0..1).await, 0, "the key's call was forgotten");
        let took = began.elapsed();
        stops[who].push(stop(sidecar));
        took.as_secs_f64() * 1e3
    })
    .await;
    compare("From its start to its first answer, ms", &many, &one);
    compare("From SIGTERM to its exit, ms", &stops[0][1..], &stops[1][1..]);
    let size = dirs[0].path().join("counts.bin").metadata().unwrap().len();
    println!("\nThe file has {:.1} MiB.", size as f64 / f64::from(1 << 20));
}

async fn start(dir: &Path) -> (Process, String) {
    let limit = json!({"kind": "rate", "threshold": 1, "period_ms": 86_400_000, "per": {"key": "query.user"}});
    let rule =
        json!({"name": "daily", "type": "web", "targets": [{"path": "/"}], "limits": [limit]});
    let (rules, file) =
        (json!({"version": 1, "rules": [{"enabled": true, "rule": rule}]}), dir.join("rules.json"));
    std::fs::write(&file, rules.to_string()).unwrap();
    let mut command = program("tidegate-agent");
    command.arg("--rules").arg(file).arg("--state-dir").arg(dir);
    let sidecar = Process::start(command.args(["--admin-listen", "127.0.0.1:0"]));
    let address = sidecar.logged("admin listening on http://").await;
    (sidecar, address)
}

/// Returns how many milliseconds it took.
fn stop(mut sidecar: Process) -> f64 {
    let began = Instant::now();
    sidecar.signal("TERM");
    assert!(sidecar.child.wait().unwrap().success());
    began.elapsed().as_secs_f64() * 1e3
}

/// Asks the check API about one call for each of `users`.
async fn admitted(address: &str, users: impl Iterator<Item = usize>) -> usize {
    let (mut socket, mut admitted) = (TcpStream::connect(address).await.unwrap(), 0);
    let request = |user: &usize| {
        let body = format!(r#"{{"type":"web","uri":"/?user={user}"}}"#);
        format!(
            "POST /v1/check HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    for batch in Vec::from_iter(users).chunks(AT_ONCE) {
        socket.write_all(batch.iter().map(request).collect::<String>().as_bytes()).await.unwrap();
        let mut answers = Vec::new();
        let count = |answers: &[u8], text| str::from_utf8(answers).unwrap().matches(text).count();
        while count(&answers, "\"allowed\":") < batch.len() || !answers.ends_with(b"}") {
            assert!(socket.read_buf(&mut answers).await.unwrap() > 0);
        }
        admitted += count(&answers, "\"allowed\":true");
    }
    admitted
}
