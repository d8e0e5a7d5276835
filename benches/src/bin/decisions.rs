//! The time of one decision through the library, beside the `governor` and `sentinel-core` crates.
//!
//! An argument picks one table: `usual`, `algorithms`, `keys`, `adaptive`, `name` or `window`.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::{Quota, RateLimiter};
use sentinel_core::{EntryBuilder, flow};
use serde_json::{Value, json};
use tidegate_agent::{Guard, Method};
use tidegate_benches::{Console, Spread, compare, rounds, table, time_calls};

const CALLS: usize = 2_000_000;
const PACED_CALLS: u32 = 250;
const PLENTY: u32 = 1_000_000_000;
const ALGORITHMS: [&str; 3] = ["token_bucket", "fixed_window", "sliding_window"];
const INTERFACE: &str = "com.acme.Orders";
const SECOND: Duration = Duration::from_secs(1);

struct Bench {
    console: Console,
    guard: Guard,
}

#[tokio::main]
async fn main() {
    let set = ["RUST_BACKTRACE", "RUST_LIB_BACKTRACE"].map(std::env::var_os);
    assert!(set == [None, None], "unset RUST_BACKTRACE, which slows sentinel-core's refusals");
    sentinel_core::init_default().unwrap();
    let console = Console::start().await;
    let bench = Bench { guard: console.guard().await, console };
    let wants = |table| std::env::args().nth(1).is_none_or(|only| only == table);
    if wants("usual") {
        bench.usual_cases().await;
    }
    if wants("algorithms") {
        bench.each_algorithm().await;
    }
    if wants("keys") {
        bench.for_each_key().await;
    }
    if wants("adaptive") {
        bench.adaptive().await;
    }
    if wants("name") {
        bench.by_name().await;
    }
    if wants("window") {
        bench.most_in_a_second().await;
    }
}

impl Bench {
    async fn usual_cases(&self) {
        let rate = json!({"kind": "rate", "threshold": PLENTY});
        let (_, one_rule) = self.limit(rate.clone()).await;
        let (name, two_rules) = self.limit(rate).await;
        self.add_rule(&name, json!({"kind": "concurrency", "threshold": 100})).await;
        let cases = [
            ("No rule", self.guard.method(INTERFACE, "unlimited")),
            ("One rate rule", one_rule),
            ("A rate and a concurrency rule", two_rules),
        ];
        let (peer, resource) = (RateLimiter::direct(quota(true)), sentinel_limit(&name, PLENTY));
        let (governor, sentinel) = (|| peer.check().is_ok(), || sentinel_admits(&resource));
        table(&[
            "Usual cases",
            "Tidegate, ns",
            "governor, ns",
            "Ratio",
            "sentinel-core, ns",
            "Ratio",
        ]);
        // These come first, because for a moment after a flood the agent samples fewer calls.
        for (case, method) in &cases {
            let [ours, governor, sentinel] = rounds(|who| match who {
                0 => time_paced(|| method.try_enter().is_ok()),
                1 => time_paced(governor),
                _ => time_paced(sentinel),
            });
            compare_both(&format!("{case}, 1,000 calls a second"), &ours, [&governor, &sentinel]);
        }
        for (case, method) in &cases {
            let [ours, governor, sentinel] = rounds(|who| match who {
                0 => time_calls(1, CALLS, true, |_| method.try_enter().is_ok()),
                1 => time_calls(1, CALLS, true, |_| governor()),
                _ => time_calls(1, CALLS / 40, true, |_| sentinel()),
            });
            compare_both(&format!("{case}, in a flood"), &ours, [&governor, &sentinel]);
        }
    }

    async fn each_algorithm(&self) {
        table(&["In a flood", "Tidegate, ns", "governor, ns", "Ratio"]);
        for algorithm in ALGORITHMS {
            for admits in [true, false] {
                let (_, ours) = self.limit(rate(algorithm, admits)).await;
                let peer = RateLimiter::direct(quota(admits));
                for (threads, on) in [(1, "1 thread"), (2, "2 threads")] {
                    let [ours, peer] = rounds(|who| match who {
                        0 => time_calls(threads, CALLS, admits, |_| ours.try_enter().is_ok()),
                        _ => time_calls(threads, CALLS, admits, |_| peer.check().is_ok()),
                    });
                    compare(&format!("`{algorithm}`, {}, {on}", outcome(admits)), &ours, &peer);
                }
            }
        }
    }

