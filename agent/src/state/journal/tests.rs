//! The journal behind a real engine, on a fake clock.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use serde_json::{Value, json};
use tidegate_shared::description::Description;
use tidegate_shared::digest::{AppKey, KeyDigest};
use tidegate_shared::engine::{Active, Decision};
use tidegate_shared::protocol::FOLD_SECONDS;
use tidegate_shared::rule::Rule;

use super::room::MAX_RECORDS;
use super::*;

const KEY: AppKey = AppKey([7; 16]);
const FLOOD: u32 = MAX_RECORDS + 100;

#[derive(Default)]
struct Bench {
    engine: Engine,
    journal: Journal,
    second: u32,
    /// What a console would hold, by id.
    stored: HashMap<u64, RefusalRecord>,
}

impl Bench {
    /// The rules `a` and `b`, each for the path of its name.
    fn with(limits: Value) -> Self {
        let active = |name: &str| {
            let targets = json!([{"path": format!("/{name}")}]);
            let rule = json!({"name": name, "type": "web", "targets": targets, "limits": limits});
            Active { key: Some(KEY), ..Active::new(name, Rule::from_json(&rule).unwrap()) }
        };
        let engine = Engine::default().with_rules(["a", "b"].map(active), Nanos::ZERO);
        Self { engine, ..Self::default() }
    }

    /// Every user is refused, but for one call of `paying`.
    fn new() -> Self {
        let per = json!({"key": "query.user", "overrides": {"paying": 1}});
        Self::with(json!([{"kind": "rate", "threshold": 0, "period_ms": 86_400_000, "per": per}]))
    }

    fn now(&self) -> Nanos {
        Nanos::seconds(self.second.into())
    }

    fn call(&self, rule: &str, user: impl ToString, address: u32) -> Option<Reference> {
        let (uri, ip) = (format!("/{rule}?user={}", user.to_string()), Ipv4Addr::from(address));
        let description = Description::from_json(&json!({"type": "web", "uri": uri, "ip": ip}));
        let description = description.unwrap();
        let call = description.call();
        let Decision::Refuse(refusal) = self.engine.decide(&call, self.now()) else { return None };
        Some(self.journal.note(&self.engine, &refusal, &call, self.now()))
    }

    fn refuse(&self, rule: &str, user: impl ToString, address: u32) -> Reference {
        self.call(rule, user, address).unwrap()
    }

    /// Ends a second with the console there, and says how many records went.
    fn send(&mut self, is_last: bool) -> usize {
        let uptime_ms = u64::from(self.second) * 1_000;
        let tick = Tick { second: self.second, uptime_ms, is_last };
        let records = self.journal.take_changed(tick, self.now());
        self.second += 1;
        self.stored.extend(records.iter().map(|record| (record.id, record.clone())));
        records.len()
    }

    fn find(&self, reference: Reference) -> &RefusalRecord {
        &self.stored[&reference.to_string().parse::<Reference>().unwrap().record()]
    }

    fn digest(&self, user: &str) -> KeyDigest {
        let rule = self.engine.rules()[0].rule();
        let per = rule.limits.last().unwrap().per().unwrap();
        per.typed(user, &rule.targets[0].place).unwrap().digest(&KEY)
    }

    fn held(&self) -> usize {
        let mut held = 0;
        self.journal.for_each(|_| held += 1);
        held
    }
}

fn address(number: u32) -> KeyDigest {
    KEY.address(IpAddr::V4(number.into()))
}

#[test]
fn repeats_fold_into_one_record_which_each_of_their_references_finds() {
    let mut bench = Bench::new();
    let mut references = HashSet::new();
    for second in 0..3 {
        for number in 0..300 {
            let reference = bench.refuse("a", "kim", number);
            assert_eq!(reference.second(), Some(second));
            assert!(references.insert(reference.to_string()));
        }
        assert_eq!(bench.send(false), 1);
    }
    assert_eq!(bench.send(false), 0);
    let records = references.iter().map(|it| bench.find(it.parse().unwrap()).id);
    assert_eq!(HashSet::<_>::from_iter(records).len(), 1);
    let record = bench.stored.values().next().unwrap();
    assert_eq!((record.count, record.first_ms, record.last_ms), (900, 0, 2_000));
    assert_eq!(record.values, [bench.digest("kim")]);
    assert_eq!(record.addresses, Vec::from_iter((0..8).map(address)));
}

