//! Reads the real heap of a JVM, Go or Node service, and its CPU, from its Prometheus page.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::HOST;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tidegate_shared::time::Nanos;

use crate::net::endpoint::Endpoint;
use crate::task::every;
use crate::{Guard, clock};

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_PAGE_BYTES: usize = 16 << 20;

/// Runs for ever. After a failure the last reading stands until it is stale, since a service is
/// slowest to answer just when it most needs the limit.
pub(super) async fn watch(guard: Guard, page: Endpoint, cpus: Option<f64>) {
    let (mut seconds, mut last_cpu) = (every(Duration::from_secs(1)), None);
    loop {
        let fetched = tokio::time::timeout(PATIENCE, fetch(&page)).await;
        let fetched = fetched.unwrap_or_else(|_| Err("no answer".into()));
        let text = fetched.map_err(|error| format!("cannot read {page}: {error}"));
        let text = text.as_deref().map_err(String::clone);
        let blame = |fault| format!("{page} {fault}");
        let heap = |text| heap_bytes(text).ok_or("has no heap metric that the agent knows");
        guard.record_heap(text.clone().and_then(|it| Ok(heap(it).map_err(blame)? as u64)));
        let mut cpu = |text| cpu_percent(text, cpus, &mut last_cpu, clock::now());
        guard.record_cpu(text.and_then(|it| cpu(it).map_err(blame)));
        seconds.tick().await;
    }
}

async fn fetch(page: &Endpoint) -> Result<String, Box<dyn Error + Send + Sync>> {
    let stream = TokioIo::new(page.connect("http/1.1").await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::get(page.url.path_and_query().map_or("/", |path| path.as_str()))
        .header(HOST, page.url.authority().map_or("", |host| host.as_str()));
    let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    let body = Limited::new(response.into_body(), MAX_PAGE_BYTES).collect().await?.to_bytes();
    Ok(String::from_utf8_lossy(&body).into_owned())
}

fn heap_bytes(page: &str) -> Option<f64> {
    let jvm = |name| sum(page, name, r#"area="heap""#);
    (jvm("jvm_memory_used_bytes").or_else(|| jvm("jvm_memory_bytes_used")))
        .or_else(|| sum(page, "jvm_memory_used_bytes", r#"jvm_memory_type="heap""#))
        .or_else(|| sum(page, "go_memstats_heap_alloc_bytes", ""))
        .or_else(|| sum(page, "nodejs_heap_size_used_bytes", ""))
}

/// Micrometer gives a share. The others give a total, and perhaps how many CPUs there are. The
/// agent's own count says nothing of the service's.
fn cpu_percent(
    page: &str,
    given_cpus: Option<f64>,
    last: &mut Option<(f64, Nanos)>,
    now: Nanos,
) -> Result<f64, &'static str> {
    let first = |names: &[&str]| names.iter().find_map(|name| sum(page, name, ""));
    let stated = first(&["system_cpu_count", "jvm_cpu_count", "go_sched_gomaxprocs_threads"]);
    let stated = stated.filter(|cpus| *cpus > 0.0);
    // Node runs its JavaScript on one thread, so it is saturated at one core.
    let node = || first(&["nodejs_heap_size_used_bytes", "nodejs_version_info"]).map(|_| 1.0);
    let total = first(&["process_cpu_seconds_total", "jvm_cpu_time_seconds_total"]);
    match (total, given_cpus.or(stated).or_else(node), first(&["process_cpu_usage"])) {
        (Some(total), Some(cpus), _) => {
            let earlier = last.replace((total, now)).filter(|(_, at)| *at < now);
            Ok(earlier.map_or(0.0, |(earlier, at)| {
                100.0 * (total - earlier).max(0.0) / Duration::from(now - at).as_secs_f64() / cpus
            }))
        }
        (_, cpus, Some(share)) => {
            Ok(100.0 * share * stated.zip(cpus).map_or(1.0, |(stated, cpus)| stated / cpus))
        }
        (Some(_), None, None) => {
            Err("does not say how many CPUs the service may use; give --watch-cpus N")
        }
        (None, _, None) => Err("has no CPU metric that the agent knows"),
    }
}

/// The sum of a metric's samples that have `label`.
fn sum(page: &str, name: &str, label: &str) -> Option<f64> {
    let value = |line: &str| {
        let rest = line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' ']))?;
        let (labels, rest) = rest.rsplit_once('}').unwrap_or(("", rest));
        let value: f64 = rest.split_whitespace().next()?.parse().ok()?;
        (labels.contains(label) && value.is_finite() && value >= 0.0).then_some(value)
    };
    page.lines().filter_map(value).reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_s_heap_is_found() {
        let jvm = "# TYPE jvm_memory_used_bytes gauge\r\njvm_memory_used_bytes{area=\"heap\",id=\"G1 Eden {Space}\",} 1.5E3\r\n\
                   jvm_memory_used_bytes{area=\"nonheap\",id=\"Metaspace\"} 9\njvm_memory_used_bytes{id=\"Old\",area=\"heap\"} 500 1700000000\n";
        let go = "go_memstats_heap_alloc_bytes_total 9\ngo_memstats_heap_alloc_bytes 7e+00\n";
        let node = "nodejs_heap_size_used_bytes 5\n";
        let neither = "process_resident_memory_bytes 5\nnodejs_heap_size_used_bytes NaN\n";
        let open_telemetry = "jvm_memory_used_bytes{jvm_memory_pool_name=\"G1 Old Gen\",jvm_memory_type=\"heap\"} 3.0\n\
                              jvm_memory_used_bytes{jvm_memory_pool_name=\"Metaspace\",jvm_memory_type=\"non_heap\"} 9.0\n";
        let found = [jvm, open_telemetry, go, node, neither].map(heap_bytes);
        assert_eq!(found, [Some(2_000.0), Some(3.0), Some(7.0), Some(5.0), None]);
    }

    #[test]
    fn cpu_is_a_share_of_the_service_s_own_cpus_and_survives_its_restart() {
        let mut last = None;
        let found = [(50.0, 1), (54.0, 3), (0.5, 4)].map(|(total, second)| {
            let page =
                format!("process_cpu_seconds_total {total}\ngo_sched_gomaxprocs_threads 4\n");
            cpu_percent(&page, None, &mut last, Nanos::seconds(second))
        });
        assert_eq!(found, [Ok(0.0), Ok(50.0), Ok(0.0)]);
    }

    #[test]
    fn the_number_of_cpus_is_given_or_stated_and_never_guessed() {
        let node = "process_cpu_seconds_total 1\nnodejs_heap_size_used_bytes 5\n";
        let java = "process_cpu_seconds_total 1\njvm_memory_used_bytes{area=\"heap\"} 5\n";
        let open_telemetry = "jvm_cpu_time_seconds_total{a=\"b\"} 1\njvm_cpu_count{a=\"b\"} 8.0\n";
        let micrometer = "process_cpu_usage 0.25\nsystem_cpu_count 4\n";
        for (page, given, percent) in [
            (node, None, Some(100.0)),
            (node, Some(4.0), Some(25.0)),
            (java, None, None),
            (java, Some(2.0), Some(50.0)),
            (open_telemetry, None, Some(12.5)),
            (micrometer, None, Some(25.0)),
            (micrometer, Some(2.0), Some(50.0)),
            ("process_cpu_usage 0.25\n", None, Some(25.0)),
        ] {
            let found = cpu_percent(page, given, &mut Some((0.0, Nanos::ZERO)), Nanos::seconds(1));
            assert_eq!(found.ok(), percent, "{page}");
        }
    }
}
