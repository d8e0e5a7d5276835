//! Takes each second's statistics into the backlog, whether or not the console is there.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tidegate_shared::protocol::{Adaptation, Answers, ByPriority, Counts, Stats, Tick, ToConsole};
use tokio::time::sleep_until;

use super::backlog::Backlog;
use super::replica::encode;
use crate::clock;
use crate::state::core::Core;
use crate::state::notices::BlindSpot;
use crate::task::Offloaded;

/// The counts of a longer pause are shared among this many seconds, and the rest stay unknown.
const MAX_SHARES: u32 = 10;

pub(super) struct Meter {
    core: Arc<Core>,
    backlog: Arc<Backlog>,
    /// The number of the second that is running.
    current: u32,
    /// Each rule's totals when it began.
    counted: HashMap<String, Counts>,
}

pub(super) async fn run(meter: &Offloaded<Meter>) {
    let mut due = meter.run(|it| it.due()).await;
    loop {
        sleep_until(due).await;
        due = meter.run(|it| it.end_second(false)).await;
    }
}

impl Meter {
    pub fn new(core: Arc<Core>, backlog: Arc<Backlog>) -> Self {
        Self { core, backlog, current: 0, counted: HashMap::new() }
    }

    /// Returns when the next one ends. If the process was held up for several seconds, they share
    /// the counts, which would otherwise be a spike that never happened.
    pub fn end_second(&mut self, is_last: bool) -> tokio::time::Instant {
        let (stats, uptime_ms, now) = (self.take_stats(), self.backlog.uptime_ms(), clock::now());
        let end = (((uptime_ms + 500) / 1_000) as u32).max(self.current + 1);
        let shares = (end - self.current).min(MAX_SHARES);
        self.current = end;
        for (index, second) in (end - shares..end).enumerate() {
            let tick = Tick { second, uptime_ms, is_last: is_last && second + 1 == end };
            // Until a console is there, records wait in the journal, which outlasts the backlog.
            let is_heard = tick.is_last || self.core.is_connected.load(Relaxed);
            let refusals = is_heard.then(|| self.core.journal.take_changed(tick, now));
            let stats = Stats {
                tick: Some(tick),
                refusals: refusals.unwrap_or_default(),
                ..share(stats.clone(), index as u64, shares.into())
            };
            if let Some(message) = encode(&ToConsole::Stats(stats.into())) {
                self.backlog.push(second, message);
            }
        }
        self.due()
    }

    fn due(&self) -> tokio::time::Instant {
        self.backlog.started + Duration::from_secs(u64::from(self.current) + 1)
    }

    fn take_stats(&mut self) -> Stats {
        let rule_set = self.core.rule_set.lock();
        self.counted.retain(|id, _| rule_set.rules.contains_key(id));
        let mut stats = Stats::default();
        for (id, state) in &rule_set.rules {
            // First, so that the console has heard of the calls that it counts.
            let unreadable = state.counters.take_unreadable();
            stats.rule_unreadable.extend((unreadable > 0).then(|| (id.clone(), unreadable)));
            let (total, before) =
                (state.counters.read(), self.counted.get(id).copied().unwrap_or_default());
            if total != before {
                self.counted.insert(id.clone(), total);
                stats.rules.insert(id.clone(), total - before);
                let keys = state.counters.take_keys();
                stats.rule_keys.extend((!keys.is_empty()).then(|| (id.clone(), keys)));
            }
            let answers = state.counters.take_answers();
            stats.rule_answers.extend((answers.calls > 0).then(|| (id.clone(), answers)));
        }
        self.core.sampler.report(&mut stats);
        let (engine, now) = (self.core.engine.load(), clock::now());
        for running in engine.rules() {
            let mut usage = engine.usage(running, now);
            usage.retain(|it| it.own > 0 || it.all > 0);
            stats.rule_usage.extend((!usage.is_empty()).then(|| (running.id().to_owned(), usage)));
            let adaptation = running.take_adaptation(now);
            stats.rule_adaptation.extend(adaptation.map(|it| (running.id().to_owned(), it)));
        }
        stats.serves_gateway =
            !stats.rule_adaptation.is_empty() && self.core.notices.has(BlindSpot::Ends);
        (stats.heap_mb, stats.cpu_percent) = engine.host().latest(now);
        stats
    }
}

/// One of some even shares, which add up to the whole.
fn share(mut stats: Stats, index: u64, shares: u64) -> Stats {
    let Stats {
        tick: _,
        rules,
        rule_answers,
        rule_keys,
        rule_unreadable,
        rule_usage: _,
        rule_adaptation,
        serves_gateway: _,
        refusals: _,
        calls,
        answers,
        routes,
        methods,
        callers,
        clients,
        caller_flows,
        client_flows,
        addressed,
        forwarded,
        forwarders,
        heap_mb: _,
        cpu_percent: _,
    } = &mut stats;
    let cut = |count: &mut u64| *count = *count / shares + u64::from(index < *count % shares);
    for Counts { admitted, refused, would_refuse } in rules.values_mut().chain([calls]) {
        [admitted, refused, would_refuse].into_iter().for_each(cut);
    }
    for Answers { calls, errors, micros } in rule_answers.values_mut().chain([answers]) {
        [calls, errors, micros].into_iter().for_each(cut);
    }
    for Adaptation { limit: _, in_flight: _, admitted, lost } in rule_adaptation.values_mut() {
        for ByPriority { critical, high, normal, low } in [admitted, lost] {
            [critical, high, normal, low].into_iter().for_each(cut);
        }
    }
    let lists = [routes, methods, callers, clients, caller_flows, client_flows];
    for busy in rule_keys.values_mut().chain(lists).flatten() {
        [&mut busy.calls, &mut busy.refused].into_iter().for_each(cut);
    }
    let others = rule_unreadable.values_mut().chain(forwarders.values_mut());
    others.chain([addressed, forwarded]).for_each(cut);
    stats
}

#[cfg(test)]
mod tests {
    use tidegate_shared::protocol::Busy;

    use super::*;

    #[test]
    fn the_seconds_of_a_pause_share_its_counts_evenly_and_lose_none() {
        let routes = vec![Busy { name: "GET /".into(), calls: 290, refused: 1 }];
        let calls = Counts { admitted: 289, refused: 1, would_refuse: 0 };
        let stats = Stats { routes, calls, heap_mb: Some(9.0), ..Stats::default() };
        let shares = [0, 1, 2].map(|index| share(stats.clone(), index, 3));
        let figures = shares.map(|it| (it.calls.admitted, it.routes[0].refused, it.heap_mb));
        assert_eq!(figures, [(97, 1, Some(9.0)), (96, 0, Some(9.0)), (96, 0, Some(9.0))]);
    }

    #[test]
    fn the_seconds_of_a_pause_share_each_priority_s_calls_and_all_have_the_limit() {
        let second = |calls| {
            let admitted = ByPriority { critical: calls, high: calls, normal: calls, low: calls };
            let adaptation =
                Adaptation { limit: Some(18), in_flight: 17.5, admitted, lost: admitted };
            Stats { rule_adaptation: [("rule".to_owned(), adaptation)].into(), ..Stats::default() }
        };
        assert_eq!([0, 1].map(|index| share(second(7), index, 2)), [second(4), second(3)]);
    }
}
