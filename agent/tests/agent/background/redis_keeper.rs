//! The Redis script against the console's keeper: the same requests get the same answers.

use std::process::{Command, Stdio};

use tidegate_shared::keeper::Pool;
use tidegate_shared::protocol::cluster::{
    Ask, KeyDigest, Pause, PoolAlgorithm, PoolConfig, Reply, Request,
};

use crate::support::{Child, closed_port, until};

const SCRIPT: &str = include_str!("../../../src/background/cluster/keeper.lua");
const CLOCK: &str = "redis.call('TIME')";

struct Store {
    connection: redis::Connection,
    script: redis::Script,
    _server: Child,
}

impl Store {
    /// The script runs as it is, but on the test's clock.
    async fn start() -> Self {
        let (_reserved, port) = closed_port();
        let flags = ["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""];
        let server = Command::new("redis-server").args(flags).stdout(Stdio::null()).spawn();
        let server = Child(server.expect("redis-server"));
        let client = redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap();
        until("Redis listens", async || client.get_connection().is_ok()).await;
        assert!(SCRIPT.contains(CLOCK));
        let script = redis::Script::new(&SCRIPT.replace(CLOCK, "{ ARGV[3], ARGV[4] }"));
        Self { connection: client.get_connection().unwrap(), script, _server: server }
    }

    fn answer(&mut self, machine: &str, request: &Request, now: u64) -> Reply {
        let mut call = self.script.prepare_invoke();
        call.key(Vec::from_iter((0..6).map(|key| format!("{}:{key}", request.pool))));
        call.arg(machine).arg(serde_json::to_string(request).unwrap());
        let reply: String =
            call.arg(now / 1_000).arg(now % 1_000 * 1_000).invoke(&mut self.connection).unwrap();
        serde_json::from_str(&reply).expect(&reply)
    }
}

fn ask(random: &mut fastrand::Rng, size: u64, last: &Reply) -> Ask {
    let key = KeyDigest(u64::MAX - random.u64(..3));
    let (capacity, period) = (size * random.u64(1..3), random.u64(..2_000));
    let mut sometimes = |chance, most| if random.f64() < chance { random.u64(..=most) } else { 0 };
    Ask {
        key,
        threshold: size,
        capacity,
        want: sometimes(0.8, size / 2),
        least: sometimes(0.3, 4),
        demand: sometimes(0.8, 100),
        owed: sometimes(0.2, size / 2),
        unused: last.grants.iter().map(|it| (it.stamp, sometimes(0.3, it.permits))).collect(),
        recalled: (sometimes(0.05, size), period),
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_script_answers_as_the_console_does() {
    let mut store = Store::start().await;
    let (mut permits, mut pauses) = (0, 0);
    for seed in 0..96 {
        let mut random = fastrand::Rng::with_seed(seed);
        let meters =
            [PoolAlgorithm::SlidingWindow, PoolAlgorithm::FixedWindow, PoolAlgorithm::TokenBucket];
        let (strict, has_pauses) = (seed % 4 == 1, seed % 8 == 7);
        let terms = PoolConfig {
            meter: meters[seed as usize % 3],
            period_ms: random.choice([1_000, 7_300, 86_400_000]).unwrap(),
            strict,
            // Which key a full table evicts is up to each keeper.
            max_keys: if strict || has_pauses { 2 } else { 3 },
            is_canary: false,
        };
        let size = random.choice([0, 5, 1_000, 1 << 52]).unwrap();
        let (mut pool, mut now) = (Pool::default(), 1_800_000_000_000);
        let mut heard: [Reply; 4] = Default::default();
        for step in 0..200 {
            let longest = random.choice([5, 5, 50, 50, 50, 300, 300, 900]).unwrap();
            now += if random.f64() < 0.01 { 400_000 } else { random.u64(..longest) };
            let machine = random.usize(..heard.len());
            let last = &heard[machine];
            let mut request = Request {
                pool: seed.to_string(),
                terms,
                epoch: if random.f64() < 0.05 { 0 } else { last.epoch },
                heard_at: if random.f64() < 0.005 { now + 1 } else { last.now },
                machines: random.u64(..6),
                unheard: u32::from(step % 7 == 0),
                leaves: random.f64() < 0.02,
                cursor: last.cursor,
                ..Request::default()
            };
            for _ in 0..random.usize(..3) {
                let ask = ask(&mut random, size, last);
                match has_pauses {
                    true => request.pauses.push(Pause { key: ask.key, ms: ask.recalled.1 }),
                    false => request.asks.push(ask),
                }
            }
            pool.sweep(now);
            let expected = pool.answer(&machine.to_string(), &request, now);
            let reply = store.answer(&machine.to_string(), &request, now);
            assert_eq!(reply, expected, "seed {seed}, step {step}: {request:?}");
            permits += reply.grants.iter().filter(|grant| grant.permits > 0).count();
            pauses += reply.pauses.len();
            heard[machine] = reply;
        }
    }
    assert!(permits > 1_000 && pauses > 1_000, "{permits}, {pauses}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_store_evicts_no_exhausted_budget_and_its_clock_never_goes_back() {
    let mut store = Store::start().await;
    let terms = PoolConfig { period_ms: 60_000, max_keys: 2, ..PoolConfig::default() };
    let mut request = Request { terms, ..Request::default() };
    let start = 1_800_000_000_000;
    request.epoch = store.answer("a", &request, start).epoch;
    let mut take = |key, want, now| {
        let key = KeyDigest(key);
        request.asks = vec![Ask { key, threshold: 5, capacity: 5, want, ..Ask::default() }];
        let reply = store.answer("a", &request, now);
        (reply.grants[0].permits, reply.is_full)
    };
    assert_eq!([take(1, 5, start), take(2, 1, start)], [(5, false), (1, false)]);
    assert_eq!([take(3, 5, start), take(4, 5, start)], [(5, false), (5, true)]);
    let set_back = start - 3_600_000;
    assert_eq!([take(1, 5, set_back), take(1, 5, set_back + 60_000)], [(0, false), (5, false)]);
}
