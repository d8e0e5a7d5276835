//! The sidecar's CPU for each refused request, beside that of another build, whose path is the
//! argument. Each has one worker. Needs `wrk`.

use std::process::Command;

use serde_json::json;
use tempfile::NamedTempFile;
use tidegate_benches::{Console, compare, program, rounds, table, wrk_cpu};

/// Has `wrk` go round so many keys. The requests are made first, or `wrk` would set the pace.
fn rotation(keys: usize) -> NamedTempFile {
    let script = format!(
        "local requests, at = {{}}, 0
         init = function()
             for key = 1, {keys} do
                 requests[key] = wrk.format(nil, nil, {{['X-Api-Key'] = 'customer-' .. key}})
             end
         end
         request = function() at = at % {keys} + 1; return requests[at] end"
    );
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    file
}

#[tokio::main]
async fn main() {
    let other = std::env::args().nth(1).expect("the path of another tidegate-agent");
    let (console, per) = (Console::start().await, json!({"key": "header.x-api-key"}));
    let whole = json!({"kind": "rate", "threshold": 1, "period_ms": 3_600_000});
    let keyed = |threshold: u64| json!({"kind": "rate", "threshold": threshold, "period_ms": 3_600_000, "per": per});
    let cases = [
        ("A limit without `per`", whole, 1),
        ("One key", keyed(1), 1),
        ("100,000 keys in turn", keyed(0), 100_000),
    ];
    for (number, (_, limit, _)) in cases.iter().enumerate() {
        let targets = json!([{"path": format!("/{number}")}]);
        let name = format!("case-{number}");
        console
            .enable(json!({"name": name, "type": "web", "targets": targets, "limits": [limit]}))
            .await;
    }
    // The console stands for the service, which gets only one call of each case.
    let start = async |command: Command, name: &str| {
        console.sidecar_of(command, &console.url, &["--workers", "1", "--machine", name]).await
    };
    let sidecars =
        [start(program("tidegate-agent"), "this").await, start(Command::new(other), "other").await];
    table(&["CPU for a refused request, µs", "This build", "The other", "Ratio"]);
    for (number, (name, _, keys)) in cases.iter().enumerate() {
        let script = rotation(*keys);
        let [this, other] = rounds::<2>(|who| {
            let (sidecar, url) = &sidecars[who];
            let arguments = ["-s", script.path().to_str().unwrap(), &format!("{url}/{number}")];
            wrk_cpu(sidecar, &arguments, true)
        });
        compare(name, &this, &other);
    }
}
