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
pub(super) async fn watch(guard: Guard, page: Endpoint) {
    let (mut seconds, mut last_cpu) = (every(Duration::from_secs(1)), None);
    loop {
        let fetched = tokio::time::timeout(PATIENCE, fetch(&page)).await;
        let fetched = fetched.unwrap_or_else(|_| Err("no answer".into()));
        let text = fetched.map_err(|error| format!("cannot read {page}: {error}"));
        let read = |what: &str, value: Option<f64>| {
            value.ok_or_else(|| format!("{page} has no {what} that the agent knows"))
        };
        let heap = text.clone().and_then(|text| read("heap metric", heap_bytes(&text)));
        guard.record_heap(heap.map(|bytes| bytes as u64));
        let cpu =
            |text: String| read("CPU metric", cpu_percent(&text, &mut last_cpu, clock::now()));
        guard.record_cpu(text.and_then(cpu));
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
        .or_else(|| sum(page, "go_memstats_heap_alloc_bytes", ""))
        .or_else(|| sum(page, "nodejs_heap_size_used_bytes", ""))
}

/// Micrometer gives a share. The others give a total, and perhaps how many CPUs there are.
fn cpu_percent(page: &str, last: &mut Option<(f64, Nanos)>, now: Nanos) -> Option<f64> {
    let Some(total) = sum(page, "process_cpu_seconds_total", "") else {
        return sum(page, "process_cpu_usage", "").map(|share| share * 100.0);
    };
    let own_cpus = || std::thread::available_parallelism().map_or(1.0, |cpus| cpus.get() as f64);
    let count = |name| sum(page, name, "");
    let cpus = count("system_cpu_count").or_else(|| count("go_sched_gomaxprocs_threads"));
    let cpus = cpus.filter(|cpus| *cpus > 0.0).unwrap_or_else(own_cpus);
    let earlier = last.replace((total, now)).filter(|(_, at)| *at < now);
    Some(earlier.map_or(0.0, |(earlier, at)| {
        100.0 * (total - earlier).max(0.0) / Duration::from(now - at).as_secs_f64() / cpus
    }))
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
        let found = [jvm, go, node, neither].map(heap_bytes);
        assert_eq!(found, [Some(2_000.0), Some(7.0), Some(5.0), None]);
    }

    #[test]
    fn cpu_is_a_share_of_the_service_s_own_cpus_and_survives_its_restart() {
        let mut last = None;
        let found = [(50.0, 1), (54.0, 3), (0.5, 4)].map(|(total, second)| {
            let page =
                format!("process_cpu_seconds_total {total}\ngo_sched_gomaxprocs_threads 4\n");
            cpu_percent(&page, &mut last, Nanos::seconds(second))
        });
        assert_eq!(found, [Some(0.0), Some(50.0), Some(0.0)]);
        assert_eq!(cpu_percent("process_cpu_usage 0.25\n", &mut None, Nanos::ZERO), Some(25.0));
    }
}
