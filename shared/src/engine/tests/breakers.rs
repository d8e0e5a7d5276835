use super::*;
use crate::protocol::BreakerState::{self, Closed, Open, Recovering};

fn breaker(options: Value) -> Value {
    with(json!({"kind": "breaker"}), options)
}

impl Bench {
    fn state(&self) -> BreakerState {
        self.engine.rules()[0].breakers(self.now).next().unwrap().1
    }

    fn after(&self, statuses: &[u16]) -> BreakerState {
        statuses.iter().for_each(|status| assert!(self.answered(&get("/"), *status)));
        self.state()
    }

    /// A breaker that has been open for as long as it should.
    fn recovering(options: Value) -> Self {
        let mut bench = Self::with(breaker(with(json!({"error_percent": 50}), options)));
        assert_eq!(bench.after(&[500; 5]), Open);
        bench.pass(10_000);
        bench
    }
}

#[test]
fn it_opens_above_its_threshold_and_never_on_too_few_calls() {
    for (options, statuses, state) in [
        (json!({"error_percent": 50}), &[500, 500, 500, 500][..], Closed),
        (json!({"error_percent": 50}), &[200, 200, 200, 500, 500, 500], Closed),
        (json!({"error_percent": 50}), &[500, 500, 500, 200, 200], Open),
        (json!({"error_percent": 100}), &[500; 5], Open),
        (json!({"error_percent": 100}), &[200, 500, 500, 500, 500, 500], Closed),
        (json!({"error_count": 2}), &[200, 200, 200, 500, 500], Closed),
        (json!({"error_count": 2}), &[200, 200, 500, 500, 500], Open),
        (json!({"error_count": 0, "min_calls": 1}), &[404, 429], Closed),
        (json!({"error_count": 0, "min_calls": 1}), &[404, 500], Open),
        (json!({"error_count": 0, "min_calls": 1, "error_statuses": [429]}), &[500], Closed),
        (json!({"error_count": 0, "min_calls": 1, "error_statuses": [429]}), &[429], Open),
    ] {
        assert_eq!(
            Bench::with(breaker(options.clone())).after(statuses),
            state,
            "{options} {statuses:?}"
        );
    }
}

#[test]
fn errors_older_than_the_period_are_forgotten() {
    let mut bench = Bench::with(breaker(json!({"error_count": 4})));
    bench.after(&[500; 4]);
    bench.pass(10_000);
    assert_eq!(bench.after(&[500, 200, 200, 200, 200]), Closed);
}

#[test]
fn slow_calls_open_it_even_if_their_callers_gave_up() {
    for (took, outcome, state) in
        [(500, Some(200), Closed), (501, Some(200), Open), (500, None, Closed), (501, None, Open)]
    {
        let mut bench =
            Bench::with(breaker(json!({"slow_percent": 80, "slow_ms": 500, "error_count": 0})));
        let permits: Vec<Permit> = (0..5).filter_map(|_| bench.enter(&get("/"))).collect();
        bench.pass(took);
        for mut permit in permits {
            match outcome {
                Some(status) => permit.answer(answer(status), bench.now),
                None => permit.abandon(bench.now),
            }
        }
        assert_eq!(bench.state(), state, "{took} ms, {outcome:?}");
    }
}

#[test]
fn a_single_probe_decides() {
    for (status, state) in [(200, Closed), (500, Open)] {
        let bench = Bench::recovering(json!({}));
        let mut probe = bench.enter(&get("/")).unwrap();
        assert_eq!(bench.admits("/", 9), 0);
        probe.answer(answer(status), bench.now);
        assert_eq!(bench.state(), state);
    }
}

#[test]
fn a_probe_that_is_refused_abandoned_or_endless_is_made_again() {
    let mut bench = Bench::recovering(json!({}));
    bench.edit(&[
        rule("all", "/**", breaker(json!({"error_percent": 50}))),
        rule("wall", "/wall", per_second(0)),
    ]);
    assert_eq!(bench.refusal(&get("/wall")).0, "wall");
    bench.enter(&get("/")).expect("after a refused probe").abandon(bench.now);
    let _endless = bench.enter(&get("/")).expect("after an abandoned probe");
    bench.pass(10_000);
    assert_eq!(bench.after(&[200]), Closed);
}

#[test]
fn three_phases_admit_a_third_then_two_thirds_then_all() {
    let bench = Bench::recovering(json!({"phases": 3}));
    for (phase, admitted) in [(1, 100), (2, 200), (3, 300)] {
        assert_eq!(bench.state(), Recovering { phase, phases: 3 });
        let permits: Vec<Permit> = (0..300).filter_map(|_| bench.enter(&get("/"))).collect();
        assert_eq!(permits.len(), admitted);
        permits.into_iter().for_each(|mut permit| permit.answer(answer(200), bench.now));
    }
    assert_eq!(bench.state(), Closed);
}

#[test]
fn a_bad_phase_opens_it_again() {
    let mut bench = Bench::recovering(json!({"phases": 3}));
    bench.edit_limit(breaker(json!({"error_count": 50, "phases": 3})));
    assert_eq!((0..15).filter(|_| bench.answered(&get("/"), 500)).count(), 5);
    assert_eq!(bench.refusal(&get("/")).1, ms(10_000));
}

#[test]
fn a_call_from_an_earlier_state_changes_nothing() {
    let mut bench = Bench::with(breaker(json!({"error_percent": 50})));
    let mut straggler = bench.enter(&get("/")).unwrap();
    bench.after(&[500; 5]);
    bench.pass(10_000);
    assert_eq!(bench.state(), Recovering { phase: 1, phases: 1 });
    straggler.answer(answer(200), bench.now);
    assert_eq!(bench.state(), Recovering { phase: 1, phases: 1 });
}
