//! The `rate` limit.

mod calendar;
mod period;

use serde::Serialize;

pub use calendar::{Calendar, CalendarUnit};
pub use period::Period;

use super::kind::Describe;
use super::options::{Scope, calls, scope, watch};
use super::per::{Per, budget_in_words, per};
use crate::call::Key;
use crate::protocol::cluster::PoolConfig;
use crate::rule::fields::declare::*;
use crate::rule::fields::zone::{Zone, zone};
use crate::rule::read::{MAX_WHOLE, Object, words};
use crate::rule::target::Target;
use crate::rule::wording::{count_of, duration_in_words, some_of, with_commas};

fields! {
    /// So many calls in a period.
    pub struct Rate {
        /// How many calls. 0 refuses every call.
        threshold: u64 as "Calls allowed" = calls().example("e.g. 100").hint("0 refuses all."),
        /// In how long.
        period_ms: u64 as "Period" = period_or_calendar().or(SECOND)
            .hint("Such as 10 s, 5 min or 1 day."),
        /// How calls are counted.
        algorithm: Algorithm as "Algorithm" = word(Algorithm::in_form).or_default()
            .topic("bursts, queueing"),
        /// What a token bucket holds, if not the threshold.
        burst: Option<u64> as "Burst" = whole(1..=MAX_WHOLE).optional()
            .example("Same as calls allowed")
            .hint("The most that the bucket holds."),
        /// The longest wait in a queue.
        max_wait_ms: u64 as "Longest wait" = duration(0..=5 * MINUTE).or(500)
            .hint("A call that would wait longer is refused."),
        /// How long a cold limit takes to reach its numbers. 0 means no warm-up.
        warmup_ms: u64 as "Warm-up" = duration(0..=DAY).or(0)
            .example("None")
            .hint("Starts at a third, and rises over this long.")
            .topic("warm-up"),
        /// A budget for each value of a key.
        per: Option<Per> as "For each client" = per(),
        /// How much a call spends: a number, or a key that holds one.
        cost: Cost as "Cost of a call" = cost().or(Cost::Fixed(1))
            .hint("A number, or a key that holds one.")
            .topic("cost"),
        /// Only calls that are answered with one of these spend.
        count_statuses: Vec<u64> as "Count only these statuses" = statuses().or_default()
            .example("Any")
            .hint("401, 403 counts failed logins only.")
            .topic("count only failures"),
        /// How long a refused key stays refused. 0 means no ban.
        ban_ms: u64 as "Ban once refused" = duration(0..=30 * DAY).or(0)
            .example("No ban")
            .hint("Stays refused this long, such as 10 min.")
            .topic("ban for a while"),
        /// Another target, whose calls are counted in place of the rule's own.
        watch: Option<Target> as "Give way" = watch(),
        /// With cluster, all machines share one budget.
        scope: Scope as "Counted on" = scope(),
        /// Whether a machine that cannot hear the keeper refuses every call.
        strict: bool as "Strict: a machine that is cut off refuses every call" = flag().or(false)
            .hint("Otherwise it allows its share of the budget until it hears the keeper again."),
        /// In place of period_ms: the count starts afresh with each of these. A week starts on Monday.
        calendar: Option<CalendarUnit> as "Counted over" = word(CalendarUnit::in_form).optional()
            .example("A period"),
        /// The IANA name of the zone whose calendar it is.
        time_zone: Zone as "Time zone" = zone().or(Zone::UTC).hint("Such as Europe/Berlin."),
    }
    form: [
        row([threshold, calendar, period_ms, time_zone, scope, strict]),
        own_fold(per),
        fold("shaping", "Shaping", [algorithm, burst, max_wait_ms, warmup_ms, cost]),
        fold("abuse", "Abuse", [count_statuses, ban_ms]),
        own_fold(watch),
    ],
    constraints: {
        let (cluster, queue) = (scope.is(Scope::Cluster), algorithm.is(Algorithm::Queue));
        let on_one_machine = |subject, why| {
            refuse(subject, [cluster], &format!("cannot work with scope cluster, since {why}"))
        };
        let in_a_period = |subject, what| {
            let fix = "use a second limit, with a period, for";
            let why = "cannot work with a calendar, which only counts up to its boundary";
            refuse(subject, [calendar.given()], &format!("{why}; {fix} {what}"))
        };
        [
            on_one_machine(queue, "a queue spaces the calls of one machine; choose another"),
            on_one_machine(
                warmup_ms.changed(),
                "each machine warms up by itself; use a second limit for that",
            ),
            on_one_machine(watch.changed(), "watched calls lease no permits; remove it"),
            refuse(
                strict.changed(),
                [!cluster],
                "needs scope cluster, as a machine always keeps to its own budget; choose that, \
                 or remove it",
            )
            .set_aside(),
            refuse(
                period_ms.given(),
                [calendar.given()],
                "cannot work with a calendar, which takes its place; remove one of the two",
            )
            .set_aside(),
            refuse(
                time_zone.changed(),
                [!calendar.given()],
                "needs a calendar, as a period is the same in every zone; add one, or remove it",
            )
            .set_aside(),
            ignore(algorithm.changed(), [calendar.given()]),
            refuse(
                algorithm.given(),
                [calendar.given(), algorithm.is(Algorithm::SlidingWindow)],
                "cannot be sliding_window with a calendar, whose windows are fixed; remove it",
            ),
            in_a_period(algorithm.is(Algorithm::TokenBucket), "a bucket"),
            in_a_period(queue, "a queue"),
            in_a_period(burst.given(), "bursts"),
            in_a_period(warmup_ms.changed(), "warm-up"),
            refuse(
                burst.given(),
                [!algorithm.is(Algorithm::TokenBucket), !calendar.given()],
                "needs the token_bucket algorithm; choose that, or remove it",
            )
            .set_aside(),
            refuse(
                count_statuses.given(),
                [queue],
                "cannot work with a queue, which spaces calls before they are answered",
            ),
            refuse(
                watch.given(),
                [queue],
                "cannot work with a queue, which spaces only the rule's own calls",
            ),
            refuse(
                max_wait_ms.given(),
                [!queue],
                "needs the queue algorithm; choose that, or remove it",
            )
            .set_aside(),
            refuse(
                warmup_ms.changed(),
                [count_statuses.changed()],
                "cannot work with count_statuses, since most calls would not warm it",
            ),
        ]
    },
    read_first: [threshold, algorithm, per, scope],
    mistaken: [tz | zone => "did you mean time_zone?",],
}

