//! The engine on a fake clock.

mod adaptive;
mod breakers;
mod calendars;
mod closing;
mod counting;
mod downstream;
mod floods;
mod index;
mod keys;
mod lookups;
mod matching;
mod model;
mod places;
mod queues;
mod readings;
mod records;
mod resets;
mod restarts;
mod spellings;
mod succession;

use std::collections::HashMap;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::description::Description;
use crate::protocol::Counts;
use crate::rule::Rule;

const METERS: [&str; 3] = ["sliding_window", "fixed_window", "token_bucket"];

/// An engine and its clock. A rule's name is also its id, unless it has a description.
struct Bench {
    engine: Engine,
    now: Nanos,
    counters: HashMap<String, Arc<Counters>>,
}

impl Bench {
    fn new(rules: &[Value]) -> Self {
        let mut bench = Self {
            engine: Engine::default(),
            now: Nanos::seconds(1_000),
            counters: HashMap::new(),
        };
        bench.edit(rules);
        bench
    }

    /// One rule, called `all`, with one limit on every path.
    fn with(limit: Value) -> Self {
        Self::new(&[rule("all", "/**", limit)])
    }

    fn edit(&mut self, rules: &[Value]) {
        let active = rules.iter().map(|json| {
            let rule = Rule::from_json(json).unwrap();
            let id =
                if rule.description.is_empty() { &rule.name } else { &rule.description }.clone();
            let counters = self.counters.entry(id.clone()).or_default().clone();
            Active { counters, ..Active::new(id, rule) }
        });
        self.engine = self.engine.with_rules(active, self.now);
    }

    fn edit_limit(&mut self, limit: Value) {
        self.edit(&[rule("all", "/**", limit)]);
    }

    fn pass(&mut self, ms: u64) {
        self.now = self.now + Nanos::millis(ms);
    }

    fn decide(&self, call: &Description) -> Decision<'_> {
        self.engine.decide(&call.call(), self.now)
    }

    fn enter(&self, call: &Description) -> Option<Permit> {
        match self.decide(call) {
            Decision::Admit(permit) => Some(permit),
            Decision::Refuse(_) => None,
            Decision::Wait(_) => panic!("the call was queued"),
        }
    }

    /// How many of a burst of calls are admitted.
    fn admits_calls(&self, call: &Description, burst: usize) -> usize {
        (0..burst).filter_map(|_| self.enter(call)).count()
    }

    fn admits(&self, uri: &str, burst: usize) -> usize {
        self.admits_calls(&get(uri), burst)
    }

    /// Makes a call that gets `status` at once, and says whether it was admitted.
    fn answered(&self, call: &Description, status: u16) -> bool {
        self.enter(call).map(|mut permit| permit.answer(answer(status), self.now)).is_some()
    }

    fn refusal(&self, call: &Description) -> (String, Option<Nanos>) {
        match self.decide(call) {
            Decision::Refuse(refusal) => (refusal.rule.rule().name.clone(), refusal.retry_after),
            _ => panic!("the call was not refused"),
        }
    }

    fn counts(&self, id: &str) -> [u64; 3] {
        let Counts { admitted, refused, would_refuse } = self.counters[id].read();
        [admitted, refused, would_refuse]
    }

    fn troubles(&self) -> Vec<Trouble> {
        self.engine.rules().iter().flat_map(|rule| self.engine.troubles(rule, self.now)).collect()
    }
}

fn rule(name: &str, path: &str, limit: Value) -> Value {
    json!({"name": name, "type": "web", "targets": [{"path": path}], "limits": [limit]})
}

fn with(mut json: Value, more: Value) -> Value {
    json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json
}

fn rate(threshold: u64, options: Value) -> Value {
    with(json!({"kind": "rate", "threshold": threshold}), options)
}

fn per_second(threshold: u64) -> Value {
    rate(threshold, json!({}))
}

fn concurrency(threshold: u64) -> Value {
    json!({"kind": "concurrency", "threshold": threshold})
}

fn monitor(rule: Value) -> Value {
    with(rule, json!({"mode": "monitor"}))
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn get(uri: &str) -> Description {
    request(json!({"uri": uri}))
}

fn request(fields: Value) -> Description {
    Description::from_json(&with(json!({"type": "web", "uri": "/"}), fields)).unwrap()
}

fn answer(status: u16) -> Outcome {
    Outcome { status: Some(status), failed: false }
}

fn ms(ms: u64) -> Option<Nanos> {
    Some(Nanos::millis(ms))
}
