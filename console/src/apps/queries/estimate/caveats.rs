//! What an estimate cannot know, and which way each such thing bends it.

use tidegate_shared::rule::{Cost, Missing, Rate, Traffic};

use super::super::filter::TargetFilter;
use super::sources::Keys;

pub(crate) struct Caveat {
    pub bias: Bias,
    pub why: &'static str,
}

/// How many calls the real limit would refuse, beside the estimate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bias {
    Fewer,
    More,
    /// The estimate says nothing.
    Unknown,
}

pub(super) fn about(filter: &TargetFilter, rate: &Rate, keys: Keys, seconds: usize) -> Vec<Caveat> {
    use Bias::*;
    let Rate {
        threshold,
        period_ms: _,
        algorithm: _,
        burst: _,
        max_wait_ms: _,
        warmup_ms,
        ref per,
        ref cost,
        ref count_statuses,
        ban_ms,
        ref watch,
        scope: _,
        strict: _,
        calendar: _,
        time_zone: _,
    } = *rate;
    let (rule, per) = (filter.rule, per.as_ref());
    let is_stricter = per.is_some_and(|per| {
        per.missing == Missing::Refuse || per.overrides.values().any(|own| *own < threshold)
    });
    [
        (
            filter.has_unknown_conditions(),
            Fewer,
            "Agents do not report who meets a condition, so this counts every call to the target.",
        ),
        (filter.is_partial, Fewer, "Only some of the calls drawn here may be the rule's."),
        (rule.traffic != Traffic::All, Fewer, "Load tests and real traffic are counted together."),
        (
            keys == Keys::Unknown,
            Fewer,
            "Each key gets its own budget, but this treats them all as one. Try the rule as a \
             monitor to see each key.",
        ),
        (
            keys == Keys::Busiest,
            More,
            "Agents report their 20 busiest sources, and quieter ones may pass the limit too.",
        ),
        (is_stricter, More, "Low overrides, or calls without the key, would be refused as well."),
        (!count_statuses.is_empty(), Fewer, "Only some answers spend, but this counts all."),
        (ban_ms > 0, More, "A ban would refuse more."),
        (warmup_ms > 0, More, "A limit that is warming up would refuse more."),
        (rule.limits.len() > 1, More, "The rule's other limits may refuse more."),
        (
            rate.period().length_ms() > seconds as u64 * 1_000,
            More,
            "The period is longer than the traffic at hand, so the budget may yet run out.",
        ),
        (
            filter.is_cut_short,
            More,
            "Agents report only their 20 busiest names, so quiet ones are missing.",
        ),
        (matches!(cost, Cost::Read(_)), Unknown, "Agents do not report what each call costs."),
        (watch.is_some(), Unknown, "The limit counts the calls to another target."),
    ]
    .into_iter()
    .filter_map(|(applies, bias, why)| applies.then_some(Caveat { bias, why }))
    .collect()
}
