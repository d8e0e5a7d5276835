use super::*;

fn queue(threshold: u64, max_wait_ms: u64) -> Value {
    rate(threshold, json!({"algorithm": "queue", "max_wait_ms": max_wait_ms}))
}

/// A call's wait, or `None` for a refusal.
fn wait_of(decision: &Decision) -> Option<Nanos> {
    match decision {
        Decision::Admit(_) => ms(0),
        Decision::Wait(waiting) => Some(waiting.wait),
        Decision::Refuse(_) => None,
    }
}

impl Bench {
    fn line_up(&self, count: usize) -> Vec<Waiting> {
        let waiting =
            |decision| if let Decision::Wait(waiting) = decision { Some(waiting) } else { None };
        (0..count).filter_map(|_| waiting(self.decide(&get("/")))).collect()
    }

    fn resume(&self, line: Vec<Waiting>) -> Vec<Option<Nanos>> {
        let call = get("/");
        let decisions: Vec<_> = line
            .into_iter()
            .map(|waiting| self.engine.resume(waiting, &call.call(), self.now))
            .collect();
        decisions.iter().map(wait_of).collect()
    }

    /// One caller who calls again as soon as it is through, on a timer of whole milliseconds.
    fn calls_in(&mut self, seconds: u64) -> u64 {
        let (call, end, mut through) = (get("/"), self.now + Nanos::seconds(seconds), 0);
        let mut waiting = None;
        while self.now < end {
            let decision = match waiting.take() {
                Some(waiting) => self.engine.resume(waiting, &call.call(), self.now),
                None => self.decide(&call),
            };
            match decision {
                Decision::Admit(_) => through += 1,
                Decision::Wait(place) => waiting = Some(place),
                Decision::Refuse(_) => panic!("a lone caller was refused"),
            }
            self.pass(waiting.as_ref().map_or(0, |waiting| waiting.wait.0.div_ceil(1_000_000) + 1));
        }
        through
    }
}

#[test]
fn a_burst_gets_one_through_and_five_queued() {
    let bench = Bench::with(queue(5, 1_000));
    let burst: Vec<Decision> = (0..8).map(|_| bench.decide(&get("/"))).collect();
    let waits: Vec<_> = burst.iter().map(wait_of).collect();
    assert_eq!(waits, [ms(0), ms(200), ms(400), ms(600), ms(800), ms(1_000), None, None]);
}

#[test]
fn the_rate_holds_whatever_the_gap_and_however_coarse_the_timer() {
    for (threshold, period_ms, seconds) in [(1_500, 1_000, 2), (5_000, 1_000, 2), (1, 5_000, 500)] {
        let limit = with(queue(threshold, 5_000), json!({"period_ms": period_ms}));
        let (through, expected) =
            (Bench::with(limit).calls_in(seconds), threshold * seconds * 1_000 / period_ms);
        assert!(through.abs_diff(expected) * 200 <= expected, "{through} calls, not {expected}");
    }
}

#[test]
fn a_queue_warms_up_too() {
    let mut bench = Bench::with(with(queue(100, 1_000), json!({"warmup_ms": 10_000})));
    let seconds: Vec<u64> = (0..12).map(|_| bench.calls_in(1)).collect();
    let curve = [35, 35, 38, 40, 43, 47, 52, 57, 68, 86, 100, 100];
    assert!(seconds.iter().zip(curve).all(|(got, want)| got.abs_diff(want) <= 4), "{seconds:?}");
}

#[test]
fn new_callers_do_not_wait_behind_those_that_hung_up() {
    let bench = Bench::with(queue(10, 2_000));
    let mut line = bench.line_up(12);
    let last = line.pop();
    drop(line);
    let newcomers = bench.line_up(2);
    assert_eq!(bench.resume(newcomers), [ms(100), ms(200)]);
    drop(last);
    assert_eq!(bench.resume(bench.line_up(1)), [ms(100)]);
}

#[test]
fn a_change_of_rules_strands_nobody() {
    for (rules, waits) in [
        (vec![], [ms(0); 3]),
        (vec![monitor(rule("all", "/**", queue(1, 3_000)))], [ms(0); 3]),
        (vec![rule("all", "/other", queue(1, 3_000))], [ms(0); 3]),
        (vec![rule("all", "/**", per_second(2))], [ms(0), ms(0), None]),
        (vec![rule("all", "/**", queue(100, 3_000))], [ms(5), ms(15), ms(25)]),
        (vec![rule("all", "/**", queue(1, 2_000))], [ms(500), ms(1_500), None]),
        (vec![rule("all", "/**", queue(0, 3_000))], [None; 3]),
    ] {
        let mut bench = Bench::with(queue(1, 3_000));
        let line = bench.line_up(4);
        bench.pass(500);
        bench.edit(&rules);
        assert_eq!(bench.resume(line), waits, "{rules:?}");
    }
}

#[test]
fn a_queued_call_takes_its_other_limits_when_it_leaves() {
    let places = rule("places", "/**", concurrency(1));
    let mut bench = Bench::new(&[rule("line", "/", queue(10, 1_000)), places]);
    let mut line = bench.line_up(3);
    let other = bench.enter(&get("/other")).expect("waiting calls hold no place");
    bench.pass(100);
    assert_eq!(bench.resume(vec![line.remove(0)]), [None]);
    drop(other);
    bench.pass(100);
    assert_eq!(bench.resume(line), [ms(0)]);
    assert_eq!((bench.counts("line"), bench.counts("places")), ([2, 0, 0], [3, 1, 0]));
}

#[test]
fn waiting_calls_are_bounded() {
    let bench = Bench::with(queue(100_000, 1_000));
    let line = bench.line_up(MAX_WAITING_CALLS as usize + 50);
    assert_eq!((line.len() as u64, bench.counts("all")), (MAX_WAITING_CALLS, [1, 49, 0]));
    drop(line);
    assert_eq!(bench.line_up(1).len(), 1);
}

#[test]
fn each_key_has_a_queue_of_its_own() {
    let bench = Bench::with(with(queue(5, 1_000), json!({"per": {"key": "query.user"}})));
    let burst = ["a", "a", "b", "a", "b"].map(|user| bench.decide(&get(&format!("/?user={user}"))));
    assert_eq!(burst.each_ref().map(wait_of), [ms(0), ms(200), ms(0), ms(400), ms(200)]);
}
