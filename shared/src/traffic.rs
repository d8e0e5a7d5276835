//! Who and what is busiest, in bounded memory.

mod ranking;
mod route;
mod vocabulary;

use std::net::IpAddr;

pub(crate) use self::ranking::Ranking;
pub use self::route::Coverage;
pub use self::vocabulary::Vocabulary;
use crate::call::{Call, Subject, client_of};
use crate::protocol::Stats;

/// The calls that one thread has seen.
#[derive(Debug, Default)]
pub struct CallRankings {
    admitted: u64,
    refused: u64,
    routes: Ranking,
    methods: Ranking,
    callers: Ranking,
    clients: Ranking,
    caller_flows: Ranking,
    client_flows: Ranking,
    /// The latest call's route or method. Its memory is reused.
    endpoint: String,
}

impl CallRankings {
    /// Counts a call as many times as its weight says. All threads share the `vocabulary`.
    pub fn count(&mut self, call: &Call, refused: bool, vocabulary: &Vocabulary) {
        let (weight, endpoint) = (u64::from(call.weight), &mut self.endpoint);
        *if refused { &mut self.refused } else { &mut self.admitted } += weight;
        match &call.subject {
            Subject::Web(web) => {
                route::name(web.method, web.path(), endpoint);
                // A flood of random paths is then one name, and none of its calls is forgotten.
                let is_crowded = self.routes.is_crowded();
                if is_crowded {
                    route::learn(endpoint, vocabulary);
                    route::mask(endpoint, vocabulary);
                }
                let new = self.routes.count(&endpoint, weight, refused, || endpoint.clone());
                if let Some(name) = new.filter(|_| !is_crowded) {
                    route::learn(name, vocabulary);
                }
            }
            Subject::Method(called) => {
                endpoint.clear();
                endpoint.extend([called.interface, " ", called.method]);
                self.methods.count(&endpoint, weight, refused, || endpoint.clone());
            }
        }
        if let Some(client) = call.request().and_then(|web| web.ip).map(client_of) {
            self.clients.count(client, weight, refused, || name_client(client));
            let name = || format!("{} {endpoint}", name_client(client));
            self.client_flows.count((client, &endpoint), weight, refused, name);
        }
        if let Some(caller) = call.caller {
            self.callers.count(caller, weight, refused, || caller.to_owned());
            let name = || format!("{caller} {endpoint}");
            self.caller_flows.count((caller, &endpoint), weight, refused, name);
        }
    }

    /// Empties every thread's rankings into `stats`.
    pub fn report(all: &mut [Self], vocabulary: &Vocabulary, stats: &mut Stats) {
        stats.calls.admitted =
            all.iter_mut().map(|rankings| std::mem::take(&mut rankings.admitted)).sum();
        stats.calls.refused =
            all.iter_mut().map(|rankings| std::mem::take(&mut rankings.refused)).sum();
        let (mask, keep) = (|name: &mut _| route::mask(name, vocabulary), |_: &mut _| ());
        stats.routes = Ranking::take(all.iter_mut().map(|it| &mut it.routes), mask);
        stats.methods = Ranking::take(all.iter_mut().map(|it| &mut it.methods), keep);
        stats.callers = Ranking::take(all.iter_mut().map(|it| &mut it.callers), keep);
        stats.clients = Ranking::take(all.iter_mut().map(|it| &mut it.clients), keep);
        stats.caller_flows = Ranking::take(all.iter_mut().map(|it| &mut it.caller_flows), mask);
        stats.client_flows = Ranking::take(all.iter_mut().map(|it| &mut it.client_flows), mask);
    }
}

/// The caller or client of a flow, and its route or method.
pub fn split_flow(name: &str) -> Option<(&str, &str)> {
    let (at, _) = name.rmatch_indices(' ').nth(1)?;
    Some((&name[..at], &name[at + 1..]))
}

/// An address as the lists name it.
pub fn name_client(address: IpAddr) -> String {
    let client = client_of(address);
    if client.is_ipv6() { format!("{client}/64") } else { client.to_string() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::description::Description;
    use crate::protocol::Busy;

    /// One second of a machine with two threads.
    fn second(vocabulary: &Vocabulary, weight: u32, uris: &[&str]) -> Stats {
        let (mut threads, mut stats) = (<[CallRankings; 2]>::default(), Stats::default());
        for (number, uri) in uris.iter().enumerate() {
            let call = json!({"type": "web", "uri": uri, "ip": "192.0.2.1", "caller": "my cart"});
            let call = Description::from_json(&call).unwrap();
            threads[number % 2].count(&Call { weight, ..call.call() }, false, vocabulary);
        }
        CallRankings::report(&mut threads, vocabulary, &mut stats);
        stats
    }

    fn listed(list: &[Busy]) -> Vec<(&str, u64)> {
        list.iter().map(|busy| (&*busy.name, busy.calls)).collect()
    }

    #[test]
    fn a_segment_that_was_seen_once_or_twice_does_not_leave_the_machine() {
        let vocabulary = Vocabulary::default();
        let uris = ["/reset/kq7zxwlp", "/reset/kq7zxwlp", "/reset/abcdefgh", "/7/tok/tok/tok"];
        let stats = second(&vocabulary, 100, &uris);
        let expected = [("GET /reset/{id}", 300), ("GET /{id}/{id2}/{id3}/{id4}", 100)];
        assert_eq!(listed(&stats.routes), expected);
        let sent = serde_json::to_string(&stats).unwrap();
        assert!(!sent.contains("kq7zxwlp") && !sent.contains("tok"), "{sent}");
    }

    #[test]
    fn a_quiet_route_is_named_from_its_third_call_on() {
        let vocabulary = Vocabulary::default();
        let names = [(); 4].map(|()| second(&vocabulary, 1, &["/cart"]).routes.remove(0).name);
        assert_eq!(names, ["GET /{id}", "GET /{id}", "GET /cart", "GET /cart"]);
    }

    #[test]
    fn a_flood_of_random_words_is_one_route_with_all_of_its_calls() {
        let word = |n: u32| String::from_iter(n.to_string().bytes().map(|it| char::from(it + 49)));
        let uris = Vec::from_iter((0..5_000).map(|n| format!("/search/{}", word(n))));
        let stats = second(&Vocabulary::default(), 1, &Vec::from_iter(uris.iter().map(|it| &**it)));
        assert_eq!(listed(&stats.routes), [("GET /search/{id}", 5_000)]);
    }

    #[test]
    fn flows_say_who_called_what() {
        let stats = second(&Vocabulary::default(), 1, &["/a", "/a", "/a"]);
        assert_eq!(split_flow(&stats.client_flows[0].name), Some(("192.0.2.1", "GET /a")));
        assert_eq!(split_flow(&stats.caller_flows[0].name), Some(("my cart", "GET /a")));
        assert_eq!(stats.client_flows[0].calls, 3);
    }
}
