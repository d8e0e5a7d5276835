//! Whose calls a limit would have refused.

use std::collections::BTreeMap;

use super::super::calls::SourceKind;
use super::super::filter::TargetFilter;
use super::super::jump::Jump;
use super::budget::Budget;
use super::sources::{Keys, Outcome};

/// Counts of sources are those that the lists name, so there may be more.
pub(crate) enum Victims {
    Unknown,
    /// While the target is flooded.
    Flood {
        kind: SourceKind,
        /// The share of the flood that is refused, from 0 to 1.
        of_flood: f64,
        /// The same for the target's other calls.
        of_others: f64,
        others_per_second: f64,
        other_sources: usize,
        /// Whether calls that the lists lack may be refused too.
        has_unlisted: bool,
    },
    /// At any other time.
    Sources {
        kind: SourceKind,
        /// The source that loses most, if that is most of what is refused.
        main: Option<String>,
        others: usize,
    },
}

impl Victims {
    /// The `budgets` hold the target's calls of so many `seconds`.
    pub(super) fn of(
        filter: &TargetFilter,
        outcome: &Outcome,
        flood: Option<&Jump>,
        budgets: &[Budget],
        seconds: usize,
    ) -> Self {
        let Outcome { kind, keys, refused, ref by_source } = *outcome;
        let calls: f64 = budgets.iter().map(|it| it.calls as f64).sum();
        let (refused, seconds) = (refused as f64, seconds.max(1) as f64);
        if keys == Keys::Unknown || filter.has_unknown_conditions() || filter.is_partial {
            return Self::Unknown;
        }
        let Some(jump) = flood.filter(|jump| jump.kind == kind) else {
            if by_source.is_empty() {
                return Self::Unknown;
            }
            let main = by_source.iter().find(|(_, own)| *own > refused / 2.0);
            let others = by_source.len() - usize::from(main.is_some());
            return Self::Sources { kind, main: main.map(|(name, _)| name.clone()), others };
        };
        let places = || filter.rule.targets.iter().map(|target| &target.place);
        let source = filter.source.as_ref();
        let [before, now] = [&jump.earlier, &jump.present]
            .map(|levels| places().map(|place| levels.of_calls(place, source)).sum::<f64>());
        let [regulars, present] = [&jump.earlier, &jump.present].map(|levels| {
            BTreeMap::from_iter(places().flat_map(|place| levels.by_source(place, kind)))
        });
        let is_flooder = |name: &str| jump.is_flooder(name);
        // A flood from very many is told from the others only by being new.
        let is_other = |name: &str| {
            !is_flooder(name) && (!jump.flooders.is_empty() || regulars.contains_key(name))
        };
        let is_mixed = match source {
            Some(source) => jump.is_balancer(&source.name),
            None => keys == Keys::One || jump.comes_through().is_some(),
        };
        let of_flooders = regulars.iter().filter(|it| is_flooder(it.0)).map(|it| it.1).sum::<f64>();
        // Where the flood's sources are known, anyone else is another, even if new.
        let is_named = jump.flooders.iter().map(|it| it.1).sum::<f64>() > jump.rise() / 2.0;
        let bystanders = present.iter().filter(|it| is_named && !is_flooder(it.0));
        let of_others = (before - of_flooders).max(bystanders.clone().map(|it| it.1).sum());
        let other_calls = match source {
            Some(source) if !is_mixed => f64::from(is_other(&source.name)) * calls,
            _ => (of_others * seconds).min(calls),
        };
        let (others_refused, other_sources) = if is_mixed {
            // One budget cannot tell the flood from the rest, so both lose the same share.
            let others = regulars.keys().filter(|name| is_other(name) && !jump.is_balancer(name));
            let others = others.count().max(bystanders.count());
            match keys {
                Keys::One => spread_over(budgets, other_calls, others),
                _ => (other_calls * refused / calls.max(1.0), others),
            }
        } else {
            let others = by_source.iter().filter(|(name, _)| is_other(name));
            (others.clone().map(|(_, own)| own).sum(), others.count())
        };
        // A target may hold only a part of the flood.
        let part = match (now - before) / jump.rise() {
            0.9.. => 1.0,
            part => part.max(0.0),
        };
        let share = |part: f64, whole: f64| (part / whole.max(1.0)).clamp(0.0, 1.0);
        Self::Flood {
            kind,
            of_flood: part * share(refused - others_refused, calls - other_calls),
            of_others: share(others_refused, other_calls),
            others_per_second: others_refused / seconds,
            other_sources,
            has_unlisted: source.is_none() && (keys == Keys::Busiest || filter.is_cut_short),
        }
    }
}

/// How many of some `calls` from some `sources` are refused if they reach all budgets evenly, and
/// how many sources are sure to lose any. A flood may reach only one machine.
fn spread_over(budgets: &[Budget], calls: f64, sources: usize) -> (f64, usize) {
    let met = Vec::from_iter(budgets.iter().filter(|it| it.calls > 0));
    let each = calls / met.len() as f64;
    let refused = met.iter().map(|it| (each / it.calls as f64).min(1.0) * it.refused as f64);
    (refused.sum(), if met.iter().all(|it| it.refused > 0) { sources } else { 0 })
}
