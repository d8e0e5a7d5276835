//! Detection against a simulated service, with random arrivals and a queue for its workers.

use fastrand::Rng;

use super::detect::{Load, Slowdown, find};

const SEEDS: u64 = 10;

/// How the service and its clients behave for some seconds.
#[derive(Clone, Copy)]
struct Stretch {
    seconds: usize,
    per_second: f64,
    workers: usize,
    work_ms: f64,
    /// The share of the calls that take 40 times as long.
    heavy: f64,
    /// Clients give up after this many seconds.
    patience: f64,
    /// A call that would wait more seconds than this gets an error at once.
    longest_wait: f64,
}

/// 60% of the capacity.
const USUAL: Stretch = Stretch {
    seconds: 40,
    per_second: 120.0,
    workers: 8,
    work_ms: 40.0,
    heavy: 0.0,
    patience: f64::INFINITY,
    longest_wait: f64::INFINITY,
};
const FLOOD: Stretch = Stretch { seconds: 10, per_second: 400.0, ..USUAL };
const HALVED: Stretch = Stretch { seconds: 10, workers: 4, ..USUAL };

fn simulate(seed: u64, stretches: &[Stretch]) -> Vec<Load> {
    let seconds = stretches.iter().map(|it| it.seconds).sum::<usize>() as i64;
    let mut steps =
        Vec::from_iter((0..seconds).map(|at| Load { at, seconds: 1.0, ..Load::default() }));
    let (mut random, mut free_at, mut end) = (Rng::with_seed(seed), [0.0_f64; 64], 0.0);
    for stretch in stretches {
        let mut now = end;
        end += stretch.seconds as f64;
        loop {
            now -= (1.0 - random.f64()).ln() / stretch.per_second;
            if now >= end {
                break;
            }
            steps[now as usize].admitted += 1.0;
            let worker =
                free_at[..stretch.workers].iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
            let is_error = *worker - now > stretch.longest_wait;
            let weight = if random.f64() < stretch.heavy { 40.0 } else { 0.5 + random.f64() };
            if !is_error {
                *worker = worker.max(now) + weight * stretch.work_ms / 1e3;
            }
            let latency = if is_error { 0.0 } else { *worker - now };
            let step = steps.get_mut((now + latency) as usize);
            if let Some(step) = step.filter(|_| latency < stretch.patience) {
                step.answered += 1.0;
                step.errors += f64::from(is_error);
                step.busy_seconds += latency;
            }
        }
    }
    steps
}

/// What is found at the end, for each seed.
#[track_caller]
fn found(stretches: &[Stretch]) -> Vec<Slowdown> {
    let all = (0..SEEDS).map(|seed| find(simulate(seed, stretches).into_iter()));
    all.collect::<Option<_>>().expect("a slowdown with every seed")
}

#[track_caller]
fn assert_never_found(stretches: &[Stretch]) {
    for seed in 0..SEEDS {
        let steps = simulate(seed, stretches);
        let first = (0..=steps.len()).find_map(|end| find(steps[..end].iter().copied()));
        assert!(first.is_none(), "seed {seed}: {first:?}");
    }
}

#[test]
fn a_flood_that_slows_the_service_is_found_with_its_start_and_both_levels() {
    for slowdown in found(&[USUAL, FLOOD]) {
        let (before, now) = slowdown.latencies_ms().unwrap();
        assert!((38.0..48.0).contains(&before) && now > 2_000.0, "{slowdown:?}");
        assert!((110.0..130.0).contains(&slowdown.before.per_second()), "{slowdown:?}");
        assert!((370.0..430.0).contains(&slowdown.now.per_second()), "{slowdown:?}");
        assert!((40..=41).contains(&slowdown.since) && slowdown.has_more_load());
    }
}

#[test]
fn a_flood_is_found_though_the_service_still_answers_every_call() {
    let crowded = Stretch { workers: 64, work_ms: 120.0, ..FLOOD };
    assert!(found(&[USUAL, crowded]).iter().all(|it| it.has_more_load() && !it.falls_behind()));
}

