//! What one value has spent on this machine. Asking spends nothing, and leaves no trace.

use super::{Engine, Running, Standing};
use crate::protocol::lookup::{Count, Found, Holding, Peek, Question};
use crate::time::Nanos;

impl Engine {
    /// The counts are the canary's if one runs, since its numbers are those in force here.
    pub fn look_up(&self, Question { rule, value, budgets }: &Question, now: Nanos) -> Found {
        let versions = || self.versions.iter().filter(|it| it.id() == rule);
        let keeping = versions().filter(|it| it.active().standing != Standing::Disabled);
        let Some(running) = keeping.max_by_key(|it| it.active().canary.is_some()) else {
            return Found::default();
        };
        let holding = |Peek { pool, key, .. }: &Peek| {
            versions().flat_map(|it| &it.limiters).find_map(|limiter| {
                let holding = limiter.members().find_map(|it| it.holding(pool, key.0, now))?;
                let ban = limiter.cluster()?.ban_left(key.0, now).unwrap_or_default();
                Some(Holding { banned_ms: ban.as_millis(), ..holding })
            })
        };
        Found {
            runs: true,
            canary: running.active().canary.clone(),
            counts: value.iter().flat_map(|value| counts(running, value, now)).collect(),
            holdings: budgets.iter().map(holding).collect(),
            store: None,
        }
    }
}

fn counts(running: &Running, value: &str, now: Nanos) -> impl Iterator<Item = Count> {
    let (rule, limiters) = (running.rule(), &running.limiters);
    rule.limits.iter().zip(limiters).enumerate().filter_map(move |(index, (limit, limiter))| {
        let (limiter, place) = (limiter.rate()?, &rule.targets.first()?.place);
        let typed = limit.per()?.typed(value, place).ok()?;
        let budget = limiter.resolver.budget_of_typed(&typed, place)?;
        Some(Count { limit: index, ..limiter.look_up(budget, now) })
    })
}
