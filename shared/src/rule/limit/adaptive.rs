//! The `adaptive` limit.

use super::kind::Describe;
use crate::call::{Call, Key};
use crate::rule::fields::declare::*;
use crate::rule::read::Object;
use crate::rule::target::Target;
use crate::rule::wording::{duration_in_words, some_of, with_commas};

const MAX_TARGETS: usize = 50;

fields! {
    /// Finds how many calls the service can run at once, and refuses the least important first.
    pub struct Adaptive {
        /// The calls that matter more, or less, than the others.
        priorities: Priorities as "Priorities" = object().or(Priorities::defaults())
            .topic("which calls to refuse last, and which first"),
        /// Within a priority, the values of this key that send most are refused first.
        fair_by: Option<Key> as "Refuse the heaviest users first, by" = key().optional(),
        /// The longest that a call waits for a place. Without it, the service's latency decides.
        max_wait_ms: Option<u64> as "Longest wait" = duration(0..=MINUTE).optional()
            .example("Chosen from the latency"),
        /// The limit is never lower.
        min: Option<u64> as "Fewest calls at once" = whole(1..=1_000_000).optional()
            .example("2"),
        /// The limit is never higher, and this many are never exceeded.
        max: Option<u64> as "Most calls at once" = whole(1..=1_000_000).optional()
            .example("No bound"),
    }
    form: [
        row([fair_by]),
        own_fold(priorities),
        fold("bounds", "Bounds", [min, max, max_wait_ms]),
    ],
}

fields! {
    /// The calls that matter more, or less, than the others. A call gets the highest that it matches.
    pub struct Priorities {
        /// Refused last.
        critical: Vec<Target> as "Critical" = targets(),
        /// Refused after normal calls.
        high: Vec<Target> as "High" = targets(),
        /// Refused first.
        low: Vec<Target> as "Low" = targets(),
    }
    form: [row([critical]).row([high]).row([low])],
}

/// In the order in which calls get a place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Critical,
    High,
    Normal,
    Low,
}

fn targets() -> TypedField<Vec<Target>> {
    list(0..=MAX_TARGETS, target("calls")).or_default()
}

impl Adaptive {
    /// A call that can be read in several ways gets the lowest priority of any of them.
    #[inline]
    pub fn priority_of(&self, call: &Call) -> Priority {
        let Priorities { critical, high, low } = &self.priorities;
        if critical.iter().any(|target| target.exempts(call)) {
            Priority::Critical
        } else if high.iter().any(|target| target.exempts(call)) {
            Priority::High
        } else if low.iter().any(|target| target.matches(call)) {
            Priority::Low
        } else {
            Priority::Normal
        }
    }
}

impl Describe for Adaptive {
    const LABEL: &str = "As many as the service can take";
    const HINT: &str = "Finds the limit by itself. Nothing is refused while the service keeps up.";
    const WHY_NOT_SHARED: Option<&str> = Some("each machine finds what its own service can take");

    fn in_words(&self, counted: &str, _: &str) -> String {
        let Self { priorities: Priorities { critical, high, low }, fair_by, max_wait_ms, min, max } =
            self;
        let mut text = format!("allow as many {counted} at a time as each machine can take");
        let bounds = [("at least", min), ("at most", max)].into_iter();
        let bounds = bounds.filter_map(|(it, n)| Some(format!("{it} {}", with_commas((*n)?))));
        let wait = max_wait_ms.map(|ms| format!("waiting up to {}", duration_in_words(ms)));
        let notes = Vec::from_iter(bounds.chain(wait));
        if !notes.is_empty() {
            text += &format!(" ({})", notes.join(", "));
        }
        let listed = |targets: &[Target]| some_of(targets.iter().map(Target::in_words), "and");
        for (targets, when) in [(low, "first"), (high, "late"), (critical, "last")] {
            if !targets.is_empty() {
                text += &format!("; refuse {} {when}", listed(targets));
            }
        }
        if let Some(key) = fair_by {
            text += &format!("; refuse the heaviest users by {key} before others");
        }
        text
    }

    fn check(&self, object: &Object) {
        if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            object.refuse("min", "must not be over max");
        }
    }
}