words! {
    /// How a rate limit counts.
    pub enum Algorithm {
        SlidingWindow = "sliding_window",
        FixedWindow = "fixed_window",
        TokenBucket = "token_bucket",
        Queue = "queue",
    }
}

impl Algorithm {
    fn in_form(self) -> Alternative {
        match self {
            Self::SlidingWindow => {
                label("Sliding window").hint("No span of one period holds more.")
            }
            Self::FixedWindow => {
                label("Fixed window").hint("Starts afresh each period, so two can bunch.")
            }
            Self::TokenBucket => label("Token bucket").hint("Refills evenly, and allows a burst."),
            Self::Queue => label("Queue").hint("Calls wait, and leave evenly spaced."),
        }
    }
}

/// How much a call spends.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cost {
    /// The same for every call.
    Fixed(u64),
    /// The number that a key holds.
    Read(Key),
}

fn period_or_calendar() -> ValueReader<u64> {
    let ValueReader { value_type, read, .. } = period();
    ValueReader::new(value_type, move |node, context| {
        match node.value.as_u64() {
        Some(ms) if ms > DAY => node.fail(
            "must be a whole number from 1,000 to 86,400,000; for a week or a month, use a calendar",
        ),
        _ => read(node, context),
    }
    })
}

fn cost() -> ValueReader<Cost> {
    let (range, key) = (1..=MAX_WHOLE, key());
    let reader = ValueReader::new(ValueType::WholeOrKey(range.clone()), move |node, context| {
        match node.value.is_string() {
            true => (key.read)(node, context).map(Cost::Read),
            false => node.whole(range.clone()).map(Cost::Fixed),
        }
    });
    reader.mentioning(|cost, found| match cost {
        Cost::Read(key) => found.keys.push(key),
        Cost::Fixed(_) => {}
    })
}

