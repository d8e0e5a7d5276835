//! The narrowest rate limit that would bring a jump back to its earlier level.

use serde_json::Value;
use tidegate_shared::rule::Rule;

use super::super::calls::{Calls, Source};
use super::Jump;

/// A longer period holds a small rate more tightly, and still lets an honest burst through.
const PERIODS: [f64; 3] = [1.0, 10.0, 60.0];
/// What a limit may leave of a rise, and still count as restoring the level.
const LEFT_OF_RISE: f64 = 0.1;
/// What a limit for each source may leave, and still be better than one that refuses everyone.
const LEFT_TO_SPARE_OTHERS: f64 = 0.25;
/// A page's few requests at once are no flood, however quiet every client was before.
const LEAST_FOR_EACH: f64 = 5.0;
/// A source is part of the flood from this many times the busiest earlier one.
const HEAVY: f64 = 3.0;
/// With this many heavy sources, agents' lists may have had no room for the others.
const MANY_HEAVY: usize = 12;

/// Whose calls a rule limits, narrowest first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reach {
    OneSource(Source),
    EachSource,
    Everyone,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Remedy {
    pub reach: Reach,
    /// For each machine.
    pub threshold: u64,
    pub period_ms: u64,
    /// If not, it only cuts most of the rise.
    pub restores: bool,
}

impl Jump {
    pub(super) fn find_flooders(&self) -> Vec<(String, f64)> {
        let earlier = self.earlier.by_source(&self.place, self.kind);
        let usual = self.busiest_earlier_source().map_or(0.0, |(_, rate)| rate);
        let mut flooders = Vec::from_iter(
            (self.present.by_source(&self.place, self.kind).into_iter())
                .filter(|(name, now)| {
                    let before = earlier.get(name).copied().unwrap_or_default();
                    let is_heavy =
                        *now >= usual.max(1.0) * HEAVY || now - before > self.rise() / 2.0;
                    is_heavy && *now >= before * 2.0 && !self.is_balancer(name)
                })
                .map(|(name, now)| (name.to_owned(), now)),
        );
        // Of very many, a few are busier by chance.
        let named: f64 = flooders.iter().map(|(_, now)| now).sum();
        if flooders.len() < MANY_HEAVY && named < self.rise() * LEFT_OF_RISE {
            return Vec::new();
        }
        flooders.sort_by(|a, b| b.1.total_cmp(&a.1));
        flooders
    }

    pub fn is_flooder(&self, name: &str) -> bool {
        self.flooders.iter().any(|(flooder, _)| flooder == name)
    }

