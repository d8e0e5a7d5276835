//! The check API and gateways, which ask about calls that they make themselves.

use serde_json::{Value, json};

use super::{one_place_for_all, waiting};
use crate::sidecar::gateways::envoy_asks;
use crate::support::wire::*;
use crate::support::*;

fn call(method: &str, user: &str) -> Value {
    json!({"type": "method", "interface": "Orders", "method": method, "args": [{"user": user}]})
}

#[tokio::test]
async fn tickets_go_by_priority_and_then_to_the_lighter_user() {
    let critical = json!([{"interface": "Orders", "method": "pay"}]);
    let fields = json!({"priorities": {"critical": critical}, "fair_by": "args.0.user"});
    let (_console, _service, sidecar) =
        Sidecar::running(&[method_rule("up", with(one_place(), fields))], &[]).await;
    let done = async |decision: &Value, error: bool| {
        let ending = json!({"ticket": decision["ticket"], "error": error});
        assert_eq!(sidecar.post("/v1/done", ending).await.0, 204);
    };
    let mut holder = sidecar.post("/v1/check", call("list", "heavy")).await.1;
    let mut line = Vec::new();
    let heavy = call("list", "heavy");
    for call in [heavy.clone(), heavy, call("list", "light"), call("pay", "heavy")] {
        let mut asker = connect(&sidecar.admin).await;
        let request = post("/v1/check", &call.to_string());
        tokio::io::AsyncWriteExt::write_all(&mut asker, request.as_bytes()).await.unwrap();
        line.push(asker);
        waiting(&sidecar, line.len() as u64).await;
    }
    for index in [3, 0, 1, 0] {
        let mut next = line.remove(index);
        done(&holder, true).await;
        done(&holder, false).await;
        holder = serde_json::from_str(&Message::read(&mut next).await.unwrap().body).unwrap();
        assert_eq!(holder["allowed"], true);
        assert_eq!(sidecar.metric("tidegate_waiting_calls").await, line.len() as u64);
    }
}

#[tokio::test]
async fn a_lapsed_ticket_frees_its_place_and_a_refusal_says_when_to_retry() {
    let rule = |wait_ms| [method_rule("up", with(one_place(), json!({"max_wait_ms": wait_ms})))];
    let (console, _service, sidecar) = Sidecar::running(&rule(PATIENT_MS), &[]).await;
    for ttl_ms in [30, 30, 30, 600_000] {
        let call = with(call("list", "ann"), json!({"ttl_ms": ttl_ms}));
        assert_eq!(sidecar.post("/v1/check", call).await.1["allowed"], true);
    }
    console.push(&rule(0)).await;
    let refusal = sidecar.post("/v1/check", call("list", "ann")).await.1;
    assert_eq!((&refusal["allowed"], &refusal["rule"]), (&json!(false), &json!("up")));
    assert!((1..=5_000).contains(&refusal["retry_after_ms"].as_u64().unwrap()), "{refusal}");
}

#[tokio::test]
async fn a_caller_that_never_reports_an_end_is_never_refused() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[method_rule("up", json!({"kind": "adaptive"}))], &[]).await;
    let (mut asker, started) = (connect(&sidecar.admin).await, std::time::Instant::now());
    let request = post("/v1/check", &with(call("list", "ann"), json!({"ttl_ms": 700})).to_string());
    while started.elapsed().as_secs() < 3 {
        let decision = ask(&mut asker, &request).await.body;
        assert!(decision.contains(r#""allowed":true"#), "{decision}");
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
}

#[tokio::test]
async fn gateways_are_let_through_while_the_proxy_s_calls_wait() {
    const OK: u8 = 1;
    let (_console, service, sidecar) =
        Sidecar::running(&one_place_for_all(json!({})), &["--rls-listen", "127.0.0.1:0"]).await;
    let _holder = sidecar.open(&get("/hold")).await;
    until("the place is taken", async || service.held() == 1).await;
    let _next = sidecar.open(&get("/")).await;
    waiting(&sidecar, 1).await;
    for _ in 0..3 {
        let auth = http().get(format!("{}/v1/auth", sidecar.admin)).header("x-forwarded-uri", "/");
        assert_eq!(auth.send().await.unwrap().status(), 200);
        assert_eq!(envoy_asks(&sidecar.url_of("rls").await, &[("path", b"/")]).await, OK);
    }
    assert_eq!((sidecar.metric("tidegate_waiting_calls").await, service.arrived()), (1, 1));
}
