//! Limits as a rule states them. `crate::limit` holds the code that enforces each kind.
//!
//! Only these two files match on a limit, and never with a wildcard, so the compiler asks a new
//! kind every question. Other code calls the methods here.

mod adaptive;
mod breaker;
mod downstream;
mod kind;
mod load;
mod options;
mod per;
mod rate;
mod typed;

use std::cell::OnceCell;
use std::sync::LazyLock;

use serde::Serialize;

pub use adaptive::{Adaptive, Priorities, Priority};
pub use breaker::Breaker;
pub use downstream::{CheckType, Dependencies, Hint, Storage};
use kind::Describe;
pub use kind::LimitKind;
pub use load::{Concurrency, Cpu, Heap, Shed};
pub use options::Scope;
pub(crate) use per::Spelling;
pub use per::{HIDDEN_OVERRIDE, Missing, Per};
pub use rate::{Algorithm, Calendar, CalendarUnit, Cost, Period, Rate, status_ranges};
pub use typed::{MAX_TYPED_BYTES, Typed, typed_address};

use super::fields::declare::HasFields;
use super::fields::value::{LimitContext, Mentions, RuleContext};
use super::read::{Node, Object, words};
use super::target::Target;

/// Declares [`Limit`], and what every kind answers in its own file.
macro_rules! kinds {
    ($($kind:ident = $word:literal,)+) => {
        /// One reason to refuse a call.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(tag = "kind")]
        pub enum Limit {$(
            #[doc = concat!("The `", $word, "` limit.")]
            #[serde(rename = $word)]
            $kind(Box<$kind>),
        )+}

        words! {
            enum Tag { $($kind = $word,)+ }
        }

        /// Every kind of limit, in the order that the form lists them.
        pub static LIMIT_KINDS: LazyLock<Vec<LimitKind>> = LazyLock::new(|| vec![$(
            LimitKind { word: $word, label: $kind::LABEL, hint: $kind::HINT, table: $kind::table() },
        )+]);

        impl Limit {
            pub(super) fn read(node: &Node, rule: RuleContext) -> Option<Self> {
                node.object(|object| Some(match object.tag("kind")? {
                    $(Tag::$kind => Self::$kind(read($word, object, rule)),)+
                }))
            }

            /// The word that JSON uses for this kind of limit.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$kind(_) => Tag::$kind.as_str(),)+ }
            }

            /// The keys, targets and rules that the limit's fields refer to.
            pub fn mentions(&self) -> Mentions<'_> {
                let mut found = Mentions::default();
                match self { $(Self::$kind(limit) => limit.mention(&mut found),)+ }
                found
            }

            pub(super) fn in_words(&self, counted: &str, them: &str) -> String {
                match self { $(Self::$kind(limit) => limit.in_words(counted, them),)+ }
            }
        }
    };
}

kinds! {
    Rate = "rate",
    Concurrency = "concurrency",
    Adaptive = "adaptive",
    Heap = "heap",
    Cpu = "cpu",
    Breaker = "breaker",
    Hint = "hint",
    Dependencies = "dependencies",
    Storage = "storage",
}

impl LimitKind {
    pub fn named(word: &str) -> Option<&'static Self> {
        LIMIT_KINDS.iter().find(|kind| kind.word == word)
    }
}

fn read<T: Describe>(word: &str, object: &Object, rule: RuleContext) -> Box<T> {
    if let Some(why) = T::WHY_NOT_SHARED.filter(|_| object.has("scope")) {
        object.optional("scope", |node| match node.word()? {
            Scope::Machine => Some(()),
            Scope::Cluster => {
                let shared = LIMIT_KINDS.iter().filter(|kind| kind.table.field("scope").is_some());
                let shared = Vec::from_iter(shared.map(|kind| kind.word)).join(" and ");
                node.fail(format!(
                    "can be cluster only for {shared}, not for {word}: {why}; remove it"
                ))
            }
        });
    }
    let limit =
        T::read(object, &LimitContext { rule, table: T::table(), per_keys: OnceCell::new() });
    limit.check(object);
    Box::new(limit)
}

