use serde_json::{Value, json};

use crate::support::*;

async fn place(sidecar: &Sidecar, fields: Value) -> Value {
    let call = with(json!({"type": "method", "interface": "Orders", "method": "place"}), fields);
    let (status, decision) = sidecar.post("/v1/check", call).await;
    assert_eq!(status, 200, "{decision}");
    decision
}

async fn done(sidecar: &Sidecar, decision: &Value, fields: Value) {
    assert_eq!(
        sidecar.post("/v1/done", with(json!({"ticket": decision["ticket"]}), fields)).await.0,
        204
    );
}

#[tokio::test]
async fn a_refusal_names_its_rule_action_and_wait() {
    let action = json!({"kind": "exception", "message": "Busy", "class": "com.acme.Busy"});
    let limit = with(allow(1), json!({"per": {"key": "args.0.user"}}));
    let (_console, _service, sidecar) =
        Sidecar::running(&[with(method_rule("r", limit), json!({"action": action}))], &[]).await;
    for user in [7, 8] {
        assert_eq!(
            place(&sidecar, json!({"args": [{"user": user}]})).await,
            json!({"allowed": true})
        );
    }
    let refusal = place(&sidecar, json!({"args": [{"user": "7"}]})).await;
    assert_eq!(
        (&refusal["allowed"], &refusal["rule"], &refusal["action"]),
        (&json!(false), &json!("r"), &action)
    );
    assert!(refusal["ref"].as_str().unwrap().parse::<tidegate_agent::Reference>().is_ok());
    assert!((3_500_000..=3_600_000).contains(&refusal["retry_after_ms"].as_u64().unwrap()));
}

#[tokio::test]
async fn a_web_check_shares_its_budget_with_the_proxy() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/a b", allow(1))], &[]).await;
    assert_eq!(
        sidecar.post("/v1/check", json!({"type": "web", "uri": "/A b?q=é"})).await.1["allowed"],
        true
    );
    assert_eq!(sidecar.status("/a%20b").await, 429);
}

#[tokio::test]
async fn a_ticket_holds_one_place_until_it_is_done_or_lapses() {
    let rule = method_rule("one", json!({"kind": "concurrency", "threshold": 1}));
    let (_console, _service, sidecar) = Sidecar::running(&[rule], &[]).await;
    let first = place(&sidecar, json!({})).await;
    assert_eq!(place(&sidecar, json!({})).await["allowed"], false);
    done(&sidecar, &first, json!({})).await;
    let second = place(&sidecar, json!({})).await;
    done(&sidecar, &first, json!({})).await;
    assert_eq!(place(&sidecar, json!({})).await["allowed"], false);
    done(&sidecar, &second, json!({})).await;

    assert_eq!(place(&sidecar, json!({"ttl_ms": 50})).await["allowed"], true);
    until("the ticket lapses", async || place(&sidecar, json!({})).await["allowed"] == true).await;
}

#[tokio::test]
async fn done_feeds_breakers_hints_and_counted_statuses() {
    let breaker = json!({"kind": "breaker", "error_count": 0, "min_calls": 1, "open_ms": 99_000});
    for (limit, ending) in [
        (breaker, json!({"error": true})),
        (json!({"kind": "hint"}), json!({"retry_interval_seconds": 99})),
    ] {
        let (_console, _service, sidecar) = Sidecar::running(&[method_rule("r", limit)], &[]).await;
        done(&sidecar, &place(&sidecar, json!({})).await, json!({})).await;
        done(&sidecar, &place(&sidecar, json!({})).await, ending).await;
        assert!(place(&sidecar, json!({})).await["retry_after_ms"].as_u64().unwrap() > 60_000);
    }
    let login = web_rule("r", "/**", with(allow(1), json!({"count_statuses": [401]})));
    let (_console, _service, sidecar) = Sidecar::running(&[login], &[]).await;
    done(
        &sidecar,
        &sidecar.post("/v1/check", json!({"type": "web", "uri": "/"})).await.1,
        json!({"status": 401}),
    )
    .await;
    assert_eq!(sidecar.status("/").await, 429);
}

#[tokio::test]
async fn arguments_that_could_not_be_sent_could_hold_anything() {
    let each = with(allow(9), json!({"per": {"key": "args.0", "overrides": {"evil": 0}}}));
    let (_console, _service, sidecar) = Sidecar::running(&[method_rule("r", each)], &[]).await;
    assert_eq!(place(&sidecar, json!({"args_unreadable": false})).await["allowed"], true);
    let answer = place(&sidecar, json!({"args_unreadable": true})).await;
    assert_eq!(
        (&answer["rule"], &answer["fault"]["code"]),
        (&json!("r"), &json!("body_malformed"))
    );
}

#[tokio::test]
async fn a_bad_call_is_told_its_field() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    for (route, body, status, field) in [
        ("/v1/check", "{".to_owned(), 400, Value::Null),
        ("/v1/check", "[".repeat(9_000), 400, Value::Null),
        ("/v1/check", json!({"uri": "/"}).to_string(), 422, json!("type")),
        ("/v1/check", json!({"type": "web", "uri": "a"}).to_string(), 422, json!("uri")),
        ("/v1/check", json!({"type": "web", "uri": "/", "ip": "me"}).to_string(), 422, json!("ip")),
        (
            "/v1/check",
            json!({"type": "web", "uri": "/", "ttl_ms": 0}).to_string(),
            422,
            json!("ttl_ms"),
        ),
        (
            "/v1/check",
            json!({"type": "method", "interface": "I", "metod": "m"}).to_string(),
            422,
            json!("metod"),
        ),
        ("/v1/done", json!({}).to_string(), 422, json!("ticket")),
        ("/v1/done", json!({"ticket": "a", "error": "yes"}).to_string(), 422, json!("error")),
        ("/v1/other", String::new(), 404, Value::Null),
    ] {
        let (got, answer) = sidecar.post(route, body).await;
        assert_eq!((got, &answer["error"]["field"]), (status, &field), "{answer}");
    }
}
