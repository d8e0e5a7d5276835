//! The latest seconds of statistics, as messages. They stay after they are sent, since a console
//! that crashes has lost some, and says at the next connection where to go on from.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tidegate_shared::protocol::BACKLOG_SECONDS;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tokio_tungstenite::tungstenite::Utf8Bytes;

use crate::task::TICK;

const MAX_BYTES: usize = 2 << 20;
/// So that a fleet that catches up holds up neither its own leases nor the console.
const BYTES_IN_A_TICK: usize = 64 << 10;

pub(super) struct Backlog {
    /// When second 0 began.
    pub started: Instant,
    state: Mutex<State>,
    has_news: Notify,
}

#[derive(Default)]
struct State {
    /// Oldest first, each with its number.
    seconds: VecDeque<(u32, Utf8Bytes)>,
    bytes: usize,
    reader: Reader,
    paused_until: Option<Instant>,
}

#[derive(Default, Clone, Copy)]
enum Reader {
    /// No console has said what it lacks.
    #[default]
    Unknown,
    /// It lacks the seconds from this one on.
    From(u32),
    /// It counts a message when it arrives, so it gets only new ones, and nobody gets those again.
    Live,
}

impl Backlog {
    pub fn new() -> Self {
        Self { started: Instant::now(), state: Mutex::default(), has_news: Notify::new() }
    }

    pub fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    pub fn push(&self, second: u32, message: String) {
        let state = &mut *self.state.lock();
        state.bytes += message.len();
        // A box has no spare room.
        state.seconds.push_back((second, String::from(message.into_boxed_str()).into()));
        while let Some((oldest, _)) = state.seconds.front().filter(|it| it.0 < second)
            && (state.bytes > MAX_BYTES || second - oldest >= BACKLOG_SECONDS)
        {
            state.pop();
        }
        self.has_news.notify_one();
    }

    pub fn on_connect(&self) {
        self.state.lock().reader = Reader::Unknown;
    }

    pub fn on_resume(&self, second: u32) {
        self.state.lock().reader = Reader::From(second);
        self.has_news.notify_one();
    }

    /// A console that wants the backlog has said so before its rules.
    pub fn on_rules(&self) {
        let state = &mut *self.state.lock();
        if let Reader::Unknown = state.reader {
            *state = State { reader: Reader::Live, ..State::default() };
        }
    }

    /// Waits for some messages to send. Dropping the future loses none.
    pub async fn next(&self) -> Vec<Utf8Bytes> {
        loop {
            let paused_until = self.state.lock().paused_until;
            if let Some(end) = paused_until {
                sleep_until(end).await;
            }
            let messages = self.take(BYTES_IN_A_TICK);
            if !messages.is_empty() {
                self.state.lock().paused_until = Some(Instant::now() + TICK);
                return messages;
            }
            self.has_news.notified().await;
        }
    }

    /// The unsent messages, up to the one that fills `room`.
    pub fn take(&self, mut room: usize) -> Vec<Utf8Bytes> {
        let (state, mut messages) = (&mut *self.state.lock(), Vec::new());
        while let Some(message) = (room > 0).then(|| state.next_unsent()).flatten() {
            room = room.saturating_sub(message.len());
            messages.push(message);
        }
        messages
    }
}

impl State {
    fn next_unsent(&mut self) -> Option<Utf8Bytes> {
        match self.reader {
            Reader::Unknown => None,
            Reader::Live => self.pop(),
            Reader::From(next) => {
                let index = self.seconds.partition_point(|(second, _)| *second < next);
                let (second, message) = self.seconds.get(index)?;
                self.reader = Reader::From(second + 1);
                Some(message.clone())
            }
        }
    }

    fn pop(&mut self) -> Option<Utf8Bytes> {
        let (_, message) = self.seconds.pop_front()?;
        self.bytes -= message.len();
        Some(message)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn push(backlog: &Backlog, seconds: Range<u32>, bytes: usize) {
        seconds.for_each(|second| backlog.push(second, second.to_string() + &" ".repeat(bytes)));
    }

    fn sent(backlog: &Backlog) -> Vec<u32> {
        backlog.take(usize::MAX).iter().map(|it| it.trim().parse().unwrap()).collect()
    }

    #[test]
    fn the_backlog_is_bounded_in_seconds_and_in_bytes_and_keeps_the_newest() {
        for (bytes, kept) in [(0, 700..1_000), (100_000, 980..1_000), (MAX_BYTES, 999..1_000)] {
            let backlog = Backlog::new();
            push(&backlog, 0..1_000, bytes);
            backlog.on_resume(0);
            assert_eq!(sent(&backlog), Vec::from_iter(kept));
        }
    }

    #[test]
    fn each_console_gets_what_it_lacks_and_nothing_that_another_counted_on_arrival() {
        let backlog = Backlog::new();
        push(&backlog, 0..3, 0);
        assert!(sent(&backlog).is_empty());
        for (lacks, expected) in [(0, &[0, 1, 2][..]), (2, &[2])] {
            backlog.on_connect();
            backlog.on_resume(lacks);
            backlog.on_rules();
            assert_eq!(sent(&backlog), expected);
        }
        backlog.on_connect();
        backlog.on_rules();
        push(&backlog, 3..4, 0);
        assert_eq!(sent(&backlog), [3]);
        backlog.on_connect();
        push(&backlog, 4..6, 0);
        backlog.on_resume(0);
        assert_eq!(sent(&backlog), [4, 5]);
    }
}