    async fn for_each_key(&self) {
        table(&["For each key", "Tidegate, ns", "governor, ns", "Ratio"]);
        for algorithm in ["token_bucket", "sliding_window"] {
            for (count, admits, which) in
                [(1, true, "one hot key"), (1, false, "one hot key"), (10_000, true, "10,000 keys")]
            {
                let keys = Vec::from_iter((0..count).map(|n| format!("client-{n}")));
                // In no order that a prefetcher could follow.
                let calls = Vec::from_iter((0..1 << 16).map(|_| fastrand::u16(..count)));
                let key = |n: usize| &keys[usize::from(calls[n % (1 << 16)])];
                let mut limit = rate(algorithm, admits);
                limit["per"] = json!({"key": "caller"});
                let ((_, ours), peer) =
                    (self.limit(limit).await, RateLimiter::keyed(quota(admits)));
                let [ours, peer] = rounds(|who| match who {
                    0 => time_calls(1, CALLS, admits, |n| {
                        ours.call().caller(key(n)).try_enter().is_ok()
                    }),
                    _ => time_calls(1, CALLS, admits, |n| peer.check_key(key(n)).is_ok()),
                });
                compare(&format!("`{algorithm}`, {which}, {}", outcome(admits)), &ours, &peer);
            }
        }
    }

    /// A permit is dropped at once, so each call is entered and finished.
    async fn adaptive(&self) {
        table(&["Entered and finished", "`adaptive`, ns", "`concurrency`, ns", "Ratio"]);
        let target = |method| json!([{"interface": INTERFACE, "method": method}]);
        // The calls are normal ones, which are compared with every priority's targets.
        let priorities = json!({"critical": target("pay"), "low": target("search")});
        let users = Vec::from_iter((0..1_024).map(|n| format!("client-{n}")));
        for (case, adaptive, concurrency) in [
            (
                "Plain",
                json!({"kind": "adaptive"}),
                json!({"kind": "concurrency", "threshold": 100}),
            ),
            (
                "With priorities and `fair_by`",
                json!({"kind": "adaptive", "priorities": priorities, "fair_by": "caller"}),
                json!({"kind": "concurrency", "threshold": 100, "per": {"key": "caller"}}),
            ),
        ] {
            let by_user = adaptive.get("fair_by").is_some();
            let methods = [self.limit(adaptive).await.1, self.limit(concurrency).await.1];
            for (threads, on) in [(1, "1 thread"), (2, "2 threads")] {
                let [ours, peer] = rounds(|who| {
                    time_calls(threads, CALLS / 4, true, |n| match by_user {
                        true => methods[who].call().caller(&users[n % 1_024]).try_enter().is_ok(),
                        false => methods[who].try_enter().is_ok(),
                    })
                });
                compare(&format!("{case}, {on}"), &ours, &peer);
            }
        }
    }

    async fn by_name(&self) {
        table(&["By name", "Tidegate, ns", "sentinel-core, ns", "Times faster"]);
        for admits in [true, false] {
            let (name, _) = self.limit(rate("sliding_window", admits)).await;
            let resource = sentinel_limit(&name, if admits { PLENTY } else { 0 });
            let ours = |_| self.guard.call(INTERFACE, &name).try_enter().is_ok();
            let [ours, peer] = rounds(|who| match who {
                0 => time_calls(1, CALLS, admits, ours),
                _ => time_calls(1, CALLS / 40, admits, |_| sentinel_admits(&resource)),
            });
            let faster = Spread::of(peer.iter().zip(&ours).map(|(peer, ours)| peer / ours));
            let [ours, peer] = [ours, peer].map(Spread::of);
            println!("| By name, {} | {ours} | {peer:.0} | {faster:.0} |", outcome(admits));
        }
    }

