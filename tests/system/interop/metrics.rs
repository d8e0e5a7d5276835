//! Prometheus pages: ours as promtool reads them, and others' as the agent reads them.

use std::process::Command;

use serde_json::json;

use super::programs::{curl, peer, run_with_errors};
use super::servers::{ANY_PORT, Server, Sidecar, free_address, hourly};
use crate::support::shop::Shop;
use crate::support::{TOKEN, wait_for};

/// The value of the first sample whose line starts with `name` and holds `label`.
fn sample(page: &str, name: &str, label: &str) -> Option<f64> {
    let line = page.lines().find(|line| line.starts_with(name) && line.contains(label))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[tokio::test]
#[ignore = "needs promtool, nginx and curl"]
async fn promtool_accepts_the_metrics_of_agent_and_console() {
    let (shop, site) = (Shop::start().await, Server::site().await);
    let flags = ["--health-listen", ANY_PORT];
    let (mut sidecar, proxy) = Sidecar::proxy(&shop, "web-1", &site.url(""), &flags).await;
    shop.add(hourly(r#"a "quoted" \ name"#, json!({"path": "/**"}), 1, None)).await;
    for (path, status) in [("secret-1", 200), ("secret-2", 429), ("secret-3", 429)] {
        assert_eq!(curl(&format!("http://{proxy}/{path}"), &[]).await.status, status);
    }

    let agent = format!("http://{}", sidecar.address("health").await);
    for (url, counter) in
        [(&agent, "tidegate_decisions_total"), (&shop.url, "tidegate_console_decisions_total")]
    {
        let page = wait_for(counter, async || {
            let page = curl(&format!("{url}/metrics"), &["--oauth2-bearer", TOKEN]).await.body;
            (sample(&page, counter, r#"outcome="refused""#) == Some(2.0)).then_some(page)
        })
        .await;
        assert!(!page.contains("secret-"), "no label may come from a request:\n{page}");
        run_with_errors("promtool", &["check", "metrics"], &page).await;
    }
}

/// The service's heap is over 1 MiB, and far enough below its resident memory to tell them apart.
async fn heap_rules_follow(service: &Server) {
    let (shop, metrics) = (Shop::start().await, service.url("/metrics"));
    let flags = ["--watch-metrics", &metrics];
    let (_sidecar, proxy) = Sidecar::proxy(&shop, "web-1", &service.url(""), &flags).await;
    let page = curl(&metrics, &[]).await.body;
    let resident_mb = sample(&page, "process_resident_memory_bytes", "").unwrap() as u64 >> 20;
    for (name, threshold_mb) in [("tight", 1), ("roomy", resident_mb * 3 / 4)] {
        let mut rule = hourly(name, json!({"path": format!("/{name}")}), 0, None);
        rule["limits"] = json!([{"kind": "heap", "threshold_mb": threshold_mb}]);
        shop.add(rule).await;
    }
    let status = async |path| curl(&format!("http://{proxy}{path}"), &[]).await.status;
    wait_for("a reading", async || (status("/tight").await == 429).then_some(())).await;
    assert_eq!(status("/roomy").await, 200);
}

#[tokio::test]
#[ignore = "needs Caddy and curl"]
async fn a_heap_rule_reads_a_go_programs_own_heap() {
    let address = free_address();
    let site = format!("http://{address} {{\nmetrics /metrics\n}}");
    heap_rules_follow(&Server::caddy(&address, &site).await).await;
}

#[tokio::test]
#[ignore = "needs Node, prom-client and curl"]
async fn a_heap_rule_reads_a_node_programs_own_heap() {
    heap_rules_follow(&Server::announcing(Command::new("node").arg(peer("service.mjs"))).await)
        .await;
}