#[test]
fn another_key_rule_or_cause_and_a_later_refusal_have_records_of_their_own() {
    let per = json!({"key": "query.user"});
    let limit = json!({"kind": "rate", "threshold": 1, "ban_ms": 3_600_000, "per": per});
    let mut bench = Bench::with(json!([limit]));
    for (rule, user) in [("a", "kim"), ("a", "lee"), ("b", "kim")] {
        (0..9).for_each(|_| _ = bench.call(rule, user, 1));
    }
    bench.second += FOLD_SECONDS as u32;
    bench.refuse("a", "kim", 1);
    bench.send(false);
    let mut counts = Vec::from_iter(bench.stored.values().map(|record| record.count));
    counts.sort_unstable();
    assert_eq!(counts, [1, 1, 1, 1, 7, 7, 7]);
}

#[test]
fn a_limit_without_per_is_found_by_the_rule_s_other_value_or_else_by_address() {
    let per_user = json!({"kind": "rate", "threshold": 9, "per": {"key": "query.user"}});
    let shut = json!({"kind": "rate", "threshold": 0});
    let mut bench = Bench::with(json!([shut, per_user]));
    let [kim, lee] = ["kim", "lee"].map(|user| bench.refuse("a", user, 1));
    bench.send(false);
    assert_eq!(bench.find(kim).values, [bench.digest("kim")]);
    assert_eq!(bench.find(lee).values, [bench.digest("lee")]);

    let mut bench = Bench::with(json!([shut]));
    let [first, second] = [1, 2].map(|address| bench.refuse("a", "kim", address));
    bench.send(false);
    assert_eq!(bench.find(first).addresses, [address(1)]);
    assert_eq!(bench.find(second).addresses, [address(2)]);
}

#[test]
fn a_quiet_client_s_refusal_is_kept_beside_a_flood_and_sent_at_once() {
    type Flood = fn(u32) -> (&'static str, u32, u32);
    let floods: [(&str, Flood, &str); 5] = [
        ("one key", |_| ("a", 0, 0), "kim"),
        ("one address that rotates keys", |n| ("a", n, 0), "kim"),
        ("one key from many addresses", |n| ("a", 0, n), "kim"),
        ("many keys and addresses on another rule", |n| ("b", n, n), "kim"),
        ("many keys that were never admitted", |n| ("a", n, n), "paying"),
    ];
    for (about, flood, quiet) in floods {
        let mut bench = Bench::new();
        assert!(bench.call("a", "paying", u32::MAX).is_none());
        let references = Vec::from_iter(
            (0..FLOOD).map(flood).map(|(rule, user, ip)| bench.refuse(rule, user, ip)),
        );
        let reference = bench.refuse("a", quiet, u32::MAX);
        assert!(bench.send(false) <= NEW_IN_A_SECOND && bench.held() <= MAX_RECORDS as usize);
        let record = bench.find(reference);
        assert_eq!((&record.values[..], record.count), (&[bench.digest(quiet)][..], 1), "{about}");

        bench.send(true);
        assert!(references.iter().all(|it| bench.stored.contains_key(&it.record())), "{about}");
        let counted: u64 = bench.stored.values().map(|record| record.count).sum();
        assert_eq!(counted, u64::from(FLOOD) + 1, "{about}");
    }
}

#[test]
fn what_finds_no_room_is_counted_in_a_catch_all_until_the_console_has_stored_the_rest() {
    let mut bench = Bench::new();
    let last = (0..2_000).map(|user| bench.refuse("a", user, 1)).fold(None, |_, it| Some(it));
    // An outage of a day frees no room, and adds no record.
    let held = bench.held();
    bench.second += 86_400;
    let later = bench.refuse("a", "kim", 1);
    assert_eq!(
        (bench.held(), later.record(), later.second()),
        (held, last.unwrap().record(), None)
    );

    (0..40).for_each(|_| _ = bench.send(false));
    let record = bench.find(later);
    assert!(record.is_catch_all && record.values.is_empty() && record.addresses.is_empty());
    assert_eq!((record.evidence.threshold, record.count), (None, 2_002 - held as u64));
    assert_eq!((bench.stored.len(), bench.held()), (held, 0));

    let own = bench.refuse("a", "kim", 1);
    bench.send(false);
    assert!(!bench.find(own).is_catch_all);
}

#[test]
fn a_console_gets_again_what_it_lost_however_long_it_was_away() {
    let mut bench = Bench::new();
    bench.refuse("a", "kim", 1);
    bench.send(false);
    let lost = bench.refuse("a", "lee", 1);
    bench.send(false);
    bench.stored.clear();
    bench.second += 3_600;
    bench.journal.resend_from(1);
    assert_eq!(bench.send(false), 1);
    assert_eq!(bench.find(lost).first_ms, 1_000);
}

#[test]
fn without_a_console_a_refusal_has_a_reference_and_no_record() {
    let bench = Bench::new();
    bench.journal.is_off.store(true, Relaxed);
    assert_ne!(bench.refuse("a", "kim", 1), bench.refuse("a", "kim", 1));
    assert_eq!(bench.held(), 0);
}
