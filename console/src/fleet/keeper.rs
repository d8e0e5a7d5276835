//! The console as the keeper of one app's cluster limits.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidegate_shared::engine::MAX_TRACKED_KEYS;
use tidegate_shared::keeper::Pool;
use tidegate_shared::protocol::cluster::{Reply, Request};

use super::machine::MAX_MACHINES;
use crate::model::{App, SavedBudget};

/// Each limit of a rule has a pool, as has each of its canaries and, for a while, of its edits.
const MAX_POOLS_OF_A_RULE: usize = 256;

#[derive(Default)]
pub(super) struct Keeper(Mutex<Pools>);

#[derive(Default)]
struct Pools {
    /// By rule id, and then by name.
    rules: HashMap<String, HashMap<String, Pool>>,
    keys: usize,
    /// By pool name: what was spent of it, and until when that figure is used.
    totals: HashMap<String, (u64, u64)>,
}

impl Keeper {
    /// Milliseconds since 1970 as of the console's start, and steady from then on.
    pub fn now() -> u64 {
        static START: LazyLock<(Timestamp, Instant)> =
            LazyLock::new(|| (Timestamp::now(), Instant::now()));
        START.0.as_millisecond().unsigned_abs() + START.1.elapsed().as_millis() as u64
    }

    /// A request that cannot be served gets no answer, so its machine falls back.
    pub(super) fn answer(&self, app: &App, process: &str, mut request: Request) -> Option<Reply> {
        if !request.is_sound() || !app.rules.contains_key(&request.rule) {
            return None;
        }
        let Pools { rules, keys, .. } = &mut *self.0.lock();
        let pools = rules.entry(request.rule.clone()).or_default();
        if pools.len() >= MAX_POOLS_OF_A_RULE && !pools.contains_key(&request.pool) {
            return None;
        }
        let pool = pools.entry(request.pool.clone()).or_default();
        let elsewhere = *keys - pool.keys();
        let room = MAX_TRACKED_KEYS.saturating_sub(elsewhere as u64).max(1);
        request.terms.max_keys = request.terms.max_keys.min(room);
        request.machines = request.machines.min(MAX_MACHINES as u64);
        let reply = pool.answer(process, &request, Self::now());
        *keys = elsewhere + pool.keys();
        Some(reply)
    }

    /// What is spent of a pool, over all of its keys. Leases wait while they are added up, so the
    /// more there are, the longer a sum is reused.
    pub fn spent(&self, rule: &str, name: String, is_bucket: bool) -> Option<u64> {
        let (Pools { rules, totals, .. }, now) = (&mut *self.0.lock(), Self::now());
        let pool = rules.get(rule)?.get(&name)?;
        let (spent, until) = totals.entry(name).or_default();
        if now >= *until {
            (*spent, *until) = (pool.spent(is_bucket, now), now + pool.keys() as u64 / 100);
        }
        Some(*spent)
    }

    /// Frees what has run out, and the pools of deleted rules.
    pub fn sweep(&self, app: &App) {
        let (Pools { rules, keys, totals }, now) = (&mut *self.0.lock(), Self::now());
        totals.retain(|_, (_, until)| now < *until);
        rules.retain(|id, pools| {
            pools.retain(|_, pool| pool.sweep(now));
            app.rules.contains_key(id) && !pools.is_empty()
        });
        *keys = rules.values().flat_map(HashMap::values).map(Pool::keys).sum();
    }

    pub fn take_unsaved(&self) -> Vec<SavedBudget> {
        let mut unsaved = Vec::new();
        for (rule, pools) in &mut self.0.lock().rules {
            for (name, pool) in pools {
                let named = |budget| SavedBudget { rule: rule.clone(), pool: name.clone(), budget };
                unsaved.extend(pool.take_unsaved().into_iter().map(named));
            }
        }
        unsaved
    }

    /// Has budgets saved again, after a write that failed.
    pub fn mark_unsaved(&self, budgets: &[SavedBudget]) {
        let rules = &mut self.0.lock().rules;
        for SavedBudget { rule, pool, budget } in budgets {
            if let Some(pool) = rules.get_mut(rule).and_then(|pools| pools.get_mut(pool)) {
                pool.mark_unsaved(budget.key);
            }
        }
    }

    pub fn restore(&self, SavedBudget { rule, pool, budget }: SavedBudget) {
        let Pools { rules, keys, .. } = &mut *self.0.lock();
        rules.entry(rule).or_default().entry(pool).or_default().restore(budget);
        *keys += 1;
    }

    pub(super) fn forget(&self, machine: &str) {
        let rules = &mut self.0.lock().rules;
        rules.values_mut().flat_map(HashMap::values_mut).for_each(|pool| pool.forget(machine));
    }
}
