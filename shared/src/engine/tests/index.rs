//! The index must find exactly the targets that a look at each one would.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::*;

/// Too long for the trie to hold inline.
const LONG: &str = "a-segment-of-more-than-twenty-four-bytes";

fn path(segments: &[&'static str]) -> impl Strategy<Value = String> + use<> {
    let segments = prop::collection::vec(select(segments.to_vec()), 0..3);
    segments.prop_map(|segments| format!("/{}", segments.join("/")))
}

fn target() -> impl Strategy<Value = Value> {
    let methods = subsequence(vec!["GET", "HEAD", "POST", "OPTIONS", "PURGE"], 0..3);
    let parts = (
        path(&["a", "A", "b", "*", "a*", "*B", "a*-*s", LONG]),
        select(vec!["", "/**"]),
        methods,
        any::<bool>(),
    );
    parts.prop_map(|(path, rest, methods, case_sensitive)| {
        json!({"path": path + rest, "methods": methods, "case_sensitive": case_sensitive})
    })
}

fn call() -> impl Strategy<Value = Value> {
    let methods = vec!["GET", "get", "HEAD", "POST", "PUT", "OPTIONS", "PURGE", "TRACE"];
    let query = select(vec!["", "", "?_method=post", "?_method=purge"]);
    (path(&["a", "A", "b", "c", "Ab", "a%2Fb", "..", LONG]), query, select(methods))
        .prop_map(|(path, query, method)| json!({"uri": path + query, "method": method}))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_index_finds_what_a_look_at_every_rule_finds(
        targets in prop::collection::vec(target(), 1..20),
        calls in prop::collection::vec(call(), 20),
    ) {
        let rules = targets.iter().enumerate().map(|(number, target)| {
            with(rule(&format!("r{number}"), "/", per_second(0)), json!({"targets": [target]}))
        });
        let engine = Bench::new(&Vec::from_iter(rules)).engine;
        for description in calls.into_iter().map(request) {
            let call = description.call();
            let expected = (0..).zip(engine.rules()).filter_map(|(position, running)| {
                running.rule().targets[0].place.matches(&call).then_some(position)
            });
            let mut found = Candidates::new();
            engine.index.find(&call, &engine.rules, &mut found);
            let found = found.into_iter().map(|candidate| candidate.rule);
            prop_assert_eq!(Vec::from_iter(found), Vec::<u32>::from_iter(expected));
        }
    }
}
