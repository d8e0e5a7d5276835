//! The rule that keeps an app up under overload, fitted to the calls that the app has had.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tidegate_shared::protocol::Busy;
use tidegate_shared::rule::{CallType, Rule};
use tidegate_shared::traffic::split_flow;

use super::calls::SourceKind;
use crate::fleet::Hub;
use crate::traffic::{Lists, Ranking, Series};

/// Few enough to check by eye.
const MAX_CRITICAL: usize = 8;
const MAX_INTERFACES: usize = 20;
/// How many of the latest seconds show what is flooding.
const FLOOD_SECONDS: usize = 10;

/// The routes and methods that an app has had calls to, in up to an hour.
#[derive(Default)]
pub(crate) struct Endpoints {
    web: Vec<Endpoint>,
    /// Those that no web rule can match.
    methods: Vec<Endpoint>,
}

struct Endpoint {
    /// Empty for a route.
    interface: String,
    calls: u64,
    /// What its name says that it is for, and the place that has all such calls.
    vital: Option<(Purpose, Place)>,
}

/// What no team wants refused, with the surest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Payment,
    Health,
    Login,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A path, and whether the calls go below it.
    Path(String, bool),
    Method(String, String),
}

/// The rule for most of an app's calls, as JSON.
pub(crate) fn stay_up_rule(hub: &Hub) -> Value {
    let endpoints = endpoints(hub);
    endpoints.stay_up_rule(endpoints.main_type())
}

pub(crate) fn endpoints(hub: &Hub) -> Endpoints {
    hub.traffic().with_lists(None, Endpoints::of).unwrap_or_default()
}

impl Endpoints {
    fn of(series: &Series<Lists>) -> Self {
        let all = || series.steps().map(|(_, lists)| lists);
        let latest = || all().rev().take(FLOOD_SECONDS);
        let calls_now = latest().map(|lists| lists.calls).fold(0, u64::saturating_add);
        // Only a request has a client, so these methods came as gRPC.
        let flows = all().flat_map(|lists| lists.flows[SourceKind::Client as usize].all());
        let grpc = flows.filter_map(|flow| Some(split_flow(&flow.name)?.1.split_once(' ')?.0));
        let grpc = BTreeSet::from_iter(grpc);

        let mut found = Self::default();
        for (list, is_route) in [(0, true), (1, false)] {
            let now = Ranking::sum(latest().map(|lists| &lists.endpoints[list]));
            let seen = Ranking::sum(all().map(|lists| &lists.endpoints[list]));
            for Busy { name, calls, .. } in seen.all() {
                let Some((first, second)) = name.split_once(' ') else { continue };
                let (own, interface, vital) = match is_route {
                    true => (&mut found.web, "", vital_route(second)),
                    false if grpc.contains(first) => {
                        (&mut found.web, "", vital_method(first, second).map(as_grpc))
                    }
                    false => (&mut found.methods, first, vital_method(first, second)),
                };
                // A login that gets most calls is under attack, and would crowd out all others.
                let is_flooded = now.calls(name).is_some_and(|calls| calls > calls_now / 2);
                let vital = vital.filter(|(purpose, _)| *purpose != Purpose::Login || !is_flooded);
                own.push(Endpoint { interface: interface.to_owned(), calls: *calls, vital });
            }
        }
        found
    }

    /// Web, unless requests are a trickle beside the methods, as on an RPC server. A web service
    /// may well guard several methods in each request, and its door is the place to shed load.
    pub fn main_type(&self) -> CallType {
        let is_work = |it: &&Endpoint| !matches!(it.vital, Some((Purpose::Health, _)));
        let [web, methods] = [&self.web, &self.methods].map(|list| {
            list.iter().filter(is_work).map(|it| it.calls).fold(0, u64::saturating_add)
        });
        if web < methods.div_ceil(20) { CallType::Method } else { CallType::Web }
    }

    /// A method rule's one target is blank if the app has had no method call.
    pub fn stay_up_rule(&self, call_type: CallType) -> Value {
        let (endpoints, targets, key) = match call_type {
            CallType::Web => (&self.web, vec![json!({"path": "/**"})], "ip"),
            CallType::Method => (&self.methods, self.interfaces(), "caller"),
        };
        let is_covered = |it: &&Endpoint| {
            call_type == CallType::Web || targets.iter().any(|own| own["interface"] == it.interface)
        };
        let critical = critical(endpoints.iter().filter(is_covered), call_type);
        let mut limit = json!({"kind": "adaptive", "fair_by": key});
        if !critical.is_empty() {
            limit["priorities"] = json!({"critical": critical});
        }
        json!({"name": "stay-up", "type": call_type, "targets": targets, "limits": [limit]})
    }

