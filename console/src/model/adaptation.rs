//! What an adaptive limit did, summed over machines and seconds.

use std::ops::AddAssign;

use tidegate_shared::protocol::{ByPriority, Stats};

/// Sums only, so that they merge in any order. The seconds in which a machine had a limit are kept
/// apart from the rest, since a limit says nothing of other machines' calls.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct AdaptationSums {
    /// Of the limits in the `limited` seconds.
    pub limit_sum: u64,
    pub limited: InFlight,
    pub unlimited: InFlight,
    pub admitted: ByPriority,
    pub lost: ByPriority,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct InFlight {
    /// Each machine's seconds count separately.
    pub seconds: u64,
    /// The time that calls spent in flight in them.
    pub call_ms: u64,
}

impl AdaptationSums {
    /// One machine's second, if the rule with this id had an adaptive limit there.
    pub fn of_rule(stats: &Stats, id: &str) -> Option<Self> {
        let it = stats.rule_adaptation.get(id)?;
        let mut sums = Self { admitted: it.admitted, lost: it.lost, ..Self::default() };
        let second = InFlight { seconds: 1, call_ms: (it.in_flight * 1e3).round() as u64 };
        // The limit cannot see a gateway's calls, so how many are in flight is unknown, and not 0.
        let is_unseen = stats.serves_gateway && it.in_flight == 0.0 && sums == Self::default();
        match it.limit {
            Some(limit) => (sums.limit_sum, sums.limited) = (limit, second),
            None if is_unseen => {}
            None => sums.unlimited = second,
        }
        Some(sums)
    }

    /// The mean on one machine, while it had one.
    pub fn limit(&self) -> Option<f64> {
        (self.limited.seconds > 0).then(|| self.limit_sum as f64 / self.limited.seconds as f64)
    }

    /// With a limit or without.
    pub fn in_flight(&self) -> InFlight {
        let mut all = self.limited;
        all += self.unlimited;
        all
    }

    /// The share of the machines' time in which they had a limit.
    pub fn limited_percent(&self) -> Option<f64> {
        let seconds = self.in_flight().seconds;
        (seconds > 0).then(|| self.limited.seconds as f64 * 100.0 / seconds as f64)
    }

    /// For each priority that had calls, highest first: its name, and the share that it lost.
    pub fn lost_percent(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let both = self.lost.named().into_iter().zip(self.admitted.named());
        both.filter_map(|((name, lost), (_, admitted))| {
            let calls = lost as f64 + admitted as f64;
            (calls > 0.0).then(|| (name, lost as f64 * 100.0 / calls))
        })
    }
}

impl InFlight {
    /// The calls in flight on one machine.
    pub fn mean(self) -> Option<f64> {
        (self.seconds > 0).then(|| self.call_ms as f64 / self.seconds as f64 / 1e3)
    }
}

impl AddAssign for InFlight {
    fn add_assign(&mut self, other: Self) {
        self.seconds = self.seconds.saturating_add(other.seconds);
        self.call_ms = self.call_ms.saturating_add(other.call_ms);
    }
}

impl AddAssign for AdaptationSums {
    fn add_assign(&mut self, other: Self) {
        self.limit_sum = self.limit_sum.saturating_add(other.limit_sum);
        self.limited += other.limited;
        self.unlimited += other.unlimited;
        self.admitted += other.admitted;
        self.lost += other.lost;
    }
}
