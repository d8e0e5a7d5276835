//! The `adaptive` limit.

#[cfg(test)]
mod tests;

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
        priorities: Priorities as "Priorities" = object().or(Priorities::defaults()),
        /// Within a priority, the values of this key that send most are refused first.
        fair_by: Option<Key> as "Share fairly by" = key().optional()
            .hint("Optional. Within a priority, those who send most are refused first."),
        /// The longest that a call waits for a place. Without it, the service's latency decides.
        max_wait_ms: Option<u64> as "Longest wait" = duration(0..=MINUTE).optional()
            .example("Chosen from the latency"),
        /// The limit is never lower.
        min: Option<u64> as "Lowest limit" = whole(1..=1_000_000).optional()
            .example("2")
            .hint("Calls at once, on each machine."),
        /// The limit is never higher, and this many apply even while the service keeps up.
        max: Option<u64> as "Highest limit" = whole(1..=1_000_000).optional()
            .example("No bound")
            .hint("It holds even with no overload."),
    }
    form: [
        row([fair_by]).row([priorities]),
        fold("bounds", "Bounds and waiting", [min, max, max_wait_ms]),
    ],
    mistaken: [
        threshold | limit | period_ms =>
            "an adaptive limit finds its own number, so remove it, or bound that with min and max",
        per | key => "to refuse the heaviest users first, give fair_by a key such as ip",
        priority | critical | high | low =>
            r#"list targets under priorities, as in "priorities": {"critical": [TARGET]}"#,
    ],
}

fields! {
    /// The calls that matter more, or less, than the others. A call gets the highest that it matches.
    pub struct Priorities {
        /// Refused last.
        critical: Vec<Target> as "Critical" = targets("critical target")
            .example("e.g. /checkout")
            .hint("Refused last."),
        /// Refused after normal calls.
        high: Vec<Target> as "High" = targets("high-priority target")
            .example("e.g. /cart/**")
            .hint("Served before normal calls, which are all those not listed."),
        /// Refused first.
        low: Vec<Target> as "Low" = targets("low-priority target")
            .example("e.g. /search")
            .hint("Refused first."),
    }
    form: [row([critical]).row([high]).row([low])],
    mistaken: [
        normal | medium | default =>
            "every call that is not critical, high or low is normal, so remove it",
    ],
}

/// In the order in which calls get a place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Critical,
    High,
    Normal,
    Low,
}

impl Priority {
    /// The word that JSON uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::High => "high",
            Self::Normal => "normal",
            Self::Low => "low",
        }
    }
}

fn targets(noun: &'static str) -> TypedField<Vec<Target>> {
    subsets(MAX_TARGETS, noun).or_default()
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
    const LABEL: &str = "Overload";
    const HINT: &str = "Adaptive: it finds how many calls can run at once, and needs no number.";
    const WHY_NOT_SHARED: Option<&str> = Some("each machine finds what its own service can take");

    fn in_words(&self, counted: &str, _: &str) -> String {
        let Self { priorities, fair_by, max_wait_ms, min, max } = self;
        let bounds = match (min.map(with_commas), max.map(with_commas)) {
            (None, None) => String::new(),
            (Some(min), None) => format!(", but at least {min}"),
            (None, Some(max)) => format!(", and never more than {max}"),
            (Some(min), Some(max)) => format!(", but at least {min} and never more than {max}"),
        };
        let wait = max_wait_ms.map(|ms| match ms {
            0 => "let none wait".to_owned(),
            _ => format!("let others wait up to {}", duration_in_words(ms)),
        });
        let order = priorities.in_words();
        let fairness = fair_by.as_ref().map(|key| {
            let within = if order.is_some() { "within a priority, " } else { "" };
            match key {
                Key::Ip => format!("{within}refuse the busiest client IPs first"),
                Key::Caller => format!("{within}refuse the busiest callers first"),
                key => format!("{within}refuse the busiest values of {key} first"),
            }
        });
        let limit = format!("allow as many {counted} at a time as each machine can handle{bounds}");
        Vec::from_iter([Some(limit), wait, order, fairness].into_iter().flatten()).join("; ")
    }

    fn check(&self, object: &Object) {
        if let Some((_, max)) = self.min.zip(self.max).filter(|(min, max)| min > max) {
            let max = with_commas(max);
            object.refuse(
                "min",
                format!("is over the highest limit, {max}; lower it, or raise that"),
            );
        }
        // Comparing compiles paths, which the copy takes with it.
        let Priorities { critical, high, low } = self.priorities.clone();
        let lists = [("critical", critical), ("high", high), ("low", low)];
        for (rank, (name, targets)) in lists.iter().enumerate() {
            for (index, target) in targets.iter().enumerate() {
                object.refuse_slip(&format!("priorities.{name}[{index}]"), || {
                    lists[..rank].iter().find_map(|(higher, targets)| {
                        let wider = targets.iter().find(|it| it.includes(target))?.in_brief();
                        Some(format!(
                            "is {higher} already, as {wider}, and the higher priority wins; \
                             remove one, or narrow the {higher} one"
                        ))
                    })
                });
            }
        }
    }
}

impl Priorities {
    /// Such as "under overload, serve /checkout first, then /cart, and /search last".
    fn in_words(&self) -> Option<String> {
        let Self { critical, high, low } = self;
        let listed = |targets: &Vec<Target>| {
            (!targets.is_empty()).then(|| some_of(targets.iter().map(Target::in_brief), "and"))
        };
        let early = match (listed(critical), listed(high)) {
            (Some(critical), Some(high)) => Some(format!("{critical} first, then {high}")),
            (critical, high) => critical.or(high).map(|it| it + " first"),
        };
        let parts = Vec::from_iter(early.into_iter().chain(listed(low).map(|it| it + " last")));
        (!parts.is_empty()).then(|| format!("under overload, serve {}", parts.join(", and ")))
    }
}