impl Describe for Rate {
    const LABEL: &str = "Rate of calls";
    const WHY_NOT_SHARED: Option<&str> = None;

    fn in_words(&self, counted: &str, them: &str) -> String {
        let Self {
            threshold,
            period_ms: _,
            algorithm,
            burst: _,
            max_wait_ms,
            warmup_ms,
            ref per,
            ref cost,
            ref count_statuses,
            ban_ms,
            ref watch,
            scope,
            strict,
            calendar,
            time_zone: _,
        } = *self;
        if threshold == 0 && per.is_none() {
            return format!("refuse all {counted}");
        }
        let answered = match &count_statuses[..] {
            [] => String::new(),
            statuses => format!(" answered {}", some_of(status_ranges(statuses).into_iter(), "or")),
        };
        let pace = format!(
            "{answered} {}{}",
            self.period().in_words(),
            budget_in_words(per.as_ref(), scope)
        );
        let mut text = match watch {
            Some(watch) => {
                let watched = count_of(threshold, &watch.in_words());
                format!("refuse {them} while there are {watched}{pace}")
            }
            None => format!("allow {}{pace}", count_of(threshold, counted)),
        };
        match algorithm {
            _ if calendar.is_some() => {}
            Algorithm::SlidingWindow => {}
            Algorithm::FixedWindow => text += ", in fixed windows",
            Algorithm::TokenBucket => {
                text += &format!(", in bursts of up to {}", with_commas(self.capacity(threshold)))
            }
            Algorithm::Queue => {
                text +=
                    &format!(", evenly spaced, waiting up to {}", duration_in_words(max_wait_ms))
            }
        }
        match cost {
            Cost::Fixed(1) => {}
            Cost::Fixed(cost) => text += &format!(", each counting as {}", with_commas(*cost)),
            Cost::Read(key) => text += &format!(", each counting as its {key}"),
        }
        if strict {
            text += ", and none on a machine that is cut off";
        }
        if warmup_ms > 0 {
            text += &format!(", after warming up for {}", duration_in_words(warmup_ms));
        }
        if ban_ms > 0 {
            text += &format!(", then ban for {}", duration_in_words(ban_ms));
        }
        text
    }

    fn check(&self, object: &Object) {
        let pool = PoolConfig { period_ms: self.period_ms, ..PoolConfig::default() };
        let least = 2 * pool.refill_in_a_lease(self.threshold);
        let is_strict = self.scope == Scope::Cluster && self.strict;
        if is_strict && self.burst.is_some_and(|burst| burst < least) {
            object.refuse("burst", format!("is too small to lease from without ever passing it; raise it to {least}, or remove strict"));
        }
        let overrides = self.per.iter().flat_map(|per| per.overrides.values().copied());
        let most =
            overrides.fold(self.capacity(self.threshold), |most, own| most.max(self.capacity(own)));
        if matches!(self.cost, Cost::Fixed(cost) if cost > most && most > 0) {
            object.refuse(
                "cost",
                "is more than the limit ever holds, so no call could pass; lower it",
            );
        }
    }
}

impl Rate {
    /// The most that a key with this threshold can spend at once. A burst scales with an override.
    pub(crate) fn capacity(&self, threshold: u64) -> u64 {
        match self.burst {
            _ if threshold == 0 => 0,
            Some(burst) if threshold == self.threshold || self.threshold == 0 => burst,
            Some(burst) => {
                let scaled = u128::from(burst) * u128::from(threshold) / u128::from(self.threshold);
                scaled.clamp(1, MAX_WHOLE.into()) as u64
            }
            None => threshold,
        }
    }
}

/// Each status, but four or more in a row as one item, such as "500 to 599".
pub fn status_ranges(statuses: &[u64]) -> Vec<String> {
    let runs = statuses.chunk_by(|a, b| b.checked_sub(*a) == Some(1));
    let items = runs.flat_map(|run| match run {
        [first, _, _, .., last] => vec![format!("{first} to {last}")],
        few => few.iter().map(u64::to_string).collect(),
    });
    items.collect()
}
