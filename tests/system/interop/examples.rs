//! Each program in `examples/`, under real rules.

use std::process::Command;

use serde_json::{Value, json};

use super::programs::{Dialogue, curl, in_repository, run};
use super::servers::{ANY_PORT, Server, Sidecar, hourly};
use crate::support::shop::Shop;
use crate::support::{sidecar, wait_for};

async fn start(shop: &Shop, example: &str, machine: &str) -> Server {
    let mut command = Command::new(env!("CARGO_BIN_EXE_test-examples"));
    command.arg(example);
    command.env("TIDEGATE_CONSOLE", &shop.url).env("TIDEGATE_AGENT_TOKEN", &shop.agent_token);
    let server = Server::announcing(command.env("LISTEN", ANY_PORT)).await;
    shop.in_sync(machine).await;
    server
}

/// A rule that refuses one user's calls.
fn barring(interface: &str, method: &str, user: &str, action: Value) -> Value {
    let conditions = json!([{"key": "args.0.user", "op": "eq", "value": user}]);
    let target = json!({"interface": interface, "method": method, "conditions": conditions});
    let mut rule = hourly(user, target, 0, None);
    rule["action"] = action;
    rule
}

/// A rule that refuses everything after a failure, which it hears of only through `/v1/done`.
fn fuse(interface: &str) -> Value {
    let mut rule = hourly("fuse", json!({"interface": interface, "method": "*"}), 0, None);
    rule["limits"] = json!([{"kind": "breaker", "error_percent": 1, "min_calls": 1}]);
    rule
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_axum_example_obeys_web_and_method_rules() {
    let shop = Shop::start().await;
    let example = start(&shop, "axum_shop", "axum-example").await;
    shop.add(hourly("search", json!({"path": "/search"}), 1, Some("ip"))).await;
    shop.add(barring("shop.Orders", "place", "7", json!({"kind": "default"}))).await;

    for (client, status) in [("127.0.0.1", 200), ("127.0.0.1", 429), ("127.0.0.2", 200)] {
        assert_eq!(curl(&example.url("/search"), &["--interface", client]).await.status, status);
    }
    assert_eq!(curl(&example.url("/orders/7"), &["-d", ""]).await.said(), (429, "Held by 7.\n"));
    assert_eq!(curl(&example.url("/orders/8"), &["-d", ""]).await.status, 201);
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn the_tonic_example_refuses_the_grpc_way() {
    let shop = Shop::start().await;
    let example = start(&shop, "tonic_health", "tonic-example").await;
    let target = json!({"interface": "grpc.health.v1.Health", "method": "Check"});
    shop.add(hourly("checks", target, 1, None)).await;

    let mut client = Dialogue::start("grpc_client.py", &[&example.address]);
    let check = json!({"method": "/grpc.health.v1.Health/Check"});
    assert_eq!(client.ask(check.clone()).await["code"], 0);
    let refused = client.ask(check).await;
    assert_eq!(refused["code"], 8);
    assert!(refused["trailers"]["grpc-retry-pushback-ms"].is_string(), "{refused}");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_python_example_raises_refusals_reports_failures_and_fails_open() {
    let shop = Shop::start().await;
    let (sidecar, agent) = Sidecar::admin(&shop, "python-1").await;
    let busy = json!({"kind": "exception", "message": "Busy"});
    shop.add(barring("shop.Orders", "place", "bob", busy)).await;
    shop.add(fuse("shop.Orders")).await;

    let example = in_repository("examples/check_client.py");
    assert_eq!(
        run("python3", &[&example, &agent, "ann", "bob", "", "ann"]).await,
        "placed for ann\nRefusedError: Busy\nValueError: no user\nRefusedError: refused by fuse\n"
    );
    drop(sidecar);
    assert_eq!(run("python3", &[&example, &agent, "bob"]).await, "placed for bob\n");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_python_example_holds_an_adaptive_place_for_exactly_its_block() {
    const SCRIPT: &str = r#"
import runpy, sys
example = runpy.run_path(sys.argv[1])
guard = example["Tidegate"](sys.argv[2], 30).guard
for _ in range(2):
    try:
        with guard("shop.Orders", "place"):
            print("ran")
            with guard("shop.Orders", "list"):
                print("ran twice at once")
    except example["RefusedError"] as error:
        print(error.rule, error.retry_after_ms)
"#;
    let shop = Shop::start().await;
    let (_sidecar, agent) = Sidecar::admin(&shop, "python-1").await;
    let mut rule = hourly("up", json!({"interface": "shop.Orders", "method": "*"}), 0, None);
    rule["limits"] = json!([{"kind": "adaptive", "max": 1, "max_wait_ms": 20}]);
    shop.add(rule).await;

    let example = in_repository("examples/check_client.py");
    let said = run("python3", &["-Bc", SCRIPT, &example, &agent]).await;
    assert_eq!(said, "ran\nup 1000\n".repeat(2));
}

#[tokio::test]
#[ignore = "needs Python"]
async fn no_argument_makes_the_python_example_skip_a_rule_or_refuse_without_one() {
    const SCRIPT: &str = r#"
import functools, runpy, sys
example = runpy.run_path(sys.argv[1])
class Mute:
    def __str__(self): raise RuntimeError("no")
nested = lambda depth: functools.reduce(lambda inner, _: [inner], range(depth), [])
loop = []
loop.append(loop)
odd = ["x" * 1_100_000, b"x" * 30_000_000, Mute(), {(1, 2): 3}, loop, float("nan"), float("inf"),
       10**400, 10**5000, "\ud800", nested(200), nested(100_000)]
for args in [[it] for it in odd] + [range(2_000)]:
    outcomes = []
    for method in ["closed", "picky", "open"]:
        try:
            with example["Tidegate"](sys.argv[2], 30).guard("shop.Orders", method, {"user": "bob"}, *args):
                outcomes.append("ran")
        except example["RefusedError"] as error:
            outcomes.append(error.rule)
    print(*outcomes)
"#;
    let shop = Shop::start().await;
    let (_sidecar, agent) = Sidecar::admin(&shop, "python-1").await;
    let closed = json!({"interface": "shop.Orders", "method": "closed"});
    shop.add(hourly("closed", closed, 0, None)).await;
    shop.add(barring("shop.Orders", "picky", "bob", json!({"kind": "default"}))).await;

    let example = in_repository("examples/check_client.py");
    let said = run("python3", &["-Bc", SCRIPT, &example, &agent]).await;
    assert_eq!(said, "closed bob ran\n".repeat(13));
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_python_example_refuses_while_an_agent_lacks_the_rules_that_it_requires() {
    let mut shop = Shop::start().await;
    shop.kill();
    let (_sidecar, agent) = admin_with(&shop, "--require-rules").await;
    let said = run("python3", &[&in_repository("examples/check_client.py"), &agent, "ann"]).await;
    assert!(said.starts_with("RefusedError: the agent has no rules yet"), "{said}");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn an_overloaded_sidecar_stops_no_call_of_the_python_example() {
    const SCRIPT: &str = r#"
import contextlib, runpy, socket, sys
tidegate = runpy.run_path(sys.argv[1])["Tidegate"](sys.argv[2], 30)
host, port = sys.argv[2].split(":")
answer = {}
while answer.get("error", {}).get("code") != "overloaded":
    with contextlib.suppress(OSError):
        busy = socket.create_connection((host, int(port)))
        busy.sendall(b"POST /v1/check HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
        busy.recv(1)
        answer = tidegate._post("/v1/check", b"{}")
with tidegate.guard("shop.Orders", "place", 1):
    print("ran")
"#;
    let shop = Shop::start().await;
    let (_sidecar, agent) = admin_with(&shop, "--max-connections=1").await;
    let example = in_repository("examples/check_client.py");
    assert_eq!(run("python3", &["-Bc", SCRIPT, &example, &agent]).await, "ran\n");
}

/// A sidecar that need not have rules, and the address of its check API.
async fn admin_with(shop: &Shop, flag: &str) -> (sidecar::Sidecar, String) {
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), "new").await;
    command.args([flag, "--admin-listen", ANY_PORT]);
    let sidecar = sidecar::Sidecar::start(&mut command, &shop.dir().join("agent.log")).await;
    let agent = wait_for("the admin listener", async || {
        Some(
            sidecar
                .log()
                .split_once("admin listening on http://")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    })
    .await;
    (sidecar, agent)
}
