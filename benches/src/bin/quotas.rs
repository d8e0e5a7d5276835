//! A monthly quota for 100,000 and for a million customers, with each keeper: memory, restarts and
//! lookups, beside plain counters in Redis. It needs `redis-server`. The argument `flood` adds a
//! console whose second limit tracks as many keys.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use redis::aio::MultiplexedConnection;
use serde_json::json;
use tempfile::TempDir;
use tidegate_agent::Guard;
use tidegate_benches::{APP, Console, Process, Spread, free_port, table};
use tokio::time::sleep;

const CALLS_AT_ONCE: usize = 200;
/// Longer than the time between two of the console's sweeps.
const LOOK_UP_FOR: Duration = Duration::from_secs(6);
/// The console allows an account ten a second.
const LOOK_UP_EVERY: Duration = Duration::from_millis(100);
const CHANGE_EVERY: Duration = Duration::from_millis(500);
const MONTH_SECONDS: u64 = 31 * 86_400;

/// A Redis with an append-only file.
struct Redis {
    process: Process,
    port: u16,
    dir: TempDir,
}

impl Redis {
    async fn start() -> Self {
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        let redis = Self { process: Self::serve(port, &dir), port, dir };
        redis.connect().await;
        redis
    }

    fn serve(port: u16, dir: &TempDir) -> Process {
        let flags = ["--bind", "127.0.0.1", "--save", "", "--appendonly", "yes", "--port"];
        let mut command = Command::new("redis-server");
        Process::start(command.args(flags).arg(port.to_string()).current_dir(dir))
    }

    fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Waits until it has loaded its data.
    async fn connect(&self) -> MultiplexedConnection {
        let client = redis::Client::open(self.url()).unwrap();
        let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            if let Ok(mut it) = client.get_multiplexed_async_connection_with_config(&patient).await
                && redis::cmd("DBSIZE").exec_async(&mut it).await.is_ok()
            {
                return it;
            }
            assert!(Instant::now() < deadline, "Redis does not start");
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn restart(&mut self) {
        self.process = Self::serve(self.port, &self.dir);
        self.connect().await;
    }
}

/// One row of each table.
#[derive(Default)]
struct Figures {
    fill: Duration,
    /// In KiB: once it is filled, and once it has started again.
    resident: [f64; 2],
    peak: f64,
    stop: Duration,
    start: Duration,
    /// In milliseconds: while it is filled, and after the restart.
    lookups: [Vec<f64>; 2],
    /// The same, for adding a rule while it is filled.
    changes: Vec<f64>,
}

impl Figures {
    fn note_memory(&mut self, which: usize, process: &Process) {
        self.resident[which] = process.resident_kib();
        self.peak = self.peak.max(process.peak_kib());
    }
}

fn customer(number: usize) -> String {
    format!("customer-{number:07}")
}

async fn timed(work: impl Future<Output = ()>) -> Duration {
    let started = Instant::now();
    work.await;
    started.elapsed()
}

/// One of the first so many with an even number, who makes only one call.
fn any_customer(customers: usize) -> String {
    customer(fastrand::usize(..customers / 2) * 2)
}

/// The milliseconds that `probe` takes, again and again for as long as `work` does.
async fn probe_during(
    work: impl Future<Output = ()>,
    pause: Duration,
    mut probe: impl AsyncFnMut(),
) -> Vec<f64> {
    let mut times = Vec::new();
    let probing = async {
        loop {
            times.push(timed(probe()).await.as_secs_f64() * 1e3);
            sleep(pause).await;
        }
    };
    tokio::select! {
        () = work => {}
        () = probing => {}
    }
    times
}

/// An agent that knows nothing of any before it.
async fn agent(console: &Console, store: Option<&Redis>) -> Guard {
    let mut builder = Guard::builder().console(&console.url).app(APP).token(&console.agent_token);
    if let Some(store) = store {
        builder = builder.cluster_store(store.url());
    }
    let guard = builder.cluster_timeout(Duration::from_secs(5)).start().unwrap();
    while !guard.holds_rules() {
        sleep(Duration::from_millis(10)).await;
    }
    guard
}

/// Each of these customers makes a call, and this many are admitted.
async fn call(guard: &Guard, customers: impl Iterator<Item = usize>) -> usize {
    let method = &guard.method("Api", "call");
    let call = |number| async move {
        let customer = customer(number);
        usize::from(method.call().caller(&customer).enter().await.is_ok())
    };
    let calls = stream::iter(customers).map(call).buffer_unordered(CALLS_AT_ONCE);
    calls.fold(0, async |sum, admitted| sum + admitted).await
}

/// With a flood, a second limit tracks as many keys as the quota does.
async fn tidegate(has_store: bool, has_flood: bool, customers: usize) -> Figures {
    let (mut console, mut figures) = (Console::start().await, Figures::default());
    let mut store = if has_store { Some(Redis::start().await) } else { None };
    let per = json!({"key": "caller"});
    let quota = json!({"kind": "rate", "threshold": 2, "calendar": "month", "scope": "cluster", "per": per});
    let other = json!({"kind": "rate", "threshold": 9, "period_ms": 600_000, "scope": "cluster", "per": per});
    let limits = if has_flood { vec![quota, other] } else { vec![quota] };
    let targets = json!([{"interface": "Api", "method": "call"}]);
    let rule = json!({"name": "plan", "type": "method", "targets": targets, "limits": limits});
    let id = console.enable(rule).await["id"].as_str().unwrap().to_owned();
    let route = format!("/apps/{APP}/rules/{id}/keys/lookup");
    let look_up = async |console: &Console, value: String| {
        let answer = console.post(&route, json!({"value": value})).await;
        assert_eq!(answer["limits"][0]["used"], 1, "{value}: {answer}");
    };

    let guard = agent(&console, store.as_ref()).await;
    let fill = async |numbers: std::ops::Range<usize>| {
        assert_eq!(call(&guard, numbers.clone()).await, numbers.len());
    };
    let started = Instant::now();
    fill(0..1_000).await;
    let ask = async || look_up(&console, any_customer(1_000)).await;
    let filling = async {
        figures.lookups[0] = probe_during(fill(1_000..customers), LOOK_UP_EVERY, ask).await;
    };
    let change = async || {
        let (targets, name) = (json!([{"path": "/"}]), fastrand::u64(..).to_string());
        let limits = json!([{"kind": "rate", "threshold": 1}]);
        console
            .enable(json!({"name": name, "type": "web", "targets": targets, "limits": limits}))
            .await;
    };
    figures.changes = probe_during(filling, CHANGE_EVERY, change).await;
    figures.fill = started.elapsed();
    eprintln!("filled {customers} in {:.1?}", figures.fill);
    drop(guard);

    let keeper = store.as_mut().map_or(&mut console.process, |store| &mut store.process);
    figures.note_memory(0, keeper);
    figures.stop = timed(async { figures.peak = figures.peak.max(keeper.stop().await) }).await;
    figures.start = match &mut store {
        Some(store) => timed(store.restart()).await,
        None => timed(console.restart()).await,
    };

    let guard = agent(&console, store.as_ref()).await;
    // A hundredth of the customers, from the first to the last, each have exactly one call left.
    for left in [customers / 100, 0] {
        assert_eq!(call(&guard, (99..customers).step_by(100)).await, left);
    }
    let ask = async || look_up(&console, any_customer(customers)).await;
    figures.lookups[1] = probe_during(sleep(LOOK_UP_FOR), LOOK_UP_EVERY, ask).await;
    figures.note_memory(1, store.as_ref().map_or(&console.process, |store| &store.process));
    figures
}

async fn plain_counters(customers: usize) -> Figures {
    let (mut redis, mut figures) = (Redis::start().await, Figures::default());
    let (mut writer, mut reader) = (redis.connect().await, redis.connect().await);
    let get = async |from: &mut MultiplexedConnection, key: String| {
        assert_eq!(redis::cmd("GET").arg(key).query_async::<u64>(from).await.unwrap(), 1);
    };
    let mut fill = async |numbers: std::ops::Range<usize>| {
        for first in numbers.step_by(CALLS_AT_ONCE) {
            let mut pipe = redis::pipe();
            for key in (first..first + CALLS_AT_ONCE).map(customer) {
                pipe.cmd("INCR").arg(&key).cmd("EXPIRE").arg(&key).arg(MONTH_SECONDS);
            }
            pipe.exec_async(&mut writer).await.unwrap();
        }
    };
    let started = Instant::now();
    fill(0..1_000).await;
    let ask = async || get(&mut reader, any_customer(1_000)).await;
    figures.lookups[0] = probe_during(fill(1_000..customers), LOOK_UP_EVERY, ask).await;
    figures.fill = started.elapsed();

    figures.note_memory(0, &redis.process);
    figures.stop = timed(async { _ = redis.process.stop().await }).await;
    figures.start = timed(redis.restart()).await;
    let mut reader = redis.connect().await;
    let ask = async || get(&mut reader, any_customer(customers)).await;
    figures.lookups[1] = probe_during(sleep(LOOK_UP_FOR), LOOK_UP_EVERY, ask).await;
    figures.note_memory(1, &redis.process);
    figures
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let with_flood = std::env::args().any(|argument| argument == "flood");
    let mut rows = Vec::new();
    for customers in [100_000, 1_000_000] {
        rows.push((customers, "The console", tidegate(false, false, customers).await));
        if with_flood {
            rows.push((
                customers,
                "The console, with a flood",
                tidegate(false, true, customers).await,
            ));
        }
        rows.push((customers, "Redis", tidegate(true, false, customers).await));
        rows.push((customers, "Plain counters", plain_counters(customers).await));
    }

    let memory = ["Filled, MiB", "Restarted, MiB", "Peak, MiB"];
    table(&[&["Customers", "Keeper"][..], &memory, &["Fill, s", "Stop, s", "Start, s"]].concat());
    for (customers, keeper, it) in &rows {
        let mib =
            [it.resident[0], it.resident[1], it.peak].map(|kib| format!("{:.0}", kib / 1024.0));
        let seconds = [it.fill, it.stop, it.start].map(|time| format!("{:.1}", time.as_secs_f64()));
        println!("| {customers} | {keeper} | {} |", [mib, seconds].concat().join(" | "));
    }
    let work = ["A lookup at rest, ms", "During the fill, ms", "A new rule meanwhile, ms"];
    table(&[&["Customers", "Keeper"][..], &work].concat());
    for (customers, keeper, it) in &rows {
        let cells = [&it.lookups[1], &it.lookups[0], &it.changes].map(|times| {
            let worst = times.iter().copied().reduce(f64::max)?;
            Some(format!("{:.2}, worst {worst:.1}", Spread::of(times.iter().copied()).median))
        });
        println!(
            "| {customers} | {keeper} | {} |",
            cells.map(Option::unwrap_or_default).join(" | ")
        );
    }
}
