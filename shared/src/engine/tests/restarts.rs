//! Counts that are saved by one engine, and restored to the next.

use super::keys::user;
use super::succession::{DAY, breaker, canary, daily, stored};
use super::*;

const HOUR: u64 = 3_600_000;
const WALL: Nanos = Nanos::seconds(1_800_000_000);
const BOOT: Nanos = Nanos::seconds(500);

fn save(bench: &Bench) -> Vec<u8> {
    let mut bytes = Vec::new();
    let clocks = Clocks { now: bench.now, wall: WALL, boot: Some((1, BOOT)) };
    bench.engine.save(clocks, &mut bytes).unwrap();
    bytes
}

/// A new process, whose clock has nothing to do with the last one's.
fn start(bytes: &[u8], active: Active, wall: Nanos, boot: (u64, Nanos)) -> (Bench, bool) {
    let mut bench = Bench { now: Nanos(1 << 56), ..Bench::new(&[]) };
    let saved = SavedCounts::open(bytes, bench.engine.host());
    bench.run([active]);
    let clocks = Clocks { now: bench.now, wall, boot: Some(boot) };
    let is_whole = saved.and_then(|saved| saved.restore(&bench.engine, clocks)).is_ok();
    (bench, is_whole)
}

fn restart(bench: &Bench, limit: &Value, down_ms: u64) -> Bench {
    let down = Nanos::millis(down_ms);
    let (bench, is_whole) = start(&save(bench), stored(limit), WALL + down, (1, BOOT + down));
    assert!(is_whole);
    bench
}

#[test]
fn a_restarted_engine_decides_as_one_that_never_stopped() {
    let mut random = fastrand::Rng::with_seed(7);
    for algorithm in METERS {
        for per in [json!({"key": "query.user", "overrides": {"0": 9}}), Value::Null] {
            let options =
                json!({"algorithm": algorithm, "period_ms": 34_000, "ban_ms": 5_000, "per": per});
            let limit = rate(4, options);
            let (mut steady, mut restarted) = (Bench::running(&limit), Bench::running(&limit));
            for step in 0..600 {
                // Whole seconds, each of which starts a new group in a sliding window.
                let gap = 1_000 * random.u64(1..5);
                steady.pass(gap);
                match random.u8(0..4) {
                    0 => restarted = restart(&restarted, &limit, gap),
                    _ => restarted.pass(gap),
                }
                let (uri, calls) = (user(random.u8(0..3)), random.usize(1..4));
                let admitted = [&steady, &restarted].map(|bench| bench.admits(&uri, calls));
                assert_eq!(admitted[0], admitted[1], "{algorithm}, step {step}");
            }
        }
    }
}

#[test]
fn a_flood_before_a_restart_frees_no_tracked_key_and_no_heavy_newcomer() {
    let capped =
        |max_keys: u64| daily(1, json!({"per": {"key": "query.user", "max_keys": max_keys}}));
    let bench = Bench::running(&capped(100));
    assert!((0..101).all(|n| bench.admits(&user(n), 2) == 1));
    assert!((101..40_000).all(|n| bench.admits(&user(n), 1) == 1));
    for max_keys in [100, 5] {
        let bench = restart(&bench, &capped(max_keys), 1_000);
        assert_eq!(bench.admits(&user(39_999), 1), 0);
        assert!((40_000..80_000).all(|n| bench.admits(&user(n), 1) == 1));
        assert_eq!((0..101).map(|n| bench.admits(&user(n), 1)).sum::<usize>(), 0);
        assert_eq!(bench.engine.host().tracked_keys(), 100);
    }
}

#[test]
fn a_queue_keeps_its_pace() {
    let limit = daily(1, json!({"algorithm": "queue"}));
    let bench = Bench::running(&limit);
    assert_eq!(bench.admits(&user("a"), 2), 1);
    assert_eq!(restart(&bench, &limit, DAY - HOUR).admits(&user("a"), 2), 0);
    assert_eq!(restart(&bench, &limit, DAY).admits(&user("a"), 2), 1);
}

#[test]
fn a_breaker_keeps_its_errors_and_stays_open() {
    let (limit, call) = (breaker(2), get("/"));
    let bench = Bench::running(&limit);
    assert!(bench.answered(&call, 500) && bench.answered(&call, 500));
    let forgotten = restart(&bench, &limit, 11_000);
    assert!(forgotten.answered(&call, 500) && forgotten.answered(&call, 200));
    let bench = restart(&bench, &limit, 1_000);
    assert!(bench.answered(&call, 500));
    let mut bench = restart(&bench, &limit, 20_000);
    assert_eq!(bench.refusal(&call).1, ms(40_000));
    bench.pass(40_000);
    let _probe = bench.enter(&call).unwrap();
    let bench = restart(&bench, &limit, 0);
    let probe = bench.enter(&call);
    assert!(probe.is_some() && bench.enter(&call).is_none());
}

#[test]
fn a_pause_goes_on() {
    let (limit, call) = (json!({"kind": "hint", "per": {"key": "query.user"}}), get(&user("a")));
    let bench = Bench::running(&limit);
    bench.enter(&call).unwrap().pause(Nanos::seconds(30), Some(503), bench.now);
    let bench = restart(&bench, &limit, 10_000);
    assert_eq!((bench.refusal(&call).1, bench.admits(&user("b"), 1)), (ms(20_000), 1));
}

