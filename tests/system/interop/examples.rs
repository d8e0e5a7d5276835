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
#[ignore = "needs a JDK"]
async fn the_java_example_carries_out_each_action_reports_failures_and_fails_open() {
    const ORDERS: &str = "CheckClient$Orders";
    let shop = Shop::start().await;
    let (sidecar, agent) = Sidecar::admin(&shop, "java-1").await;
    let raise = |class| json!({"kind": "exception", "class": class, "message": "\"Busy\"\tnow"});
    for (user, action) in [
        ("bob", raise("java.lang.IllegalStateException")),
        ("cy", raise("java.io.IOException")),
        ("d\"i", json!({"kind": "value", "value": {"note": "later", "items": -1}})),
        ("ed", json!({"kind": "empty"})),
    ] {
        shop.add(barring(ORDERS, "place(CheckClient$Order,int)", user, action)).await;
    }
    shop.add(fuse(ORDERS)).await;

    let example = in_repository("examples/CheckClient.java");
    let said = run("java", &[&example, &agent, "ann", "bob", "cy", "d\"i", "ed", "", "ann"]).await;
    let expected = [
        "Receipt[note=placed for ann, items=2]",
        "IllegalStateException: \"Busy\"\tnow",
        // The method does not declare that checked exception.
        "Refused: \"Busy\"\tnow",
        "Receipt[note=later, items=-1]",
        "null",
        "IllegalArgumentException: no user",
        "Refused: refused by fuse",
    ];
    assert_eq!(Vec::from_iter(said.lines()), expected);
    drop(sidecar);
    let said = run("java", &[&example, &agent, "bob"]).await;
    assert_eq!(said, "Receipt[note=placed for bob, items=2]\n");
}

#[tokio::test]
#[ignore = "needs Python and a JDK"]
async fn the_check_clients_refuse_while_an_agent_lacks_the_rules_that_it_requires() {
    let mut shop = Shop::start().await;
    shop.kill();
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), "new").await;
    command.args(["--require-rules", "--admin-listen", ANY_PORT]);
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
    for (program, example) in [("python3", "check_client.py"), ("java", "CheckClient.java")] {
        let said =
            run(program, &[&in_repository(&format!("examples/{example}")), &agent, "ann"]).await;
        assert!(said.ends_with(": refused by --require-rules\n"), "{said}");
    }
}