#[deny(clippy::wildcard_enum_match_arm)]
impl Limit {
    /// The limit's period, for the kinds that have one. A calendar's is its longest.
    pub fn period_ms(&self) -> Option<u64> {
        match self {
            Self::Rate(rate) => Some(rate.period().length_ms()),
            Self::Concurrency(concurrency) => Some(concurrency.period_ms),
            Self::Heap(heap) => Some(heap.period_ms),
            Self::Cpu(cpu) => Some(cpu.period_ms),
            Self::Breaker(breaker) => Some(breaker.period_ms),
            Self::Adaptive(_) | Self::Hint(_) | Self::Dependencies(_) | Self::Storage(_) => None,
        }
    }

    /// Whether the limit works only if it hears how calls end.
    pub fn needs_end(&self) -> bool {
        match self {
            Self::Rate(rate) => !rate.count_statuses.is_empty(),
            Self::Concurrency(_) | Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) => true,
            Self::Heap(_) | Self::Cpu(_) | Self::Dependencies(_) | Self::Storage(_) => false,
        }
    }

    /// Whether all machines share the limit.
    pub fn is_shared(&self) -> bool {
        match self {
            Self::Rate(rate) => rate.scope == Scope::Cluster,
            Self::Hint(hint) => hint.scope == Scope::Cluster,
            Self::Concurrency(_) | Self::Adaptive(_) | Self::Breaker(_) => false,
            Self::Heap(_) | Self::Cpu(_) | Self::Dependencies(_) | Self::Storage(_) => false,
        }
    }

    /// How the limit splits its budget.
    pub fn per(&self) -> Option<&Per> {
        match self {
            Self::Rate(rate) => rate.per.as_ref(),
            Self::Concurrency(concurrency) => concurrency.per.as_ref(),
            Self::Hint(hint) => hint.per.as_ref(),
            Self::Heap(_) | Self::Cpu(_) | Self::Storage(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Dependencies(_) => None,
        }
    }

    /// The threshold of a limit that counts calls.
    pub(crate) fn calls_allowed(&self) -> Option<u64> {
        match self {
            Self::Rate(rate) => Some(rate.threshold),
            Self::Concurrency(concurrency) => Some(concurrency.threshold),
            Self::Heap(_) | Self::Cpu(_) | Self::Storage(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// The other target whose calls this limit counts.
    pub fn watch(&self) -> Option<&Target> {
        match self {
            Self::Rate(rate) => rate.watch.as_ref(),
            Self::Concurrency(concurrency) => concurrency.watch.as_ref(),
            Self::Heap(_) | Self::Cpu(_) | Self::Storage(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// The calls that it allows in a period, which the console previews and charts.
    pub fn rate(&self) -> Option<&Rate> {
        match self {
            Self::Rate(rate) => Some(rate),
            Self::Concurrency(_) | Self::Heap(_) | Self::Cpu(_) | Self::Storage(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// The limit, if it finds its own number.
    pub fn adaptive(&self) -> Option<&Adaptive> {
        if let Self::Adaptive(adaptive) = self { Some(adaptive) } else { None }
    }

    /// The line to draw on the chart of readings that has this limit's `kind` as its id.
    pub fn highest_reading(&self) -> Option<f64> {
        match self {
            Self::Heap(heap) => Some(heap.threshold_mb as f64),
            Self::Cpu(cpu) => Some(cpu.threshold_percent.0),
            Self::Rate(_) | Self::Concurrency(_) | Self::Storage(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// Whether its clause is "allow so many", after which a sentence can say "the rest".
    pub(super) fn allows_a_number(&self) -> bool {
        match self {
            Self::Rate(rate) => rate.threshold > 0 && rate.watch.is_none(),
            Self::Concurrency(limit) => limit.threshold > 0 && limit.watch.is_none(),
            Self::Heap(_) | Self::Cpu(_) | Self::Storage(_) => false,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => false,
        }
    }
}
