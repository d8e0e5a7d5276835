//! Schemathesis sends a real console what the OpenAPI document allows, and what it forbids.

use serde_json::json;
use tokio::process::Command;

use super::in_repository;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking};
use crate::support::{TOKEN, text};

/// `FUZZ_SEED` and `FUZZ_EXAMPLES` make it another run, or a longer one.
#[tokio::test]
#[ignore = "needs schemathesis"]
async fn generated_requests_meet_no_500_and_no_answer_that_the_document_lacks() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let stored = shop.add(blocking("place")).await;
    shop.canary(&stored, blocking("cancel"), json!(["web-1"])).await.ok();
    shop.put("/apps/shop/behaviors/quiet", json!({"action": {"kind": "empty"}})).await.ok();

    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    let mut schemathesis = Command::new("schemathesis");
    schemathesis
        .arg("--config-file")
        .arg(in_repository("tests/system/api/contract/schemathesis.toml"));
    schemathesis.args(["run", &format!("{}/api/v1/openapi.json", shop.url)]);
    // A webhook makes the console call a URL, and no generated one may ever be called.
    schemathesis.args(["--exclude-path-regex", "^/webhooks"]);
    schemathesis.args(["--seed", &setting("FUZZ_SEED", "1")]);
    schemathesis.args(["--max-examples", &setting("FUZZ_EXAMPLES", "10")]);
    schemathesis.envs([("TOKEN", TOKEN), ("no_proxy", "*")]);
    schemathesis.envs([("RULE_ID", text(&stored["id"]))]);
    let output = schemathesis.current_dir(shop.dir()).kill_on_drop(true).output().await.unwrap();

    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{report}");
    assert!(output.status.success());
    assert!(!shop.log().contains("panicked"));
    assert_eq!(shop.get("/audit?q=webhook").await.ok()["events"], json!([]));
}
