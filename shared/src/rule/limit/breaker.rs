//! The `breaker` limit.

use super::kind::Describe;
use crate::rule::fields::declare::*;
use crate::rule::read::MAX_WHOLE;
use crate::rule::wording::{duration_in_words, with_commas};

fields! {
    /// A circuit breaker.
    pub struct Breaker {
        /// Opens above this share of errors.
        error_percent: Option<Percent> as "Errors above (%)" = percent().optional().threshold()
            .example("e.g. 50")
            .hint("The breaker opens, and refuses every call for a while."),
        /// Opens above this many errors.
        error_count: Option<u64> as "Errors above (count)" = whole(0..=MAX_WHOLE).optional()
            .threshold()
            .example("Off")
            .topic("a count of errors"),
        /// The statuses that are errors, if not every 5xx but 501 and 505.
        error_statuses: Vec<u64> as "Error statuses" = statuses().or_default()
            .example("5xx but 501, 505")
            .hint("A list, such as 502, 503."),
        /// Opens above this share of slow calls.
        slow_percent: Option<Percent> as "Slow calls above (%)" = percent().optional().threshold()
            .example("Off")
            .topic("slow calls"),
        /// A call that takes longer is slow.
        slow_ms: Option<u64> as "Slow means longer than" = duration(1..=DAY).optional()
            .example("e.g. 500 ms"),
        /// The time that the figures cover.
        period_ms: u64 as "Measured over" = period().or(10 * SECOND)
            .topic("how much evidence it needs"),
        /// Never opens on fewer calls.
        min_calls: u64 as "Fewest calls to judge" = whole(1..=MAX_WHOLE).or(5),
        /// How long it stays open.
        open_ms: u64 as "Stay open for" = duration(1..=DAY).or(10 * SECOND),
        /// The steps of its recovery. With 1, one probe decides.
        phases: u64 as "Recovery phases" = whole(1..=100).or(1)
            .hint("1 is a single probe; 3 admits 33%, 67%, then all.")
            .topic("by one probe or in phases"),
        /// The calls that each phase is judged on.
        phase_calls: u64 as "Calls in a phase" = whole(1..=MAX_WHOLE).or(5),
    }
    form: [
        row([error_percent]),
        fold("triggers", "Other triggers", [slow_percent, slow_ms])
            .row([error_count, error_statuses]),
        fold("window", "Window", [period_ms, min_calls]),
        fold("recovery", "Recovery", [open_ms, phases, phase_calls]),
    ],
    constraints: [
        refuse(
            !slow_ms.given(),
            [slow_percent.given()],
            "is required with slow_percent, to say what slow means",
        ),
        refuse(!slow_percent.given(), [slow_ms.given()], "is required with slow_ms"),
        refuse(
            !error_percent.given(),
            [!error_count.given(), !slow_percent.given(), !slow_ms.given()],
            "is required, unless there is error_count, or slow_percent with slow_ms",
        ),
        refuse(
            error_statuses.given(),
            [slow_percent.given(), slow_ms.given(), !error_percent.given(), !error_count.given()],
            "has no use without error_percent or error_count",
        ),
    ],
}

impl Describe for Breaker {
    const LABEL: &str = "Circuit breaker";
    const WHY_NOT_SHARED: Option<&str> = Some("each machine judges the answers that it gets");

    fn in_words(&self, _: &str, them: &str) -> String {
        let Self {
            error_percent,
            error_count,
            error_statuses: _,
            slow_percent,
            slow_ms,
            period_ms,
            min_calls: _,
            open_ms,
            phases,
            phase_calls: _,
        } = *self;
        let share = |percent: Percent| match percent.0 {
            100.0 => "all".to_owned(),
            _ => format!("over {percent}"),
        };
        let triggers = [
            error_percent.map(|percent| format!("{} fail", share(percent))),
            error_count.map(|count| format!("more than {} fail", with_commas(count))),
            slow_percent.zip(slow_ms).map(|(percent, ms)| {
                format!("{} take longer than {}", share(percent), duration_in_words(ms))
            }),
        ];
        let recovery = match phases {
            1 => "try one call".to_owned(),
            phases => format!("recover in {phases} phases"),
        };
        format!(
            "stop {them} for {} when {} within {}, then {recovery}",
            duration_in_words(open_ms),
            triggers.into_iter().flatten().collect::<Vec<_>>().join(" or "),
            duration_in_words(period_ms)
        )
    }
}