    pub(super) fn busiest_earlier_source(&self) -> Option<(&str, f64)> {
        let earlier = self.earlier.by_source(&self.place, self.kind);
        earlier
            .into_iter()
            .filter(|(it, _)| !self.is_balancer(it))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn remedy(&self) -> Remedy {
        self.for_one_source().or_else(|| self.for_each_source()).unwrap_or_else(|| {
            let (threshold, period_ms) = holding(self.before, self.now, self.machines);
            Remedy { reach: Reach::Everyone, threshold, period_ms, restores: true }
        })
    }

    /// The remedy as a rule, in JSON.
    pub fn rule(&self, remedy: &Remedy) -> Value {
        let (source, each) = match &remedy.reach {
            Reach::OneSource(source) => (Some(source.clone()), None),
            Reach::EachSource => (None, Some(self.kind)),
            Reach::Everyone => (None, None),
        };
        let calls = Calls { source, ..self.calls.clone() };
        let mut rule = calls.rule(remedy.threshold, remedy.period_ms, each);
        if remedy.period_ms > 1_000 {
            // A flood would spend a window's whole budget at its start, and so come in waves.
            rule["limits"][0]["algorithm"] = "token_bucket".into();
        }
        rule
    }

    /// The threshold and period for a rule with one target, if its calls have jumped too.
    pub fn restoring(&self, rule: &Rule, machines: usize) -> Option<(u64, u64)> {
        let (place, source) = (&rule.targets.first()?.place, Source::of_rule(rule));
        let [before, now] =
            [&self.earlier, &self.present].map(|it| it.of_calls(place, source.as_ref()));
        (now > before * 2.0).then(|| holding(before, now, machines as f64))
    }

    fn for_one_source(&self) -> Option<Remedy> {
        let (name, now) = self.flooders.first()?;
        let source = Source { kind: self.kind, name: name.clone() };
        let before = self.earlier.of_calls(&self.place, Some(&source));
        let (threshold, period_ms) = holding(before, *now, self.flooder_machines);
        let admitted = threshold as f64 * self.flooder_machines * 1e3 / period_ms as f64;
        // Beside a second flooder, even a small one, the level is better restored for each.
        let rest = self.flooders[1..].iter().map(|(_, now)| now).sum::<f64>();
        (rest <= self.rise() * LEFT_OF_RISE && self.restores(now - admitted.min(*now))).then_some(
            Remedy { reach: Reach::OneSource(source), threshold, period_ms, restores: true },
        )
    }

    fn for_each_source(&self) -> Option<Remedy> {
        // A limit for each address would be one for the balancer too.
        let sources = [&self.earlier, &self.present].map(|it| it.by_source(&self.place, self.kind));
        if self.flooders.is_empty() || sources.iter().flatten().any(|it| self.is_balancer(it.0)) {
            return None;
        }
        let named: f64 = self.flooders.iter().map(|(_, now)| now).sum();
        let with_unlisted = match self.flooders.len() {
            MANY_HEAVY.. => (self.rise() / named).max(1.0),
            _ => 1.0,
        };
        let usual = self.busiest_earlier_source().map_or(0.0, |it| it.1 / self.usual_machines);
        let others = self.bursts.iter().filter(|(name, _)| !self.is_flooder(name));
        let least = others.fold(LEAST_FOR_EACH, |most, (_, calls)| most.max(*calls));
        let limits = PERIODS.map(|period| {
            let threshold = allowance(usual * period).max(least);
            let admitted = threshold * self.flooder_machines / period;
            let cut: f64 = self.flooders.iter().map(|(_, now)| (now - admitted).max(0.0)).sum();
            (threshold as u64, period as u64 * 1_000, cut * with_unlisted)
        });
        let most = self.rise() * (1.0 - LEFT_TO_SPARE_OTHERS);
        let (threshold, period_ms, cut) = *(limits.iter().find(|it| self.restores(it.2)))
            .or_else(|| limits.iter().find(|it| it.2 >= most))?;
        let restores = self.restores(cut);
        Some(Remedy { reach: Reach::EachSource, threshold, period_ms, restores })
    }

    /// Whether refusing so many calls a second leaves about the earlier level.
    pub(super) fn restores(&self, cut: f64) -> bool {
        self.rise() - cut <= (self.rise() * LEFT_OF_RISE).max(self.before * 0.3)
    }
}

/// The threshold and period for each of some machines that hold calls to their level `before`.
fn holding(before: f64, now: f64, machines: f64) -> (u64, u64) {
    let limits = PERIODS.map(|period| (allowance(before / machines * period), period));
    let is_tight = |(threshold, period): &(f64, f64)| {
        threshold * machines / period - before <= (now - before) * LEFT_OF_RISE / 2.0
    };
    // Past this, a longer period would hold no tighter, and let larger bursts through.
    let is_large = |(threshold, _): &(f64, f64)| *threshold >= 100.0;
    let (threshold, period) =
        limits.into_iter().find(|it| is_tight(it) || is_large(it)).unwrap_or(limits[2]);
    (threshold as u64, period as u64 * 1_000)
}

/// A threshold that calls with this mean seldom pass by chance, in two significant digits.
fn allowance(mean: f64) -> f64 {
    let most = (mean + (3.0 * mean.sqrt()).max(mean * 0.2)).max(1.0);
    let unit = 10f64.powf((most.log10().floor() - 1.0).max(0.0));
    (most / unit).ceil() * unit
}
