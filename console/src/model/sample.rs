//! What was measured in one step of time, on one machine or many.

use std::collections::BTreeMap;

use tidegate_shared::protocol::{Answers, Counts, Stats};

use super::AdaptationSums;

pub(crate) const COARSE_STEP: i64 = 10;

/// Samples by the second at which their step begins.
pub(crate) type Points = BTreeMap<i64, Sample>;

/// Counts add up, and of the other fields the highest wins, so samples merge in any order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sample {
    pub counts: Counts,
    pub answers: Answers,
    /// The most calls that one machine had in one second, which is what a limit is about.
    pub peak_calls: u32,
    /// The most that one machine admitted in one second.
    pub peak_admitted: u32,
    pub heap_mb: Option<f32>,
    pub cpu_percent: Option<f32>,
    /// Boxed, since few rules have an adaptive limit.
    pub adaptation: Option<Box<AdaptationSums>>,
}

impl Sample {
    pub fn new(counts: Counts, answers: Answers) -> Self {
        let peak = |calls| u32::try_from(calls).unwrap_or(u32::MAX);
        let Counts { admitted, refused, would_refuse } = counts;
        let matched = admitted.saturating_add(refused).saturating_add(would_refuse);
        let (peak_calls, peak_admitted) = (peak(matched), peak(admitted));
        Self { counts, answers, peak_calls, peak_admitted, ..Self::default() }
    }

    /// One for each known rule that decided a call, saw one answered or adapts, with its id.
    pub fn of_rules(stats: &Stats, known: impl Fn(&str) -> bool) -> Vec<(&str, Self)> {
        let mut samples = Vec::new();
        let mut keep = |id, counts, answers| {
            if known(id) {
                samples.push((id, Self::new(counts, answers)));
            }
        };
        // Both maps are in id order, so one pass pairs them.
        let mut answered = stats.rule_answers.iter().map(|(id, it)| (id.as_str(), *it)).peekable();
        for (id, counts) in &stats.rules {
            while let Some((earlier, answers)) = answered.next_if(|(other, _)| *other < id.as_str())
            {
                keep(earlier, Counts::default(), answers);
            }
            let (_, answers) = answered.next_if(|(other, _)| other == id).unwrap_or_default();
            keep(id, *counts, answers);
        }
        answered.for_each(|(id, answers)| keep(id, Counts::default(), answers));
        for id in stats.rule_adaptation.keys().filter(|id| known(id)) {
            let index = samples.partition_point(|(other, _)| *other < id.as_str());
            if samples.get(index).is_none_or(|(other, _)| other != id) {
                samples.insert(index, (id, Self::default()));
            }
            samples[index].1.adaptation = AdaptationSums::of_rule(stats, id).map(Box::new);
        }
        samples
    }

    /// A machine admits what its monitors would refuse, so that count comes from their samples.
    pub fn of_machine<'a>(stats: &Stats, rules: impl Iterator<Item = &'a Self>) -> Self {
        let reading =
            |it: Option<f64>| it.map(|it| it as f32).filter(|it| (0.0..1e12).contains(it));
        let mut sample = Self::new(Counts { would_refuse: 0, ..stats.calls }, stats.answers);
        sample.counts.would_refuse =
            rules.map(|rule| rule.counts.would_refuse).fold(0, u64::saturating_add);
        Self { heap_mb: reading(stats.heap_mb), cpu_percent: reading(stats.cpu_percent), ..sample }
    }

    pub fn latency_ms(&self) -> Option<f64> {
        (self.answers.calls > 0)
            .then(|| self.answers.micros as f64 / self.answers.calls as f64 / 1e3)
    }

    pub fn error_percent(&self) -> Option<f64> {
        let Answers { calls, errors, .. } = self.answers;
        (calls > 0).then(|| errors.min(calls) as f64 * 100.0 / calls as f64)
    }

    pub fn merge(&mut self, other: &Self) {
        let highest = |a: Option<f32>, b: Option<f32>| a.into_iter().chain(b).reduce(f32::max);
        self.counts += other.counts;
        self.answers += other.answers;
        self.peak_calls = self.peak_calls.max(other.peak_calls);
        self.peak_admitted = self.peak_admitted.max(other.peak_admitted);
        self.heap_mb = highest(self.heap_mb, other.heap_mb);
        self.cpu_percent = highest(self.cpu_percent, other.cpu_percent);
        if let Some(other) = &other.adaptation {
            **self.adaptation.get_or_insert_default() += **other;
        }
    }
}

/// The start of the step that holds `second`.
pub(crate) fn floor(second: i64, step: i64) -> i64 {
    second - second.rem_euclid(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_rule_has_one_sample_whether_it_decided_or_was_answered_or_both() {
        let decided = |id: &str| (id.to_owned(), Counts { admitted: 1, ..Counts::default() });
        let answered = |id: &str| (id.to_owned(), Answers { calls: 2, ..Answers::default() });
        let (rules, rule_answers) = (
            ["b", "c", "d", "x"].map(decided).into(),
            ["a", "b", "d", "e", "y"].map(answered).into(),
        );
        let stats = Stats { rules, rule_answers, ..Stats::default() };
        let samples = Sample::of_rules(&stats, |id| id < "x").into_iter();
        assert_eq!(
            Vec::from_iter(samples.map(|(id, it)| (id, it.counts.admitted, it.answers.calls))),
            [("a", 0, 2), ("b", 1, 2), ("c", 1, 0), ("d", 1, 2), ("e", 0, 2)]
        );
    }
}