#[test]
fn a_clock_that_moved_never_lengthens_a_ban() {
    let limit = rate(1, json!({"ban_ms": HOUR}));
    let mut bench = Bench::running(&limit);
    assert_eq!(bench.admits("/", 2), 1);
    bench.pass(HOUR / 2);
    let (bytes, minute, year) = (save(&bench), Nanos::seconds(60), Nanos::millis(365 * DAY));
    let after = |wall, boot| start(&bytes, stored(&limit), wall, boot).0;
    let left = |wall, boot| after(wall, boot).refusal(&get("/")).1;
    assert_eq!(left(WALL - year, (1, BOOT + minute)), ms(HOUR / 2 - 60_000));
    assert_eq!(left(WALL + minute, (2, BOOT + year)), ms(HOUR / 2 - 60_000));
    assert_eq!(left(WALL - year, (2, minute)), ms(HOUR / 2));
    assert_eq!(after(WALL + year, (1, BOOT)).admits("/", 1), 1);
}

#[test]
fn counts_follow_a_limit_through_the_edits_that_keep_them() {
    let limit = daily(5, json!({"ban_ms": HOUR}));
    let bench = Bench::running(&limit);
    assert_eq!((bench.admits(&user("a"), 3), bench.admits(&user("banned"), 6)), (3, 5));
    let left = |active| {
        let bench = start(&save(&bench), active, WALL, (1, BOOT)).0;
        ["a", "banned"].map(|name| bench.admits(&user(name), 9))
    };
    assert_eq!(left(stored(&with(limit.clone(), json!({"threshold": 7})))), [4, 0]);
    assert_eq!(left(stored(&with(limit.clone(), json!({"period_ms": HOUR})))), [5, 5]);
    assert_eq!(left(Active { id: "other".into(), ..stored(&limit) }), [5, 5]);
    assert_eq!(left(Active { disabled_at: 1, ..stored(&limit) }), [5, 5]);
}

#[test]
fn a_file_s_rule_and_the_console_s_of_that_name_share_their_counts() {
    let limit = daily(5, json!({}));
    let of_file = || Active { id: "all".into(), ..stored(&limit) };
    let of_console = || Active { disabled_at: 7, ..stored(&limit) };
    for (first, second) in
        [(of_file(), of_file()), (of_file(), of_console()), (of_console(), of_file())]
    {
        let mut bench = Bench::new(&[]);
        bench.run([first]);
        assert_eq!(bench.admits(&user("a"), 3), 3);
        let mut bench = start(&save(&bench), second, WALL, (1, BOOT)).0;
        bench.run([of_console()]);
        assert_eq!(bench.admits(&user("a"), 9), 2);
    }
}

#[test]
fn neither_a_key_nor_anything_of_a_canary_is_saved() {
    let limit = daily(5, json!({"algorithm": "token_bucket"}));
    let mut bench = Bench::running(&limit);
    assert_eq!(bench.admits(&user("a-secret-key"), 1), 1);
    let before = save(&bench);
    assert!(!before.windows(6).any(|bytes| bytes == b"secret"));
    let per = json!({"key": "query.user", "overrides": {"a-secret-key": 0}});
    let banning = with(limit.clone(), json!({"threshold": 77, "ban_ms": HOUR, "per": per}));
    for other in [banning, daily(9, json!({"period_ms": 1_000})), breaker(1)] {
        bench.run([stored(&limit), canary(&other)]);
        (0..3).for_each(|_| _ = bench.answered(&get(&user("a-secret-key")), 500));
        assert_eq!(save(&bench), before, "{other}");
    }
}

/// The file was written with each of these limits, and "a" had spent 3 and "banned" was banned.
/// Never write it again: it shows that counts outlive an upgrade.
#[test]
fn a_file_of_the_first_format_is_read() {
    let limits =
        METERS.map(|algorithm| daily(5, json!({"algorithm": algorithm, "ban_ms": 2 * DAY})));
    let rule = with(rule("all", "/**", Value::Null), json!({"limits": limits}));
    let active = Active::new("id", Rule::from_json(&rule).unwrap());
    let (bench, is_whole) = start(include_bytes!("counts-1.bin"), active, WALL, (1, BOOT));
    assert_eq!((is_whole, bench.admits(&user("a"), 9)), (true, 2));
    assert_eq!(bench.refusal(&get(&user("banned"))).1, ms(2 * DAY));
}

#[test]
fn damage_anywhere_is_found_and_invents_no_count() {
    let limit = daily(2, json!({"ban_ms": HOUR}));
    let bench = Bench::running(&limit);
    assert_eq!((bench.admits(&user("a"), 1), bench.admits(&user("b"), 3)), (1, 2));
    let bytes = save(&bench);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped[..], &bytes[..at]] {
            let (bench, is_whole) = start(damaged, stored(&limit), WALL, (1, BOOT));
            let left = ["a", "b", "c"].map(|name| bench.admits(&user(name), 2));
            assert!(!is_whole && matches!(left, [1 | 2, 0 | 2, 2]), "byte {at}: {left:?}");
        }
    }
}