    /// Each limiter has its default algorithm, and meets a flood after a quiet time.
    async fn most_in_a_second(&self) {
        let (name, ours) = self.limit(json!({"kind": "rate", "threshold": 1_000})).await;
        let governor = RateLimiter::direct(Quota::per_second(NonZeroU32::new(1_000).unwrap()));
        let resource = sentinel_limit(&name, 1_000);
        let samples = rounds::<3>(|who| match who {
            0 => flood(|| ours.try_enter().is_ok()),
            1 => flood(|| governor.check().is_ok()),
            _ => flood(|| sentinel_admits(&resource)),
        });
        table(&["At a limit of 1,000", "Tidegate", "governor", "sentinel-core"]);
        let usual = samples.each_ref().map(|it| format!("{:.0}", Spread::of(it.iter().copied())));
        let worst = samples.map(|it| it.into_iter().fold(0.0, f64::max).to_string());
        println!("| Most in one second | {} |", usual.join(" | "));
        println!("| In the worst round | {} |", worst.join(" | "));
    }

    /// A new method that has this limit: its name, and a handle.
    async fn limit(&self, limit: Value) -> (String, Method) {
        let name = format!("place{}", fastrand::u32(..));
        self.add_rule(&name, limit).await;
        let method = self.guard.method(INTERFACE, &name);
        (name, method)
    }

    async fn add_rule(&self, method: &str, limit: Value) {
        let name = format!("rule{}", fastrand::u32(..));
        let mut targets = vec![json!({"interface": INTERFACE, "method": method})];
        let priorities = limit["priorities"].as_object().into_iter().flat_map(|it| it.values());
        targets.extend(priorities.map(|listed| listed[0].clone()));
        let rule = json!({"name": name, "type": "method", "targets": targets, "limits": [limit]});
        self.console.enable(rule).await;
    }
}

/// Nanoseconds for one admitted call, at 1,000 calls a second. Each call is timed alone, less the
/// time of reading the clock. The thread stays busy between calls, as a service's would.
fn time_paced(admits: impl Fn() -> bool) -> f64 {
    let (started, mut calling, mut reading) = (Instant::now(), Duration::ZERO, Duration::ZERO);
    for call in 1..=PACED_CALLS {
        while started.elapsed() < Duration::from_millis(call.into()) {}
        let (first, second) = (Instant::now(), Instant::now());
        assert!(black_box(admits()));
        calling += second.elapsed();
        reading += second - first;
    }
    calling.saturating_sub(reading).as_nanos() as f64 / f64::from(PACED_CALLS)
}

fn compare_both(work: &str, ours: &[f64], peers: [&[f64]; 2]) {
    print!("| {work} | {} |", Spread::of(ours.iter().copied()));
    for peer in peers {
        let ratio = Spread::of(ours.iter().zip(peer).map(|(ours, peer)| ours / peer));
        print!(" {} | {ratio:.2} |", Spread::of(peer.iter().copied()));
    }
    println!();
}

/// The most calls that were surely admitted within one second.
fn flood(admits: impl Fn() -> bool) -> f64 {
    std::thread::sleep(SECOND + Duration::from_millis(fastrand::u64(..500)));
    let (started, mut admitted) = (Instant::now(), Vec::new());
    while started.elapsed() < SECOND.mul_f64(1.2) {
        let before = Instant::now();
        if admits() {
            admitted.push((before, Instant::now()));
        }
    }
    let within = |first: usize| {
        admitted[first..].partition_point(|(_, after)| *after - admitted[first].0 < SECOND)
    };
    (0..admitted.len()).map(within).max().unwrap() as f64
}

fn rate(algorithm: &str, admits: bool) -> Value {
    let (threshold, period_ms) = if admits { (PLENTY, 1_000) } else { (1, 3_600_000) };
    json!({"kind": "rate", "algorithm": algorithm, "threshold": threshold, "period_ms": period_ms})
}

fn quota(admits: bool) -> Quota {
    match admits {
        true => Quota::per_second(NonZeroU32::new(PLENTY).unwrap()),
        false => Quota::per_hour(NonZeroU32::MIN),
    }
}

fn outcome(admits: bool) -> &'static str {
    if admits { "admitted" } else { "refused" }
}

fn sentinel_limit(method: &str, threshold: u32) -> String {
    let resource = format!("{INTERFACE}:{method}");
    let rule = flow::Rule {
        resource: resource.clone(),
        threshold: threshold.into(),
        ..Default::default()
    };
    assert!(flow::load_rules(vec![Arc::new(rule)]));
    resource
}

fn sentinel_admits(resource: &str) -> bool {
    EntryBuilder::new(resource.to_owned()).build().map(|entry| entry.exit()).is_ok()
}