#[test]
fn a_loss_of_capacity_under_steady_load_is_found_whether_calls_queue_or_fail() {
    let halved = Stretch { seconds: 20, ..HALVED };
    for halved in [halved, Stretch { longest_wait: 0.3, ..halved }] {
        for slowdown in found(&[USUAL, halved]) {
            assert!(!slowdown.has_more_load(), "{slowdown:?}");
            assert!(slowdown.now.in_flight() > slowdown.before.in_flight() * 3.0, "{slowdown:?}");
        }
    }
}

#[test]
fn overload_is_found_when_clients_give_up_and_only_quick_errors_have_a_latency() {
    for trouble in [FLOOD, Stretch { seconds: 30, ..HALVED }] {
        for longest_wait in [f64::INFINITY, 2.0] {
            for slowdown in found(&[USUAL, Stretch { patience: 1.0, longest_wait, ..trouble }]) {
                assert!(slowdown.falls_behind() && slowdown.latencies_ms().is_none());
                assert!(slowdown.now.unserved() > 0.9, "{slowdown:?}");
            }
        }
    }
}

#[test]
fn a_long_overload_never_becomes_the_earlier_level() {
    for slowdown in found(&[USUAL, Stretch { seconds: 600, longest_wait: 0.5, ..HALVED }]) {
        assert!(slowdown.latencies_ms().unwrap().0 < 50.0 && slowdown.since < 50, "{slowdown:?}");
    }
}

#[test]
fn a_slowdown_ends_with_its_cause_and_the_next_is_found_on_its_own() {
    let flood = Stretch { seconds: 100, longest_wait: 0.5, ..FLOOD };
    let calm = Stretch { seconds: 6, ..USUAL };
    for after in [calm, Stretch { seconds: 20, per_second: 0.01, ..USUAL }] {
        assert!(find(simulate(1, &[USUAL, flood, after]).into_iter()).is_none());
    }
    for slowdown in found(&[USUAL, flood, calm, Stretch { seconds: 20, ..HALVED }]) {
        assert!(slowdown.since >= 146 && !slowdown.has_more_load(), "{slowdown:?}");
    }
}

#[test]
fn a_rise_in_load_that_leaves_latency_alone_is_no_slowdown() {
    assert_never_found(&[USUAL, Stretch { seconds: 30, workers: 64, ..FLOOD }]);
}

#[test]
fn noise_and_a_few_heavy_calls_are_no_slowdown() {
    for (per_second, heavy) in [(3.0, 0.03), (6.0, 0.03), (3.0, 0.1), (20.0, 0.1), (200.0, 0.1)] {
        let uneven = Stretch { per_second, workers: 64, work_ms: 10.0, heavy, ..USUAL };
        let busier = Stretch { per_second: per_second * 2.0, ..uneven };
        assert_never_found(&[uneven, uneven, busier, busier]);
    }
}

#[test]
fn a_flood_of_a_small_service_is_found() {
    let small = Stretch { seconds: 120, per_second: 4.0, workers: 2, work_ms: 300.0, ..USUAL };
    found(&[small, Stretch { seconds: 30, per_second: 9.0, ..small }]);
}

#[test]
fn a_tiny_sample_is_no_slowdown() {
    let rare = Stretch { seconds: 200, per_second: 0.3, ..USUAL };
    assert_never_found(&[rare, rare, Stretch { per_second: 0.7, work_ms: 2_000.0, ..rare }]);
    assert_never_found(&[Stretch { seconds: 1, ..USUAL }, Stretch { seconds: 4, ..FLOOD }]);
}

#[test]
fn a_brief_burst_is_no_slowdown() {
    assert_never_found(&[USUAL, Stretch { seconds: 1, per_second: 300.0, ..USUAL }, USUAL]);
}

#[test]
fn a_slower_dependency_with_workers_to_spare_is_no_overload_and_becomes_the_new_level() {
    let slower = Stretch { seconds: 80, workers: 64, work_ms: 160.0, ..USUAL };
    assert_never_found(&[USUAL, slower, Stretch { seconds: 20, per_second: 200.0, ..slower }]);
}

#[test]
fn calls_whose_answers_agents_never_see_are_no_slowdown() {
    assert_never_found(&[USUAL, FLOOD].map(|it| Stretch { patience: 0.0, ..it }));
    let mut steps = simulate(1, &[USUAL, Stretch { seconds: 10, ..USUAL }]);
    steps[40..].iter_mut().for_each(|step| step.admitted += FLOOD.per_second);
    assert!(find(steps.into_iter()).is_none());
}
