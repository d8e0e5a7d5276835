//! Which seconds agents have reported. Any other second is unknown, which is not the same as idle.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A link that fails more often than this has a shorter past.
const MAX_SPANS: usize = 256;

/// Spans of seconds, oldest first, of which no two touch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Heard(Vec<Range<i64>>);

impl Heard {
    /// Says whether the second is new.
    pub(super) fn add(&mut self, second: i64) -> bool {
        if self.has(second) {
            return false;
        }
        let from = self.0.partition_point(|span| span.end < second);
        let to = self.0.partition_point(|span| span.start <= second + 1);
        let join = |a: Range<i64>, b: &Range<i64>| a.start.min(b.start)..a.end.max(b.end);
        let joined = self.0[from..to].iter().fold(second..second + 1, join);
        self.0.splice(from..to, [joined]);
        self.0.drain(..self.0.len().saturating_sub(MAX_SPANS));
        true
    }

    pub fn has(&self, second: i64) -> bool {
        let index = self.0.partition_point(|span| span.end <= second);
        self.0.get(index).is_some_and(|span| span.contains(&second))
    }

    /// How many of these seconds were heard.
    pub fn count(&self, seconds: Range<i64>) -> i64 {
        self.spans(seconds).map(|span| span.end - span.start).sum()
    }

    /// The second after the last one.
    pub fn end(&self) -> Option<i64> {
        self.0.last().map(|span| span.end)
    }

    pub fn within(&self, seconds: Range<i64>) -> Self {
        Self(self.spans(seconds).collect())
    }

    /// Oldest first.
    pub fn seconds(&self) -> impl Iterator<Item = i64> {
        self.0.iter().flat_map(Range::clone)
    }

    pub(super) fn forget_before(&mut self, second: i64) {
        *self = self.within(second..i64::MAX);
    }

    fn spans(&self, Range { start, end }: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let cut = self.0.iter().map(move |span| span.start.max(start)..span.end.min(end));
        cut.filter(|span| !span.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn seconds_in_any_order_are_each_heard_once() {
        let (mut heard, mut model) = (Heard::default(), BTreeSet::new());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1_000 {
            let second = random.i64(0..100);
            assert_eq!(heard.add(second), model.insert(second));
            assert!(heard.seconds().eq(model.iter().copied()));
            assert_eq!(heard.count(20..70), model.range(20..70).count() as i64);
        }
        assert_eq!((heard.0.len(), heard.end()), (1, Some(100)));
    }
}
