//! What is counted of one rule, across all of its versions.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::Outcome;
use crate::call::{Call, Field};
use crate::protocol::{Answers, Busy, Counts};
use crate::rule::{Key, Per, Place};
use crate::time::Nanos;
use crate::traffic::{Ranking, Vocabulary, name_client};

/// A rule's decisions so far, and what it has seen of the calls that have a weight.
#[derive(Debug, Default)]
pub struct Counters {
    pub(super) admitted: AtomicU64,
    pub(super) refused: AtomicU64,
    pub(super) would_refuse: AtomicU64,
    pub(super) unreadable: AtomicU64,
    answered: AtomicU64,
    errors: AtomicU64,
    micros: AtomicU64,
    keys: Mutex<Ranking>,
    /// Once a value has come from a path, where it may be a token.
    from_paths: OnceLock<Box<Vocabulary>>,
}

impl Counters {
    pub fn read(&self) -> Counts {
        Counts {
            admitted: self.admitted.load(Relaxed),
            refused: self.refused.load(Relaxed),
            would_refuse: self.would_refuse.load(Relaxed),
        }
    }

    /// The answers since this was last called.
    pub fn take_answers(&self) -> Answers {
        let take = |counter: &AtomicU64| counter.swap(0, Relaxed);
        Answers {
            errors: take(&self.errors),
            micros: take(&self.micros),
            calls: take(&self.answered),
        }
    }

    /// How many calls had a body that the rule could not read, since this was last called.
    pub fn take_unreadable(&self) -> u64 {
        self.unreadable.swap(0, Relaxed)
    }

    /// The busiest values since this was last called.
    pub fn take_keys(&self) -> Vec<Busy> {
        Ranking::take([&mut *self.keys.lock()], |name| {
            if self.from_paths.get().is_some_and(|seen| !seen.is_common(name)) {
                "(seen once or twice)".clone_into(name);
            }
        })
    }

    pub(super) fn count_answer(&self, outcome: Outcome, took: Nanos, weight: u64) {
        self.answered.fetch_add(weight, Relaxed);
        self.micros.fetch_add((took.0 / 1_000).saturating_mul(weight), Relaxed);
        if outcome.is_error() {
            self.errors.fetch_add(weight, Relaxed);
        }
    }

    pub(super) fn count_key(&self, per: &Per, call: &Call, place: &Place, refused: bool) {
        let value = |key| call.counted_values(key, place).into_iter().next();
        let given: Option<SmallVec<[Field; 2]>> = per.key.iter().map(value).collect();
        let (spelling, folds_path) = (per.spelling(), place.folds_path());
        let counted = |(key, value)| spelling.counted(key, value, place, folds_path);
        let fields: Option<SmallVec<[Field; 2]>> =
            given.as_ref().map(|given| per.key.iter().zip(given).map(counted).collect());
        let name = || fields.as_ref().map_or_else(|| "(missing)".into(), |it| name_value(per, it));
        let mut keys = self.keys.lock();
        if let Some(new) = keys.count((per.show_values, &fields), call.weight.into(), refused, name)
        {
            let is_path = |key: &Key| matches!(key, Key::Path | Key::Segment(_));
            if !per.show_values && per.key.iter().any(is_path) {
                self.from_paths.get_or_init(Box::default).see(new);
            } else if let Some(seen) = self.from_paths.get() {
                seen.learn(new);
            }
        }
    }
}

/// The name by which an override would know the value.
fn name_value(per: &Per, fields: &[Field]) -> String {
    if fields.iter().any(|field| field.fault().is_some()) {
        return "(unreadable)".to_owned();
    }
    if !per.show_values && per.key.iter().any(Key::may_be_secret) {
        let value = fields.iter().map(Field::text).collect::<Vec<_>>().join("|");
        return format!("sha256:{}", hex::encode(Sha256::digest(value)));
    }
    let parts = fields.iter().map(|field| match field {
        Field::Address(client) => name_client(*client),
        text => text.text().into_owned(),
    });
    parts.collect::<Vec<_>>().join("|")
}
