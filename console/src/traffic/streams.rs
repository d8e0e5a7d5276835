//! Each agent's stream of numbered seconds: how far it has come, and which of the console's seconds
//! each one is. An agent's time of day plays no part, so its clock may say anything.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tidegate_shared::keeper::process_name;
use tidegate_shared::protocol::{BACKLOG_SECONDS, Tick};

use crate::clock::Reading;

/// By then an agent holds no second that the console has had.
const KEPT_MS: i64 = (BACKLOG_SECONDS as i64 + 60) * 1_000;
const MAX_STREAMS: usize = 50_000;
/// No word from any agent for this long means that the console was away, or cut off.
const SILENCE_MS: i64 = 3_000;
/// How long agents then have to come back. Their longest pause is 5 seconds.
const GATHERING_MS: i64 = 8_000;
/// Two clocks drift apart, so only the messages of the last one or two such spans compare them.
const COMPARED_FOR_MS: i64 = 30_000;
/// An agent's seconds keep their place until they are this far from it. Otherwise an agent that is
/// half a second out of step would draw a comb of empty and doubled seconds.
const SLACK_MS: u64 = 750;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Streams {
    /// By [`process_name`].
    all: HashMap<String, Stream>,
    /// These two are uptimes of the console.
    #[serde(skip)]
    latest_ms: Option<i64>,
    #[serde(skip)]
    gathers_until_ms: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Stream {
    /// The number of the first second that has not come.
    next: u32,
    /// The console's second after the last that has come.
    until: i64,
    has_stopped: bool,
    #[serde(skip)]
    seen_ms: i64,
    /// Whether it was up to date when every agent fell silent.
    #[serde(skip)]
    is_awaited: bool,
    clock: AgentClock,
}

#[derive(Default, Serialize, Deserialize)]
struct AgentClock {
    /// The console's uptime when the agent's was 0, by the quickest message of this span and of the
    /// one before. A message can only be late, so the least is right.
    #[serde(skip)]
    origins_ms: [i64; 2],
    #[serde(skip)]
    span_began_ms: i64,
    /// The console's second for the agent's second 0.
    first: Option<i64>,
}

impl Streams {
    /// Takes over from an earlier run of the console.
    pub fn resume(mut self, now: Reading) -> Self {
        self.all.retain(|_, stream| !stream.has_stopped);
        self.all.values_mut().for_each(|stream| stream.seen_ms = now.uptime_ms);
        self
    }

    /// Begins a connection, and returns the number of the first second that is wanted.
    pub fn open(&mut self, machine: &str, process: &str, uptime_ms: u64, now: Reading) -> u32 {
        self.on_word(now);
        if now.uptime_ms < self.gathers_until_ms {
            // An earlier process of this name is not coming back.
            let (prefix, own) = (process_name(machine, ""), process_name(machine, process));
            let others = self.all.iter_mut().filter(|it| it.0.starts_with(&prefix) && *it.0 != own);
            others.for_each(|(_, stream)| stream.is_awaited = false);
        }
        let stream = self.all.entry(process_name(machine, process)).or_default();
        stream.clock.origins_ms = [origin(uptime_ms, now); 2];
        (stream.clock.span_began_ms, stream.seen_ms) = (now.uptime_ms, now.uptime_ms);
        stream.next
    }

    /// The console's second that a message counts for, unless it has come before.
    pub fn place(&mut self, machine: &str, process: &str, tick: Tick, now: Reading) -> Option<i64> {
        self.on_word(now);
        let stream = self.all.get_mut(&process_name(machine, process))?;
        let first = stream.clock.first_second(tick.uptime_ms, now);
        let second = (first + i64::from(tick.second)).min(now.time.as_second() + 1);
        stream.seen_ms = now.uptime_ms;
        if tick.second < stream.next {
            return None;
        }
        stream.next = tick.second.saturating_add(1);
        (stream.until, stream.has_stopped) = (second + 1, tick.is_last);
        Some(second)
    }

    /// The console's time of day when a process's uptime was 0.
    pub fn origin_ms(&self, machine: &str, process: &str, now: Reading) -> Option<i64> {
        Some(self.all.get(&process_name(machine, process))?.clock.origin_ms(now))
    }

    /// The first second for which messages may still be on their way.
    pub fn settled(&self, now: Reading) -> i64 {
        let usual = now.time.as_second() - 1;
        if now.uptime_ms >= self.gathers_until_ms {
            return usual;
        }
        let awaited = self.all.values().filter(|it| it.is_awaited && !it.has_stopped);
        awaited.map(|stream| stream.until).fold(usual, i64::min)
    }

    /// The machines that have lately fallen silent without stopping, each with since when.
    pub fn silent(&self, now: Reading) -> BTreeMap<String, i64> {
        let mut latest: BTreeMap<&str, &Stream> = BTreeMap::new();
        for (name, stream) in self.all.iter().filter(|(_, stream)| stream.next > 0) {
            let held = latest.entry(name.lines().next().unwrap_or_default()).or_insert(stream);
            *held = std::cmp::max_by_key(*held, stream, |it| it.until);
        }
        let overdue = now.time.as_second() - SILENCE_MS / 1_000;
        let silent = latest.into_iter().filter(|(_, it)| !it.has_stopped && it.until < overdue);
        silent.map(|(machine, stream)| (machine.to_owned(), stream.until)).collect()
    }

    pub fn sweep(&mut self, now: Reading) {
        let kept_ms = if self.all.len() > MAX_STREAMS { GATHERING_MS } else { KEPT_MS };
        self.all.retain(|_, stream| now.uptime_ms - stream.seen_ms < kept_ms);
    }

    fn on_word(&mut self, now: Reading) {
        let latest_ms = self.latest_ms.replace(now.uptime_ms);
        if latest_ms.is_none_or(|latest_ms| now.uptime_ms - latest_ms > SILENCE_MS) {
            let newest = self.all.values().map(|stream| stream.until).max().unwrap_or(0);
            for stream in self.all.values_mut() {
                stream.is_awaited = stream.next > 0 && stream.until >= newest - SILENCE_MS / 1_000;
            }
            self.gathers_until_ms = now.uptime_ms + GATHERING_MS;
        }
    }
}

impl AgentClock {
    fn origin_ms(&self, now: Reading) -> i64 {
        let [current, earlier] = self.origins_ms;
        current.min(earlier) - now.uptime_ms + now.time.as_millisecond()
    }

    fn first_second(&mut self, uptime_ms: u64, now: Reading) -> i64 {
        let (seen, [current, earlier]) = (origin(uptime_ms, now), self.origins_ms);
        self.origins_ms = [current.min(seen), earlier];
        if now.uptime_ms - self.span_began_ms > COMPARED_FOR_MS {
            (self.origins_ms, self.span_began_ms) = ([seen, current], now.uptime_ms);
        }
        let origin_ms = self.origin_ms(now);
        self.first.take_if(|first| origin_ms.abs_diff(*first * 1_000) > SLACK_MS);
        *self.first.get_or_insert((origin_ms + 500).div_euclid(1_000))
    }
}

fn origin(agent_uptime_ms: u64, now: Reading) -> i64 {
    now.uptime_ms - agent_uptime_ms.min(u64::from(u32::MAX) * 1_000) as i64
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    const START: i64 = 1_800_000_000;

    fn at(uptime_ms: i64) -> Reading {
        let time = Timestamp::from_millisecond(START * 1_000 + uptime_ms).unwrap();
        Reading { time, uptime_ms, setbacks: 0 }
    }

    /// Where a machine's second lands, counted from `START`.
    fn place(streams: &mut Streams, machine: &str, second: u32, now: Reading) -> Option<i64> {
        let tick = Tick { second, uptime_ms: (u64::from(second) + 1) * 1_000, is_last: false };
        streams.place(machine, "1", tick, now).map(|second| second - START)
    }

    #[test]
    fn seconds_keep_their_place_through_jitter_and_stalls_at_any_phase() {
        let mut random = fastrand::Rng::with_seed(1);
        for phase in (0..1_000).step_by(50) {
            let mut streams = Streams::default();
            streams.open("web", "1", 0, at(phase));
            let mut arrival = 0;
            for second in 0..200 {
                let sent = phase + (i64::from(second) + 1) * 1_000;
                let stall_ends = if (55..64).contains(&second) { 66_000 } else { 0 };
                arrival = (sent + random.i64(0..200)).max(stall_ends).max(arrival);
                let expected = i64::from(second) + (phase + 500) / 1_000;
                assert_eq!(place(&mut streams, "web", second, at(arrival)), Some(expected));
            }
        }
    }

    #[test]
    fn an_agent_whose_clock_drifts_stays_in_the_present() {
        for per_mille in [999, 1_001] {
            let mut streams = Streams::default();
            streams.open("web", "1", 0, at(0));
            for second in 0..20_000 {
                let now = at((i64::from(second) + 1) * per_mille);
                let placed = place(&mut streams, "web", second, now).unwrap();
                assert!((200..1_900).contains(&(now.uptime_ms - placed * 1_000)), "{second}");
            }
        }
    }

    #[test]
    fn seconds_follow_a_step_of_the_console_s_clock() {
        let mut streams = Streams::default();
        streams.open("web", "1", 0, at(0));
        assert_eq!(place(&mut streams, "web", 0, at(1_000)), Some(0));
        let set_back = Reading { uptime_ms: 2_000, ..at(2_000 - 600_000) };
        assert_eq!(place(&mut streams, "web", 1, set_back), Some(1 - 600));
    }

    #[test]
    fn after_a_restart_a_second_counts_once_and_settles_when_every_machine_has_sent_it() {
        let mut streams = Streams::default();
        for machine in ["a", "b", "dead"] {
            streams.open(machine, "1", 0, at(0));
            place(&mut streams, machine, 0, at(1_000));
        }
        let saved = serde_json::to_string(&streams).unwrap();
        let mut streams = serde_json::from_str::<Streams>(&saved).unwrap().resume(at(20_000));
        for machine in ["a", "b"] {
            assert_eq!(streams.open(machine, "1", 20_000, at(20_000)), 1);
            assert_eq!(streams.settled(at(20_000)), START + 1);
            let placed = (0..20).map(|second| place(&mut streams, machine, second, at(20_000)));
            assert!(placed.flatten().eq(1..20));
        }
        assert_eq!(Vec::from_iter(streams.silent(at(20_000))), [("dead".to_owned(), START + 1)]);
        assert_eq!([27_000, 28_000].map(|now| streams.settled(at(now)) - START), [1, 27]);
    }
}
