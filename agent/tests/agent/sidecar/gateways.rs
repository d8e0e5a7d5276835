//! Forward auth, and the headers that describe a quota.

use serde_json::json;

use crate::support::*;

async fn ask(sidecar: &Sidecar, query: &str, client: &str) -> reqwest::Response {
    let request =
        http().get(format!("{}/v1/auth{query}", sidecar.admin)).header("x-forwarded-for", client);
    let request =
        request.header("x-forwarded-method", "POST").header("x-forwarded-host", "Shop.test:443");
    request.header("x-forwarded-uri", "/pay/?q=a b").send().await.unwrap()
}

#[tokio::test]
async fn forward_auth_answers_with_the_action_or_a_reference_to_it() {
    let target = json!({"path": "/pay", "methods": ["POST"], "conditions": [{"key": "host", "op": "eq", "value": "shop.test"}]});
    let rule = |status: u16| {
        let fields = json!({"targets": [target], "action": {"kind": "text", "body": "Later", "status": status}});
        [with(web_rule("r", "/", with(allow(1), json!({"per": {"key": "ip"}}))), fields)]
    };
    let (console, _service, sidecar) = Sidecar::running(&rule(503), &[]).await;
    for (client, status) in [("9.9.9.1", 200), ("9.9.9.2", 200), ("1.1.1.1, 9.9.9.1", 503)] {
        assert_eq!(ask(&sidecar, "", client).await.status(), status);
    }
    let denied = ask(&sidecar, "?deny_status=403", "9.9.9.1").await;
    assert_eq!(denied.status(), 403);
    let request = http().post(format!("{}/v1/refusal", sidecar.admin));
    let answer = request
        .header("x-tidegate-refusal", &denied.headers()["x-tidegate-refusal"])
        .send()
        .await
        .unwrap();
    assert_eq!(answer.headers()["retry-after"], denied.headers()["retry-after"]);
    assert_eq!(answer.headers()["x-tidegate-ref"], denied.headers()["x-tidegate-ref"]);
    assert_eq!((answer.status().as_u16(), answer.text().await.unwrap()), (503, "Later".to_owned()));

    console.push(&rule(200)).await;
    assert_eq!(
        ask(&sidecar, "", "9.9.9.1").await.status(),
        429,
        "a gateway takes a 200 for permission"
    );
    assert_eq!(sidecar.admin_status("/v1/auth").await, 422);
}

#[tokio::test]
async fn a_limit_that_needs_a_call_s_end_says_that_it_does_not_hold() {
    let rule = web_rule("r", "/**", json!({"kind": "concurrency", "threshold": 1}));
    let (console, _service, sidecar) = Sidecar::running(&[rule], &[]).await;
    for _ in 0..3 {
        assert_eq!(ask(&sidecar, "", "9.9.9.1").await.status(), 200);
    }
    console
        .report_where(|report| {
            report["notices"].to_string().contains("does not report how a call ends")
        })
        .await;
}

#[tokio::test]
async fn rate_limit_headers_count_down_when_they_are_asked_for() {
    let rules = [web_rule("a b", "/", allow(2))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &["--rate-limit-headers"]).await;
    for left in ["r=1;t=3600", "r=0;t=3", "r=0;t=3"] {
        let answer = sidecar.get("/").await;
        assert_eq!(answer.headers()["ratelimit-policy"], "\"a%20b\";q=2;w=3600");
        assert!(
            answer.headers()["ratelimit"]
                .to_str()
                .unwrap()
                .starts_with(&format!("\"a%20b\";{left}"))
        );
    }
    let (_console, _service, quiet) = Sidecar::running(&rules, &[]).await;
    assert!(!quiet.get("/").await.headers().contains_key("ratelimit"));
}

#[tokio::test]
async fn a_call_that_would_wait_longer_than_the_gateway_is_refused() {
    let queue = json!({"kind": "rate", "algorithm": "queue", "threshold": 1, "period_ms": 3_000, "max_wait_ms": 30_000});
    let rules = [web_rule("q", "/pay", queue)];
    for (flags, second) in [(&[][..], 429), (&["--gateway-timeout-ms", "30000"], 200)] {
        let (_console, _service, sidecar) = Sidecar::running(&rules, flags).await;
        let both = tokio::join!(ask(&sidecar, "", "9.9.9.1"), ask(&sidecar, "", "9.9.9.1"));
        let mut statuses = [both.0.status(), both.1.status()];
        statuses.sort();
        assert_eq!(statuses, [200, second]);
    }
}

#[tokio::test]
async fn any_target_that_a_client_can_send_is_decided() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", allow(0))], &[]).await;
    let too_long = [b"/".as_slice(), &[0xe9; 30_000]].concat();
    for (target, status) in [(&b"*"[..], 429), (b"/caf\xe9?q=\"<>", 429), (&too_long, 414)] {
        let request = http().get(format!("{}/v1/auth", sidecar.admin));
        let answer = request.header("x-forwarded-uri", target).send().await.unwrap();
        assert_eq!(answer.status(), status);
    }
}

/// The rate limit service's overall code for one descriptor, written as Envoy writes it.
pub(super) async fn envoy_asks(url: &str, entries: &[(&str, &[u8])]) -> u8 {
    let field = |number: u8, bytes: &[u8]| {
        let mut encoded = vec![number << 3 | 2];
        prost::encode_length_delimiter(bytes.len(), &mut encoded).unwrap();
        [&encoded, bytes].concat()
    };
    let entry = |(key, value): &(&str, &[u8])| {
        field(1, &[field(1, key.as_bytes()), field(2, value)].concat())
    };
    let message = field(2, &Vec::from_iter(entries.iter().flat_map(entry)));
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let path = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
    let answer =
        http2(connect(url).await, http::Request::post(format!("http://a{path}")), &framed).await;
    assert_eq!(answer.body().trailers().unwrap_or(answer.headers())["grpc-status"], "0");
    answer.into_body().to_bytes()[6]
}

#[tokio::test]
async fn nothing_that_envoy_s_client_controls_is_an_error() {
    const OK: u8 = 1;
    const OVER_LIMIT: u8 = 2;
    let each = with(allow(1), json!({"per": {"key": "header.x-api-key", "missing": "skip"}}));
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", each)], &["--rls-listen", "127.0.0.1:0"]).await;
    let url = sidecar.url_of("rls").await;
    for (path, key) in
        [(&b"/"[..], &b"caf\xe9"[..]), (b"/caf\xe9?\"<>", b"a"), (b"*", b"b"), (b"", b"c\x01")]
    {
        let entries =
            [("path", path), ("header.x-api-key", key), ("caller", b"\xff"), ("method", b"\xff")];
        assert_eq!(
            [envoy_asks(&url, &entries).await, envoy_asks(&url, &entries).await],
            [OK, OVER_LIMIT]
        );
    }
    for size in [70_000, 2 << 20] {
        assert_eq!(envoy_asks(&url, &[("path", &vec![b'/'; size])]).await, OVER_LIMIT);
    }
}
