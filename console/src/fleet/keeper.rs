//! The console as the keeper of one app's cluster limits. Leases wait for its lock, so nothing holds
//! that for longer when there are more keys.

mod room;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tidegate_shared::keeper::Pool;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::protocol::lookup::{Peek, Peeked};

use self::room::Room;
use super::machine::MAX_MACHINES;
use crate::clock;
use crate::model::{App, SavedBudget};

/// Each limit of a rule has a pool, as has each of its canaries and, for a while, of its edits.
const MAX_POOLS_OF_A_RULE: usize = 256;

#[derive(Default)]
pub(super) struct Keeper(Mutex<Pools>);

#[derive(Default)]
struct Pools {
    /// By rule id, and then by name.
    rules: HashMap<String, HashMap<String, Kept>>,
    /// How many keys the pools have that share their [room](Room).
    shared_keys: u64,
}

struct Kept {
    pool: Pool,
    room: Room,
    is_calendar: bool,
}

impl Keeper {
    /// Milliseconds since 1970 as of the console's start, and steady from then on.
    fn steady_ms() -> u64 {
        static START: LazyLock<(Timestamp, Instant)> =
            LazyLock::new(|| (Timestamp::now(), Instant::now()));
        START.0.as_millisecond().unsigned_abs() + START.1.elapsed().as_millis() as u64
    }

    /// What has run out by then has done so for every pool, whichever clock it goes by.
    pub fn now() -> u64 {
        Self::steady_ms().min(clock::now().as_millisecond().unsigned_abs())
    }

    /// A request that cannot be served gets no answer, so its machine falls back.
    pub(super) fn answer(&self, app: &App, process: &str, mut request: Request) -> Option<Reply> {
        if !request.is_sound() || !app.rules.contains_key(&request.rule) {
            return None;
        }
        let Pools { rules, shared_keys } = &mut *self.0.lock();
        let pools = rules.entry(request.rule.clone()).or_default();
        if pools.len() >= MAX_POOLS_OF_A_RULE && !pools.contains_key(&request.pool) {
            return None;
        }
        let kept = Kept::find(pools, app, &request.rule, request.pool.clone());
        let elsewhere = *shared_keys - kept.shared_keys();
        request.terms.max_keys = request.terms.max_keys.min(kept.room.max_keys(elsewhere));
        request.machines = request.machines.min(MAX_MACHINES as u64);
        kept.is_calendar = request.terms.window.is_some();
        let reply = kept.pool.answer(process, &request, kept.now());
        *shared_keys = elsewhere + kept.shared_keys();
        Some(reply)
    }

    /// It makes no pool for a limit that no machine has asked about.
    pub fn peek(&self, rule: &str, peek: &Peek) -> Peeked {
        let rules = &self.0.lock().rules;
        let kept = rules.get(rule).and_then(|pools| pools.get(&peek.pool));
        kept.map(|kept| kept.pool.peek(peek, kept.now())).unwrap_or_default()
    }

    /// What is spent of a pool, over all of its keys.
    pub fn spent(&self, rule: &str, name: &str, is_bucket: bool) -> Option<u64> {
        let pools = self.0.lock();
        let kept = pools.rules.get(rule)?.get(name)?;
        kept.pool.spent(is_bucket, kept.now())
    }

    /// Frees what has run out, and pools that must give way. `app` reads what is stored.
    pub async fn sweep(&self, app: impl Fn() -> Arc<App>) {
        for (rule, name) in self.names() {
            while !self.sweep_some(&app(), &rule, &name) {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Up to about `most` budgets, and whether that leaves any. Each pool gets an equal part, so a
    /// flood on one does not hold back the others.
    pub fn take_unsaved(&self, most: usize) -> (Vec<SavedBudget>, bool) {
        let rules = &mut self.0.lock().rules;
        let waiting = rules.values().flat_map(HashMap::values).filter(|it| it.pool.unsaved() > 0);
        let part = most.div_ceil(waiting.count().max(1));
        let (mut unsaved, mut has_more) = (Vec::new(), false);
        for (rule, pools) in rules {
            for (name, Kept { pool, .. }) in pools {
                let named = |budget| SavedBudget { rule: rule.clone(), pool: name.clone(), budget };
                unsaved.extend(pool.take_unsaved(part).into_iter().map(named));
                has_more |= pool.unsaved() > 0;
            }
        }
        (unsaved, has_more)
    }

    /// Has budgets saved again, after a write that failed.
    pub fn mark_unsaved(&self, budgets: &[SavedBudget]) {
        let rules = &mut self.0.lock().rules;
        for SavedBudget { rule, pool, budget } in budgets {
            if let Some(kept) = rules.get_mut(rule).and_then(|pools| pools.get_mut(pool)) {
                kept.pool.mark_unsaved(budget.key);
            }
        }
    }

    pub fn restore(&self, app: &App, SavedBudget { rule, pool, budget }: SavedBudget) {
        let Pools { rules, shared_keys } = &mut *self.0.lock();
        let kept = Kept::find(rules.entry(rule.clone()).or_default(), app, &rule, pool);
        if kept.room.gives_way(*shared_keys) {
            return;
        }
        *shared_keys -= kept.shared_keys();
        kept.pool.restore(budget);
        *shared_keys += kept.shared_keys();
    }

    pub(super) fn forget(&self, machine: &str) {
        let rules = &mut self.0.lock().rules;
        rules.values_mut().flat_map(HashMap::values_mut).for_each(|it| it.pool.forget(machine));
    }

    /// Each pool's rule and name.
    fn names(&self) -> Vec<(String, String)> {
        let mut names = Vec::new();
        for (rule, pools) in &self.0.lock().rules {
            names.extend(pools.keys().map(|name| (rule.clone(), name.clone())));
        }
        names
    }

    /// Takes one step of a pool's sweep, and says whether it was the last.
    fn sweep_some(&self, app: &App, rule: &str, name: &str) -> bool {
        let mut all = self.0.lock();
        let Pools { rules, shared_keys } = &mut *all;
        let Some(pools) = rules.get_mut(rule) else { return true };
        let Some(kept) = pools.get_mut(name) else { return true };
        *shared_keys -= kept.shared_keys();
        let now = kept.now();
        let (has_ended, mut unused) = (kept.pool.sweep_some(now), None);
        if has_ended {
            kept.room = Room::of(app, rule, name);
        }
        let gives_way = has_ended
            && kept.room.gives_way(*shared_keys + kept.shared_keys())
            && !kept.pool.has_machines(now);
        match kept.pool.is_in_use(now) && !gives_way {
            true => *shared_keys += kept.shared_keys(),
            false => unused = pools.remove(name),
        }
        if pools.is_empty() {
            rules.remove(rule);
        }
        // A lease that waits goes first, and does not wait while a large pool is freed.
        MutexGuard::unlock_fair(all);
        has_ended || unused.is_some()
    }
}

impl Kept {
    fn find<'a>(
        pools: &'a mut HashMap<String, Self>,
        app: &App,
        rule: &str,
        name: String,
    ) -> &'a mut Self {
        pools.entry(name).or_insert_with_key(|name| Self {
            pool: Pool::default(),
            room: Room::of(app, rule, name),
            is_calendar: false,
        })
    }

    /// A calendar goes by the time of day, from which a steady clock parts at each step or suspend.
    fn now(&self) -> u64 {
        match self.is_calendar {
            true => clock::now().as_millisecond().unsigned_abs(),
            false => Keeper::steady_ms(),
        }
    }

    fn shared_keys(&self) -> u64 {
        if self.room == Room::Own { 0 } else { self.pool.keys() as u64 }
    }
}
