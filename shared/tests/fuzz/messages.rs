//! The push protocol. What a keeper and a machine say to each other is also acted on.

use std::fmt::Debug;
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tidegate_shared::engine::{Decision, Engine};
use tidegate_shared::keeper::Pool;
use tidegate_shared::protocol::cluster::{Census, Grant, Reply, Request};
use tidegate_shared::protocol::{ToAgent, ToConsole};
use tidegate_shared::rule::Rule;
use tidegate_shared::time::Nanos;

use crate::fuzzer::{fuzz, samples};
use crate::support::*;

#[test]
fn fuzz_messages_to_an_agent() {
    fuzz(1_000, &samples(include_str!("samples/to-agent.json")), |input| {
        match round_trip(input) {
            None | Some(ToAgent::Unknown) => return false,
            Some(ToAgent::Grant { reply, .. }) => hear(Some(&reply), &Census::default()),
            Some(ToAgent::Census(census)) => hear(None, &census),
            Some(ToAgent::Canary(canary)) => {
                drop(Rule::from_json(&canary.rule).inspect_err(assert_explained));
            }
            Some(_) => {}
        }
        true
    });
}

#[test]
fn fuzz_messages_to_the_console() {
    fuzz(1_000, &samples(include_str!("samples/to-console.json")), |input| {
        match round_trip(input) {
            None | Some(ToConsole::Unknown) => return false,
            Some(ToConsole::Lease { request, .. }) if request.is_sound() => serve(*request),
            Some(_) => {}
        }
        true
    });
}

#[test]
fn an_absurd_grant_gives_a_machine_no_more_than_it_asked_for() {
    let limit = json!({"kind": "rate", "threshold": 10, "scope": "cluster"});
    let rule = json!({"name": "a", "type": "web", "targets": [{"path": "/**"}], "limits": [limit]});
    let engine = engine_after(&Engine::default(), &[Rule::from_json(&rule).unwrap()]);
    let grant = Grant { permits: u64::MAX, used: 1, used_ms: u64::MAX, ..Grant::default() };
    let reply = Reply { epoch: 7, grants: vec![grant], ..Reply::default() };
    let (member, call) = (engine.members().next().unwrap(), SAMPLE_CALLS[0].call());
    member.settle(&member.request(false, START), Some(&reply), START);

    let _waiting = engine.decide(&call, START);
    let request = member.request(false, START);
    member.settle(&request, Some(&reply), START);
    let admitted = (0..100).filter(|_| matches!(engine.decide(&call, START), Decision::Admit(_)));
    assert!(admitted.count() as u64 <= request.asks[0].want);
}

fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(input: &[u8]) -> Option<T> {
    let message: T = serde_json::from_slice(input).ok()?;
    let again: T = serde_json::from_str(&serde_json::to_string(&message).unwrap()).unwrap();
    assert_eq!(again, message);
    Some(message)
}

/// A machine with every shared sample rule gets the same reply to each of its requests.
fn hear(reply: Option<&Reply>, census: &Census) {
    static SHARED: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        let all: Vec<Rule> = serde_json::from_str(RULES).unwrap();
        all.into_iter().filter(|rule| rule.limits.iter().any(|it| it.is_shared())).collect()
    });
    let (engine, mut now) = (engine_after(&Engine::default(), &SHARED), START);
    // The last exchange fails, so that the fallback runs on what the others left behind.
    for (ms, reply) in [(0, reply), (1, reply), (1, reply), (300, reply), (1, None), (1, None)] {
        now = now + Nanos::millis(ms);
        let _waiting = Vec::from_iter(SAMPLE_CALLS.iter().map(|it| engine.decide(&it.call(), now)));
        for member in engine.members() {
            member.membership().on_census(census);
            let request = member.request(false, now);
            assert!(request.is_sound());
            member.settle(&request, reply, now);
        }
    }
}

/// The keeper never grants more than is asked for, or than a budget holds.
fn serve(mut request: Request) {
    let (mut pool, mut now) = (Pool::default(), 1_800_000_000_000);
    for (machine, ms) in [("a", 0), ("a", 1), ("b", 1), ("a", 20_000), ("b", 700_000)] {
        now += ms;
        let reply = pool.answer(machine, &request, now);
        assert!([0, request.asks.len()].contains(&reply.grants.len()));
        for (ask, grant) in request.asks.iter().zip(&reply.grants) {
            // It counts in floats, which round the largest numbers.
            assert!(grant.permits as f64 <= ask.want.min(ask.capacity) as f64, "{grant:?}");
        }
        request.epoch = reply.epoch;
        pool.sweep(now);
        let saved = pool.take_unsaved(usize::MAX).into_iter().flat_map(|budget| budget.spent);
        let (pauses, amounts): (Vec<_>, Vec<_>) = saved.map(|it| it.1).partition(|it| *it == -1.0);
        // That amount marks a pause.
        assert!(pauses.len() <= request.pauses.len(), "{pauses:?}");
        amounts.iter().for_each(|amount| assert!(amount.is_finite() && *amount >= 0.0, "{amount}"));
    }
}
