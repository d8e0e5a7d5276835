//! The Redis script against the console's keeper: the same requests get the same answers.

use std::process::{Command, Stdio};

use tidegate_shared::keeper::Pool;
use tidegate_shared::protocol::cluster::{
    Ask, KeyDigest, Pause, PoolAlgorithm, PoolConfig, Reply, Request,
};
use tidegate_shared::protocol::lookup::{Peek, Peeked};
use tidegate_shared::time::Window;

use crate::support::{Child, closed_port, until};

const SCRIPT: &str = include_str!("../../../src/background/cluster/keeper.lua");
const MONTH_MS: u64 = 31 * 86_400_000;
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
        let reply = self.run(&request.pool, machine, serde_json::to_string(request).unwrap(), now);
        serde_json::from_str(&reply).expect(&reply)
    }

    /// As a user who may not write, so that any write fails it.
    fn peek(&mut self, peek: &Peek, now: u64) -> Peeked {
        let allow = |store: &mut Self, writes| {
            let acl = ["SETUSER", "default", writes];
            redis::cmd("ACL").arg(&acl).exec(&mut store.connection).unwrap();
        };
        allow(self, "-@write");
        let reply = self.run(&peek.pool, "stranger", serde_json::to_string(peek).unwrap(), now);
        allow(self, "+@write");
        serde_json::from_str(&reply).expect(&reply)
    }

    fn run(&mut self, pool: &str, machine: &str, request: String, now: u64) -> String {
        let mut call = self.script.prepare_invoke();
        call.key(Vec::from_iter((0..9).map(|key| format!("{pool}:{key}"))));
        call.arg(machine).arg(request);
        call.arg(now / 1_000).arg(now % 1_000 * 1_000).invoke(&mut self.connection).unwrap()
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
        recalled_stamps: (sometimes(0.7, 2 * last.now), 0),
        spare: sometimes(0.5, size),
        last_spare: sometimes(0.5, size),
        defers: sometimes(0.4, 1) == 1,
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_script_answers_as_the_console_does() {
    let mut store = Store::start().await;
    let (mut permits, mut pauses, mut peeks) = (0, 0, 0);
    for seed in 0..112 {
        let mut random = fastrand::Rng::with_seed(seed);
        let meters =
            [PoolAlgorithm::SlidingWindow, PoolAlgorithm::FixedWindow, PoolAlgorithm::TokenBucket];
        let (strict, has_pauses) = (seed % 4 == 1, seed % 8 == 7);
        let mut terms = PoolConfig {
            meter: meters[seed as usize % 3],
            period_ms: random.choice([1_000, 7_300, 86_400_000]).unwrap(),
            strict,
            max_keys: 2,
            is_canary: seed % 16 == 2,
            window: None,
        };
        let size = random.choice([0, 5, 1_000, 1 << 52]).unwrap();
        let (mut pool, mut now) = (Pool::default(), 1_800_000_000_000);
        let mut heard: [Reply; 4] = Default::default();
        let mut names = [0, 1, 2, 3].map(|machine| machine.to_string());
        for step in 0..200 {
            let longest = random.choice([5, 5, 50, 50, 50, 300, 300, 900]).unwrap();
            now += if random.f64() < 0.01 { 400_000 } else { random.u64(..longest) };
            if seed >= 96 {
                // A calendar, whose machines are now and then in the window before or after.
                let length = if seed % 3 == 0 { MONTH_MS } else { 5_000 };
                let error = random.choice([-300, 0, 300]).unwrap();
                let start = now.strict_add_signed(error) / length * length;
                (terms.meter, terms.period_ms) = (PoolAlgorithm::FixedWindow, length);
                terms.window = Some(Window { start, end: start + length });
            }
            let machine = random.usize(..heard.len());
            if random.f64() < 0.04 {
                (heard[machine], names[machine]) = (Reply::default(), format!("{machine}-{step}"));
            }
            let last = &heard[machine];
            let mut request = Request {
                pool: seed.to_string(),
                terms,
                epoch: if random.f64() < 0.05 { 0 } else { last.epoch },
                heard_at: if random.f64() < 0.005 { now + 1 } else { last.now },
                machines: if last.epoch == 0 { 0 } else { random.u64(..6) },
                heirs: step % 3,
                unheard: u32::from(step % 7 == 0),
                leaves: random.f64() < 0.02,
                cursor: last.cursor,
                serial: u64::from(step % 13),
                disowns: u64::from((step + 9) % 13) * u64::from(step % 2),
                longest_pause_ms: [0, 700][step as usize / 50 % 2],
                ..Request::default()
            };
            for _ in 0..random.usize(..3) {
                let ask = ask(&mut random, size, last);
                match has_pauses {
                    true => request.pauses.push(Pause {
                        key: ask.key,
                        ms: ask.recalled.1,
                        age_ms: ask.owed.min(3_000),
                    }),
                    false => request.asks.push(ask),
                }
            }
            pool.sweep(now);
            let expected = pool.answer(&names[machine], &request, now);
            let reply = store.answer(&names[machine], &request, now);
            assert_eq!(reply, expected, "seed {seed}, step {step}: {request:?}");
            permits += reply.grants.iter().filter(|grant| grant.permits > 0).count();
            pauses += reply.pauses.len();
            heard[machine] = reply;
            if step % 10 == 9 {
                let Ask { key, threshold, capacity, .. } = ask(&mut random, size, &heard[machine]);
                let (pool_name, terms) = (request.pool.clone(), request.terms);
                let peek = Peek { pool: pool_name, terms, key, threshold, capacity };
                let later = now + random.u64(..500);
                let peeked = store.peek(&peek, later);
                assert_eq!(peeked, pool.peek(&peek, later), "seed {seed}, step {step}: {peek:?}");
                peeks += usize::from(peeked.used > 0 || peeked.paused_ms > 0);
            }
        }
    }
    assert!(permits > 1_000 && pauses > 1_000 && peeks > 300, "{permits}, {pauses}, {peeks}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_flood_frees_no_tracked_key_and_shuts_out_no_newcomer_at_either_keeper() {
    let (mut store, now) = (Store::start().await, 1_800_000_000_000);
    for strict in [false, true] {
        let terms = PoolConfig { period_ms: 60_000, max_keys: 2, strict, ..PoolConfig::default() };
        let request = Request { pool: strict.to_string(), terms, ..Request::default() };
        let mut pool = Pool::default();
        let mut take = |epoch, keys: std::ops::Range<u64>, want| {
            let ask = |key| Ask { key, threshold: 5, capacity: 5, want, ..Ask::default() };
            let asks = keys.map(KeyDigest).map(ask).collect();
            let request = Request { epoch, asks, ..request.clone() };
            let reply = store.answer("a", &request, now);
            assert_eq!(reply, pool.answer("a", &request, now));
            reply.grants.iter().map(|grant| grant.permits).sum::<u64>()
        };
        take(0, 0..0, 0);
        assert_eq!(take(now, 0..2, 1), 2);
        let (mut innocent, mut heavy) = (0, 0);
        for batch in 1..=20 {
            heavy += take(now, 2..3, 5);
            innocent += take(now, batch * 1_000..(batch + 1) * 1_000, 1);
        }
        // A strict pool refuses what it could only count by forgetting another key.
        assert_eq!((innocent, heavy), (if strict { 16_383 } else { 20_000 }, 5));
        assert_eq!(take(now, 0..2, 5), 8);
        assert_eq!(take(now, 1_000..1_001, 5), if strict { 4 } else { 5 });
        assert_eq!(pool.keys(), 2 + 16_384);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_s_clock_never_goes_back() {
    let mut store = Store::start().await;
    let terms = PoolConfig { period_ms: 60_000, max_keys: 2, ..PoolConfig::default() };
    let mut request = Request { terms, ..Request::default() };
    let start = 1_800_000_000_000;
    request.epoch = store.answer("a", &request, start).epoch;
    request.asks = vec![Ask { threshold: 5, capacity: 5, want: 5, ..Ask::default() }];
    let set_back = start - 3_600_000;
    let take = |now| store.answer("a", &request, now).grants[0].permits;
    assert_eq!([start, set_back, set_back + 60_000].map(take), [5, 0, 5]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_calendar_goes_by_either_keeper_s_time_of_day_however_that_is_set() {
    let (mut store, mut pool, first) = (Store::start().await, Pool::default(), 700 * MONTH_MS);
    let mut epoch = 0;
    // The permits for an ask about so many months on, and when they end. None if it is not served.
    let mut take = |month: u64, now: u64| {
        let window =
            Window { start: first + month * MONTH_MS, end: first + (month + 1) * MONTH_MS };
        let (meter, window) = (PoolAlgorithm::FixedWindow, Some(window));
        let terms =
            PoolConfig { meter, period_ms: MONTH_MS, max_keys: 2, window, ..PoolConfig::default() };
        let asks = vec![Ask { threshold: 5, capacity: 5, want: 3, ..Ask::default() }];
        let request = Request { pool: "p".into(), terms, epoch, asks, ..Request::default() };
        let reply = store.answer("a", &request, now);
        assert!(request.is_sound() && reply == pool.answer("a", &request, now), "{reply:?}");
        epoch = reply.epoch;
        reply.grants.first().map(|it| (it.permits, (reply.now + it.used_ms - first) / MONTH_MS))
    };
    let second = first + MONTH_MS;
    assert_eq!([take(0, first), take(0, first)], [None, Some((3, 1))]);
    // A machine that is early or late gets nothing, and moves nothing.
    assert_eq!([take(1, second - 1), take(0, second - 1)], [None, Some((2, 1))]);
    assert_eq!([take(0, second), take(1, second)], [None, Some((3, 2))]);
    // The clock is set back over the boundary: a little, and then by an hour.
    assert_eq!([take(0, second - 5_000), take(1, second - 5_000)], [None, Some((2, 2))]);
    assert_eq!([take(0, second - 3_600_000), take(1, second + 1)], [Some((0, 2)); 2]);
    // It is a year ahead, and then right again.
    assert_eq!(take(13, second + 12 * MONTH_MS), Some((3, 14)));
    assert_eq!([take(1, second + 2), take(2, second + MONTH_MS)], [Some((2, 2)), Some((3, 3))]);
    let lives_ms: u64 = redis::cmd("PTTL").arg("p:3").query(&mut store.connection).unwrap();
    assert!(lives_ms > MONTH_MS - 60_000, "{lives_ms}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn keys_that_the_first_release_wrote_are_read() {
    let (mut store, now) = (Store::start().await, 1_800_000_000_000_u64);
    let as_released = "
        local now = tonumber(ARGV[1])
        redis.call('HSET', 'p:0', 'epoch', now - 20000, 'served_at', now, 'expected', 0)
        redis.call('ZADD', 'p:1', now, 'web-1')
        redis.call('ZADD', 'p:2', 0, 'web-1')
        redis.call('HSET', 'p:3', '0', cmsgpack.pack({ tally = { { now + 9000, 3 } },
            reserve = 0, overdraft = 0, demand = 0, served_at = now, weight = 3 }))
        redis.call('ZADD', 'p:4', now + 10000, '0')";
    redis::Script::new(as_released).arg(now).invoke::<()>(&mut store.connection).unwrap();
    let terms = PoolConfig { period_ms: 60_000, max_keys: 1, ..PoolConfig::default() };
    let asks = vec![Ask { threshold: 5, capacity: 5, want: 5, ..Ask::default() }];
    let request =
        Request { pool: "p".into(), terms, epoch: now - 20_000, asks, ..Request::default() };
    let reply = store.answer("web-1\nupgraded", &request, now + 1);
    assert_eq!((reply.grants[0].permits, reply.position.machines), (2, 1));
}
