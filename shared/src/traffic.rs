//! Who and what is busiest, in bounded memory.

use std::cmp::{Ordering, Reverse};
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;

use foldhash::HashMap;

use crate::call::path::{self, Pattern, Segment};
use crate::call::{Call, Subject, client_of};
use crate::protocol::{Busy, Stats};
use crate::rule::Place;

const CAPACITY: usize = 256;
const REPORTED_BUSIEST: usize = 20;
const REPORTED_MOST_REFUSED: usize = 10;
const MAX_NAME_CHARS: usize = 200;
const MAX_ROUTE_SEGMENTS: usize = 6;

/// Counts names. When it is full it forgets its quieter half, so a flood of distinct names can
/// hide only those that are hardly busier than the flood's own.
#[derive(Debug, Default)]
pub(crate) struct Ranking(HashMap<u64, Busy>);

/// The calls that one thread has seen.
#[derive(Debug, Default)]
pub struct CallRankings {
    admitted: u64,
    refused: u64,
    routes: Ranking,
    methods: Ranking,
    callers: Ranking,
    clients: Ranking,
    /// Reused for each route's name.
    scratch: String,
}

/// How much of a busy route or method a target's place covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Nothing,
    /// An unknown share, as `/products/7` does of `/products/{id}`.
    Part,
    Whole,
}

impl Ranking {
    /// `name` runs only for a `key` that is not yet known.
    pub fn count(
        &mut self,
        key: impl Hash,
        weight: u64,
        refused: bool,
        name: impl FnOnce() -> String,
    ) {
        if self.0.len() == CAPACITY {
            let mut ranked: Vec<_> = self.0.drain().collect();
            ranked.select_nth_unstable_by_key(CAPACITY / 2, |(_, busy)| Reverse(busy.calls));
            self.0.extend(ranked.into_iter().take(CAPACITY / 2));
        }
        let printable =
            || name().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
        let hash = self.0.hasher().hash_one(key);
        let busy =
            self.0.entry(hash).or_insert_with(|| Busy { name: printable(), ..Busy::default() });
        busy.calls += weight;
        busy.refused += if refused { weight } else { 0 };
    }

    /// Empties some rankings into one list of their busiest and most refused names.
    pub fn take<'a>(rankings: impl IntoIterator<Item = &'a mut Self>) -> Vec<Busy> {
        let drained = rankings.into_iter().flat_map(|ranking| ranking.0.drain());
        let mut all: Vec<Busy> = drained.map(|(_, busy)| busy).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|next, kept| {
            let same = next.name == kept.name;
            if same {
                (kept.calls, kept.refused) = (kept.calls + next.calls, kept.refused + next.refused);
            }
            same
        });
        all.sort_by_key(|busy| Reverse(busy.calls));
        let mut others = all.split_off(all.len().min(REPORTED_BUSIEST));
        others.sort_by_key(|busy| Reverse(busy.refused));
        all.extend(others.into_iter().take(REPORTED_MOST_REFUSED).filter(|busy| busy.refused > 0));
        all
    }
}

impl CallRankings {
    /// Counts a call as many times as its weight says.
    pub fn count(&mut self, call: &Call, refused: bool) {
        let weight = u64::from(call.weight);
        *if refused { &mut self.refused } else { &mut self.admitted } += weight;
        match &call.subject {
            Subject::Web(web) => {
                name_route(web.method, web.path(), &mut self.scratch);
                self.routes.count(&self.scratch, weight, refused, || self.scratch.clone());
            }
            Subject::Method(called) => {
                let (interface, method) = (called.interface, called.method);
                self.methods.count((interface, method), weight, refused, || {
                    format!("{interface} {method}")
                });
            }
        }
        if let Some(client) = call.request().and_then(|web| web.ip).map(client_of) {
            self.clients.count(client, weight, refused, || name_client(client));
        }
        if let Some(caller) = call.caller {
            self.callers.count(caller, weight, refused, || caller.to_owned());
        }
    }

    /// Empties every thread's rankings into `stats`.
    pub fn report(all: &mut [Self], stats: &mut Stats) {
        stats.calls.admitted =
            all.iter_mut().map(|rankings| std::mem::take(&mut rankings.admitted)).sum();
        stats.calls.refused =
            all.iter_mut().map(|rankings| std::mem::take(&mut rankings.refused)).sum();
        stats.routes = Ranking::take(all.iter_mut().map(|rankings| &mut rankings.routes));
        stats.methods = Ranking::take(all.iter_mut().map(|rankings| &mut rankings.methods));
        stats.callers = Ranking::take(all.iter_mut().map(|rankings| &mut rankings.callers));
        stats.clients = Ranking::take(all.iter_mut().map(|rankings| &mut rankings.clients));
    }
}

pub(crate) fn name_client(client: IpAddr) -> String {
    if client.is_ipv6() { format!("{client}/64") } else { client.to_string() }
}

/// Segments that look like ids or tokens become `{id}`, so that one route is one name.
fn name_route(method: &str, resolved: &str, name: &mut String) {
    name.clear();
    name.extend(method.chars().take(16).map(|c| c.to_ascii_uppercase()).chain([' ']));
    let (start, mut ids) = (name.len(), 0);
    for (depth, segment) in path::segments(resolved).enumerate() {
        if depth == MAX_ROUTE_SEGMENTS || name.len() > MAX_NAME_CHARS - 40 {
            name.push_str("/**");
            break;
        }
        name.push('/');
        if is_word(segment) {
            name.extend(segment.chars().map(|c| c.to_ascii_lowercase()));
        } else {
            ids += 1;
            name.push_str("{id");
            name.extend(char::from_digit(ids, 10).filter(|_| ids > 1).into_iter().chain(['}']));
        }
    }
    if name.len() == start {
        name.push('/');
    }
}

