//! Random rules, calls and edits, checked against plain models that remember every call.

use proptest::prelude::*;

use super::*;

const USERS: usize = 3;

#[derive(Debug, Clone)]
enum Event {
    Call { user: usize, cost: u64, narrow: bool, fails: bool },
    Pass(u64),
    EndOldest,
    Edit { rule: usize, threshold: u64 },
}

#[derive(Debug, Clone)]
struct Setup {
    kind: &'static str,
    threshold: u64,
    period: u64,
    keyed: bool,
    ban: u64,
}

/// One budget, in milliseconds.
#[derive(Default, Clone)]
struct Ledger {
    admitted: Vec<(u64, u64)>,
    window_start: Option<u64>,
    /// What a bucket lacks, in thousandths of a call for each second of its period.
    lacking: u64,
    in_flight: u64,
    banned_until: u64,
}

impl Setup {
    fn limit(&self) -> Value {
        let per = json!({"per": self.keyed.then(|| json!({"key": "query.user"}))});
        match self.kind {
            "concurrency" => with(concurrency(self.threshold), per),
            algorithm => {
                let options = json!({"algorithm": algorithm, "period_ms": self.period, "cost": "query.n", "ban_ms": self.ban});
                rate(self.threshold, with(options, per))
            }
        }
    }

    fn has_room(&self, ledger: &Ledger, cost: u64, now: u64) -> bool {
        let since = |start: u64| {
            ledger.admitted.iter().filter(|(at, _)| *at >= start).map(|(_, cost)| cost).sum::<u64>()
        };
        match self.kind {
            "sliding_window" => {
                since((now + 1).saturating_sub(self.period)) + cost <= self.threshold
            }
            "fixed_window" => {
                ledger.window_start.filter(|start| now < start + self.period).map_or(0, since)
                    + cost
                    <= self.threshold
            }
            "token_bucket" => ledger.lacking + cost * self.period <= self.threshold * self.period,
            _ => ledger.in_flight < self.threshold,
        }
    }
}

fn setup() -> impl Strategy<Value = Setup> {
    let kinds =
        prop::sample::select(vec!["sliding_window", "fixed_window", "token_bucket", "concurrency"]);
    (kinds, 0..12u64, 1..=3u64, any::<bool>(), prop::sample::select(vec![0, 0, 700])).prop_map(
        |(kind, threshold, seconds, keyed, ban)| Setup {
            kind,
            threshold,
            period: seconds * 1_000,
            keyed,
            ban: if kind == "concurrency" { 0 } else { ban },
        },
    )
}

fn events(pause: impl Strategy<Value = u64> + 'static) -> impl Strategy<Value = Vec<Event>> {
    let call = (0..USERS, 1..4u64, any::<bool>(), any::<bool>())
        .prop_map(|(user, cost, narrow, fails)| Event::Call { user, cost, narrow, fails });
    let event = prop_oneof![
        12 => call,
        4 => pause.prop_map(Event::Pass),
        3 => Just(Event::EndOldest),
        1 => (0..2usize, 0..12u64).prop_map(|(rule, threshold)| Event::Edit { rule, threshold }),
    ];
    prop::collection::vec(event, 0..150)
}

