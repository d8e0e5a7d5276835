use super::*;

const MIB: u64 = 1 << 20;

fn heap(threshold_mb: u64) -> Value {
    json!({"kind": "heap", "threshold_mb": threshold_mb})
}

impl Bench {
    /// A quarter of a second with this much CPU in use. Returns the share of calls then admitted.
    fn run_cpu(&mut self, percent: f64) -> f64 {
        self.pass(250);
        self.engine.host().record_cpu(Some(percent), self.now);
        self.admitted_share()
    }

    fn hold_heap(&mut self, mib: u64) -> f64 {
        self.pass(250);
        self.engine.host().record_heap(Some(mib * MIB), self.now);
        self.admitted_share()
    }

    fn admitted_share(&self) -> f64 {
        self.engine.maintain(self.now);
        self.admits("/", 200) as f64 / 200.0
    }
}

#[test]
fn refusing_follows_memory_up_and_down() {
    let mut bench = Bench::with(heap(100));
    assert_eq!([50, 100, 101, 99].map(|mib| bench.hold_heap(mib)), [1.0, 1.0, 0.0, 1.0]);
}

#[test]
fn a_stale_reading_is_not_given_as_the_latest() {
    let mut bench = Bench::new(&[]);
    bench.run_cpu(0.0);
    bench.hold_heap(150);
    assert_eq!(bench.engine.host().latest(bench.now), (Some(150.0), Some(0.0)));
    bench.pass(30_001);
    assert_eq!(bench.engine.host().latest(bench.now), (None, None));
}

#[test]
fn a_new_or_edited_limit_meets_the_latest_reading_at_once() {
    let mut bench = Bench::new(&[]);
    bench.hold_heap(150);
    for (threshold, admitted) in [(100, 0), (200, 1)] {
        bench.edit_limit(heap(threshold));
        assert_eq!(bench.admits("/", 1), admitted);
    }
}

#[test]
fn with_no_reading_or_a_stale_one_it_admits_and_says_so() {
    let mut bench = Bench::with(heap(100));
    assert_eq!((bench.admits("/", 1), bench.troubles()), (1, vec![Trouble::NoHeapReading]));
    assert_eq!((bench.hold_heap(500), bench.troubles()), (0.0, vec![]));
    bench.pass(30_001);
    assert_eq!((bench.admits("/", 1), bench.troubles()), (1, vec![Trouble::NoHeapReading]));
}

#[test]
fn a_spike_at_start_up_refuses_nothing() {
    for shed in ["all", "gradual"] {
        let mut bench = Bench::with(json!({"kind": "cpu", "threshold_percent": 50, "shed": shed}));
        assert!(
            [100.0; 5].into_iter().chain([5.0; 40]).all(|percent| bench.run_cpu(percent) == 1.0),
            "{shed}"
        );
    }
}

#[test]
fn cpu_is_averaged_over_short_and_long_periods() {
    for period in [2, 60, 3_600] {
        let mut bench = Bench::with(
            json!({"kind": "cpu", "threshold_percent": 75, "period_ms": period * 1_000}),
        );
        let host = bench.engine.host().clone();
        let mut seconds_until = |percent, admitted| {
            let changed = |_: &u64| {
                bench.pass(1_000);
                host.record_cpu(Some(percent), bench.now);
                bench.engine.maintain(bench.now);
                bench.admits("/", 1) == admitted
            };
            (1..9_999).find(changed).unwrap()
        };
        assert_eq!(seconds_until(100.0, 0), 1 + period * 3 / 4 + 1);
        assert!(seconds_until(0.0, 1).abs_diff(period / 4) <= 2, "{period} s");
    }
}

#[test]
fn gradual_shedding_settles_at_the_threshold_and_then_lets_go() {
    for demand in [90.0, 200.0, 600.0] {
        let mut bench =
            Bench::with(json!({"kind": "cpu", "threshold_percent": 60, "shed": "gradual"}));
        let mut cpu = 0.0;
        let mut step = |_| {
            cpu = (demand * bench.run_cpu(cpu)).min(100.0);
            cpu
        };
        let readings: Vec<f64> = (0..120).map(&mut step).collect();
        assert!(
            readings[80..].iter().all(|cpu| (cpu - 60.0).abs() <= 6.0),
            "{demand}: {readings:?}"
        );
        assert_eq!((0..40).map(|_| bench.run_cpu(10.0)).last(), Some(1.0));
    }
}

#[test]
fn gradual_shedding_never_passes_95_percent() {
    let mut bench = Bench::with(json!({"kind": "heap", "threshold_mb": 100, "shed": "gradual"}));
    let shares: Vec<f64> = (0..100).map(|_| bench.hold_heap(500)).collect();
    assert!(shares[0] > 0.7 && (shares[99] - 0.05).abs() <= 0.011, "{shares:?}");
}

#[test]
fn storage_refuses_while_its_own_store_is_too_full() {
    for (threshold, fullness, admitted) in [
        (90, Some(91.0), 0.0),
        (90, Some(90.0), 1.0),
        (90, None, 1.0),
        (0, Some(99.0), 1.0),
        (100, Some(120.0), 1.0),
    ] {
        let bench = Bench::with(
            json!({"kind": "storage", "store": "jobs", "threshold_percent": threshold}),
        );
        bench.engine.host().record_store("other", Some(99.0), bench.now);
        bench.engine.host().record_store("jobs", fullness, bench.now);
        assert_eq!(
            (bench.admitted_share(), bench.troubles().len()),
            (admitted, fullness.is_none().into())
        );
    }
}