fn is_word(segment: &str) -> bool {
    let count = |test: fn(&u8) -> bool| segment.bytes().filter(test).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let looks_random =
        digits == segment.len() || digits > 2 || (segment.len() > 12 && digits + capitals > 4);
    segment.len() <= 32
        && !looks_random
        && segment.chars().all(|c| c.is_alphanumeric() || "-_.~".contains(c))
}

impl Place {
    /// How much of one of [`Stats::routes`] or [`Stats::methods`] goes to this place.
    pub fn covers(&self, busy_name: &str) -> Coverage {
        let Some((first, second)) = busy_name.split_once(' ') else { return Coverage::Nothing };
        match self {
            Self::Method { interface, method } => match crate::rule::split_signature(method) {
                (name, _) if interface != first || (name != "*" && name != second) => {
                    Coverage::Nothing
                }
                (_, Some(_)) => Coverage::Part,
                (_, None) => Coverage::Whole,
            },
            Self::Web { path, .. } => match Pattern::parse(second) {
                Ok(route) if self.takes_method(first) => pattern_covers(path, &route),
                _ => Coverage::Nothing,
            },
        }
    }
}

fn pattern_covers(own: &Pattern, route: &Pattern) -> Coverage {
    let each = own.segments.iter().zip(&route.segments).map(|pair| match pair {
        (Segment::Wild(own), _) if own.is_bare() => Coverage::Whole,
        (Segment::Wild(own), Segment::Literal(seen)) if own.matches(seen, false) => Coverage::Whole,
        (Segment::Wild(_), Segment::Wild(_)) => Coverage::Part,
        (Segment::Literal(own), Segment::Literal(seen)) if own.eq_ignore_ascii_case(seen) => {
            Coverage::Whole
        }
        (Segment::Literal(own), Segment::Wild(_)) if !is_word(own) => Coverage::Part,
        _ => Coverage::Nothing,
    });
    let length = match own.segments.len().cmp(&route.segments.len()) {
        Ordering::Greater if route.open_ended => Coverage::Part,
        order if order.is_le() && own.open_ended => Coverage::Whole,
        order if order.is_eq() && !route.open_ended => Coverage::Whole,
        _ => Coverage::Nothing,
    };
    each.fold(length, Coverage::min)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rule::Rule;

    #[test]
    fn a_route_s_name_is_a_pattern_that_matches_it_and_hides_its_ids() {
        for (path, expected) in [
            ("/", "/"),
            ("/API/v2/Users/42/orders/7", "/api/v2/users/{id}/orders/{id2}"),
            ("/reset/3f2b8c1e-77aa-4d0e-9c55-0123456789ab", "/reset/{id}"),
            ("/share/kQzXwLpRtYbNmVcA", "/share/{id}"),
            ("/mail/ann@shop.test/商品/{x}", "/mail/{id}/商品/{id2}"),
            ("/a/b/c/d/e/f/g/h", "/a/b/c/d/e/f/**"),
        ] {
            let mut name = String::new();
            name_route("get", path, &mut name);
            assert_eq!(name, format!("GET {expected}"));
            assert!(Pattern::parse(expected).unwrap().matches(path, false), "{path}");
        }
    }

    #[test]
    fn the_busiest_and_the_most_refused_stand_out_of_a_flood_of_names() {
        let mut ranking = Ranking::default();
        for n in 0..100_000u32 {
            let (name, refused) = match n % 100 {
                0..5 => ("busy".to_owned(), false),
                5..7 => ("refused".to_owned(), true),
                7..82 => (format!("regular {}", n % 25), false),
                _ => (n.to_string(), false),
            };
            ranking.count(&name, 1, refused, || name.clone());
            assert!(ranking.0.len() <= CAPACITY);
        }
        let top = Ranking::take([&mut ranking]);
        assert_eq!(top[0], Busy { name: "busy".into(), calls: 5_000, refused: 0 });
        assert_eq!(top[20..], [Busy { name: "refused".into(), calls: 2_000, refused: 2_000 }]);
    }

    #[test]
    fn a_place_covers_a_route_wholly_partly_or_not_at_all() {
        use Coverage::*;
        for (target, route, expected) in [
            (json!({"path": "/**"}), "GET /", Whole),
            (json!({"path": "/Products/*", "methods": ["GET"]}), "HEAD /products/{id}", Whole),
            (json!({"path": "/products/*", "methods": ["GET"]}), "POST /products/{id}", Nothing),
            (json!({"path": "/products/7"}), "GET /products/{id}", Part),
            (json!({"path": "/products/new"}), "GET /products/{id}", Nothing),
            (json!({"path": "/products"}), "GET /products/{id}", Nothing),
            (json!({"path": "/a/b"}), "GET /a/**", Part),
            (json!({"interface": "Orders", "method": "*"}), "Orders place", Whole),
            (json!({"interface": "Orders", "method": "place(int)"}), "Orders place", Part),
            (json!({"interface": "Orders", "method": "cancel"}), "Orders place", Nothing),
        ] {
            let kind = if target["path"].is_null() { "method" } else { "web" };
            let rule = json!({"name": "r", "type": kind, "targets": [target], "limits": [{"kind": "hint"}]});
            assert_eq!(
                Rule::from_json(&rule).unwrap().targets[0].place.covers(route),
                expected,
                "{rule} {route}"
            );
        }
    }
}