proptest! {
    #![proptest_config(seeded(128))]

    /// Time moves in steps wider than a sliding window's groups, where its answers are exact.
    #[test]
    fn two_overlapping_rules_decide_as_the_model_does(
        mut setups in [setup(), setup()],
        events in events((1..12u64).prop_map(|steps| steps * 100)),
    ) {
        let rules = |setups: &[Setup; 2]| [rule("broad", "/**", setups[0].limit()), rule("narrow", "/narrow", setups[1].limit())];
        let (mut bench, mut now) = (Bench::new(&rules(&setups)), 0);
        let mut ledgers = [(); 2].map(|()| vec![Ledger::default(); USERS]);
        let mut open = std::collections::VecDeque::new();
        for event in events {
            match event {
                Event::Call { user, cost, narrow, .. } => {
                    let met: Vec<(usize, usize)> = (0..=usize::from(narrow)).map(|rule| (rule, user * usize::from(setups[rule].keyed))).collect();
                    let mut passes = true;
                    for &(rule, key) in &met {
                        let (setup, ledger) = (&setups[rule], &mut ledgers[rule][key]);
                        if now < ledger.banned_until {
                            passes = false;
                        } else if !setup.has_room(ledger, cost, now) {
                            (passes, ledger.banned_until) = (false, now + setup.ban);
                        }
                    }
                    let permit = bench.enter(&get(&format!("/{}?user={user}&n={cost}", if narrow { "narrow" } else { "" })));
                    prop_assert_eq!(permit.is_some(), passes);
                    for &(rule, key) in met.iter().filter(|_| passes) {
                        let (period, ledger) = (setups[rule].period, &mut ledgers[rule][key]);
                        ledger.admitted.push((now, cost));
                        ledger.window_start = ledger.window_start.filter(|start| now < start + period).or(Some(now));
                        ledger.lacking += cost * period;
                        ledger.in_flight += 1;
                    }
                    open.extend(permit.map(|permit| (permit, met)));
                }
                Event::Pass(ms) => {
                    bench.pass(ms);
                    now += ms;
                    for (setup, ledgers) in setups.iter().zip(&mut ledgers) {
                        ledgers.iter_mut().for_each(|ledger| ledger.lacking = ledger.lacking.saturating_sub(ms * setup.threshold));
                    }
                    bench.engine.maintain(bench.now);
                }
                Event::EndOldest => {
                    for (rule, key) in open.pop_front().into_iter().flat_map(|(_, met)| met) {
                        ledgers[rule][key].in_flight -= 1;
                    }
                }
                Event::Edit { rule, threshold } => {
                    setups[rule].threshold = threshold;
                    ledgers[rule].iter_mut().for_each(|ledger| ledger.lacking = ledger.lacking.min(threshold * setups[rule].period));
                    bench.edit(&rules(&setups));
                }
            }
        }
    }

    #[test]
    fn a_sliding_window_is_never_over_and_never_much_late(threshold in 1..40u64, events in events(0..60u64)) {
        let (mut bench, mut now) = (Bench::with(rate(threshold, json!({"cost": "query.n"}))), 2_000);
        let mut admitted: Vec<(u64, u64)> = Vec::new();
        for event in events {
            if let Event::Pass(ms) = event {
                bench.pass(ms);
                now += ms;
            } else if let Event::Call { cost, .. } = event {
                let within = |span| cost + admitted.iter().filter(|(at, _)| at + span > now).map(|(_, cost)| cost).sum::<u64>();
                if bench.admits(&format!("/?n={cost}"), 1) == 1 {
                    prop_assert!(within(1_000) <= threshold);
                    admitted.push((now, cost));
                } else {
                    prop_assert!(within(1_030) > threshold);
                }
            }
        }
    }

    #[test]
    fn queued_calls_leave_evenly_and_in_time_whoever_hangs_up(events in events(0..40u64)) {
        const GAP: u64 = 10;
        let mut bench = Bench::with(rate(1_000 / GAP, json!({"algorithm": "queue", "max_wait_ms": 100})));
        let (call, mut now) = (get("/"), 0);
        let (mut line, mut left): (Vec<(u64, Waiting)>, Vec<u64>) = Default::default();
        for event in events.into_iter().chain([Event::Pass(100)]) {
            match event {
                Event::Call { .. } => match bench.decide(&call) {
                    Decision::Admit(_) => left.push(now),
                    Decision::Wait(waiting) => line.push((now, waiting)),
                    Decision::Refuse(_) => prop_assert!(!line.is_empty()),
                },
                Event::Pass(ms) => for _ in 0..ms {
                    bench.pass(1);
                    now += 1;
                    for (came, waiting) in std::mem::take(&mut line) {
                        match bench.engine.resume(waiting, &call.call(), bench.now) {
                            Decision::Admit(_) => left.push(now),
                            Decision::Wait(waiting) if now < came + 100 => line.push((came, waiting)),
                            _ => prop_assert!(false, "a call that came at {came} is not through at {now}"),
                        }
                    }
                },
                Event::EndOldest | Event::Edit { .. } => drop((!line.is_empty()).then(|| line.remove(line.len() / 2))),
            }
        }
        prop_assert!(line.is_empty() && left.windows(2).all(|pair| pair[1] - pair[0] >= GAP), "{left:?}");
    }

    #[test]
    fn a_breaker_decides_as_the_model_does(percent in 0..=100usize, min_calls in 1..8usize, events in events((1..8u64).prop_map(|steps| steps * 100))) {
        let limit = json!({"kind": "breaker", "error_percent": percent, "min_calls": min_calls, "period_ms": 2_000, "open_ms": 900});
        let (mut bench, mut now) = (Bench::with(limit), 0);
        let (mut calls, mut opened): (Vec<(u64, bool)>, Option<u64>) = Default::default();
        for event in events {
            if let Event::Pass(ms) = event {
                bench.pass(ms);
                now += ms;
            } else if let Event::Call { fails, .. } = event {
                let admits = opened.is_none_or(|opened| now >= opened + 900);
                prop_assert_eq!(bench.answered(&get("/"), if fails { 500 } else { 200 }), admits);
                if opened.is_none() {
                    calls.retain(|(at, _)| at + 2_000 > now);
                    calls.push((now, fails));
                    let errors = calls.iter().filter(|(_, failed)| *failed).count();
                    let is_over = errors == calls.len() || errors * 100 > percent * calls.len();
                    opened = (calls.len() >= min_calls && is_over).then_some(now);
                } else if admits {
                    (calls, opened) = (Vec::new(), fails.then_some(now));
                }
            }
        }
    }
}