    /// No method target covers every interface, so this lists the busiest.
    fn interfaces(&self) -> Vec<Value> {
        let target = |interface: &&str| json!({"interface": interface, "method": "*"});
        let each = self.methods.iter().map(|it| (it.interface.as_str(), it.calls));
        let valid = busiest(each).filter(|it| is_valid(&target(it), CallType::Method));
        let kept = BTreeSet::from_iter(valid.take(MAX_INTERFACES));
        if kept.is_empty() { vec![target(&"")] } else { kept.iter().map(target).collect() }
    }
}

/// In an order that does not change with the traffic.
fn critical<'a>(endpoints: impl Iterator<Item = &'a Endpoint>, call_type: CallType) -> Vec<Value> {
    let each = endpoints.filter_map(|it| Some((it.vital.as_ref()?, it.calls)));
    let mut vital = Vec::from_iter(busiest(each));
    let all = BTreeSet::from_iter(vital.iter().map(|(_, place)| place));
    vital.retain(|(_, place)| match place {
        Place::Path(path, false) => !all.contains(&Place::Path(path.clone(), true)),
        _ => true,
    });
    vital.sort_by_key(|(purpose, _)| *purpose);
    let valid = vital.into_iter().filter(|(_, place)| is_valid(&place.target(), call_type));
    let kept = BTreeSet::from_iter(valid.take(MAX_CRITICAL));
    kept.into_iter().map(|(_, place)| place.target()).collect()
}

fn busiest<T: Ord>(each: impl Iterator<Item = (T, u64)>) -> impl Iterator<Item = T> {
    let mut sums = BTreeMap::<T, u64>::new();
    for (item, calls) in each {
        let sum = sums.entry(item).or_default();
        *sum = sum.saturating_add(calls);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, calls)| Reverse(*calls));
    sums.into_iter().map(|(item, _)| item)
}

/// Names come from clients, and may be anything.
fn is_valid(target: &Value, call_type: CallType) -> bool {
    let limits = json!([{"kind": "adaptive"}]);
    Rule::from_input(
        &json!({"name": "a", "type": call_type, "targets": [target], "limits": limits}),
    )
    .is_ok()
}

/// By a whole segment, so that `/payroll` and `/wp-login.php` are not taken.
fn vital_route(path: &str) -> Option<(Purpose, Place)> {
    let segments = Vec::from_iter(path.split('/'));
    segments.iter().enumerate().find_map(|(at, segment)| {
        let place = || Place::Path(segments[..=at].join("/"), at + 1 < segments.len());
        Some((Purpose::named(segment)?, place()))
    })
}

/// By how a name starts, as in `PaymentService` or `signInWithToken`.
fn vital_method(interface: &str, method: &str) -> Option<(Purpose, Place)> {
    let purpose = |name: &str| {
        let ends = name.match_indices(|c: char| c.is_uppercase() || c == '_').map(|(at, _)| at);
        ends.chain([name.len()]).find_map(|end| Purpose::named(&name[..end]))
    };
    let whole = interface.rsplit(['.', '$']).next().and_then(purpose).map(|it| (it, "*"));
    let (purpose, method) = whole.or_else(|| Some((purpose(method)?, method)))?;
    Some((purpose, Place::Method(interface.to_owned(), method.to_owned())))
}

fn as_grpc((purpose, place): (Purpose, Place)) -> (Purpose, Place) {
    match place {
        Place::Method(service, method) => {
            (purpose, Place::Path(format!("/{service}/{method}"), false))
        }
        path => (purpose, path),
    }
}

impl Purpose {
    fn named(name: &str) -> Option<Self> {
        Some(match name.replace(['-', '_'], "").to_lowercase().as_str() {
            "checkout" | "pay" | "payment" | "payments" => Self::Payment,
            "health" | "healthz" | "healthcheck" | "livez" | "readyz" => Self::Health,
            "liveness" | "readiness" => Self::Health,
            "login" | "signin" => Self::Login,
            _ => return None,
        })
    }
}

impl Place {
    fn target(&self) -> Value {
        match self {
            Self::Path(path, false) => json!({"path": path}),
            Self::Path(path, true) => json!({"path": format!("{path}/**")}),
            Self::Method(interface, method) => json!({"interface": interface, "method": method}),
        }
    }
}
