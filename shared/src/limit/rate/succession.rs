//! What a rate limiter takes over from those before it.
//!
//! An edit keeps the counts. A canary works on a copy, which it makes key by key as calls come, so
//! its bans and its numbers never touch the stored rule's. It passes on only what calls spend.

use std::sync::Arc;

use parking_lot::Mutex;

use super::budget::{Budget, KeptBudget};
use super::calendar::Windows;
use super::meter::Quota;
use super::{RateLimiter, RateState, Stored, closing_cost};
use crate::limit::per::KeyResolver;
use crate::limit::table::{KeyHash, KeyedState};
use crate::limit::{BudgetKey, BuildContext, Earlier, MatchedCall};
use crate::rule::{Algorithm, Rate};
use crate::time::Nanos;

fn inherit(
    limit: &Rate,
    Earlier { stored, canary }: Earlier<&Arc<RateLimiter>>,
    context: &BuildContext,
) -> (Arc<RateState>, Option<Stored>) {
    let take_over = |earlier: &Arc<RateLimiter>| {
        earlier.advance_all(context.now);
        earlier.state.clone()
    };
    let goes_on = canary.filter(|_| context.canary_goes_on);
    let state = match (stored, canary) {
        (Some(stored), _) if context.canary.is_some() => {
            let state = goes_on.map_or_else(|| stored.fork(limit, context), take_over);
            let Rate { cost, count_statuses, watch, .. } = &stored.limit;
            let is_charged =
                (cost, count_statuses, watch) == (&limit.cost, &limit.count_statuses, &limit.watch);
            return (state, Some(Stored { limiter: stored.clone(), is_charged }));
        }
        (Some(stored), _) => {
            goes_on.inspect(|promoted| stored.adopt(promoted, context.now));
            take_over(stored)
        }
        (None, Some(canary)) => {
            if goes_on.is_none() {
                let lift = |_, kept: &mut KeptBudget| kept.with(limit.algorithm, Budget::lift_ban);
                canary.state.budgets.for_each(lift);
            }
            take_over(canary)
        }
        (None, None) => {
            let windows = limit.period().calendar().map(|it| Windows::new(it, context.host));
            RateState::new(limit, Budget::new(limit.algorithm), windows, context)
        }
    };
    (state, None)
}

impl RateLimiter {
    pub fn new(limit: &Rate, earlier: Earlier<&Arc<Self>>, context: &BuildContext) -> Arc<Self> {
        let (state, stored) = inherit(limit, earlier, context);
        let resolver =
            KeyResolver::new(limit.per.as_ref(), state.budgets.table(), limit.scope, context);
        let limiter = Arc::new(Self {
            limit: limit.clone(),
            usual: Quota::new(limit, context),
            closing_cost: closing_cost(limit),
            closed_until: 0.into(),
            resolver,
            state,
            stored,
        });
        *limiter.state.latest.lock() = Arc::downgrade(&limiter);
        limiter
    }

    /// A key's budget when this limiter first meets it.
    #[inline]
    pub(super) fn fresh(&self, key: KeyHash, quota: &Quota) -> KeptBudget {
        let forked = self.stored.as_ref().and_then(|stored| stored.limiter.fork_of(key));
        forked.map_or(KeptBudget::FRESH, |mut budget| {
            // For this key, the canary's numbers come into force now.
            budget.meter().advance(&Quota { since: quota.now, ..*quota });
            budget.kept()
        })
    }

    /// A canary must remember such a key, or it would copy the stored count again.
    pub(super) fn is_in_stored(&self, key: KeyHash) -> bool {
        let tracks = |stored: &Stored| stored.limiter.state.budgets.if_tracked(key, |_| ());
        self.stored.as_ref().and_then(tracks).is_some()
    }

    /// Has the stored rule count what a call spent under its canary.
    #[inline]
    pub(super) fn pass_on(
        &self,
        key: KeyHash,
        stored_override: Option<u64>,
        cost: u64,
        now: Nanos,
    ) {
        let Some(stored) = self.charged() else { return };
        let slot = BudgetKey { key, threshold: stored_override, fault: None };
        if stored.is_queue() {
            // A faster canary must not leave a backlog that no call waits in.
            let _fits =
                stored.with_budget(slot, now, |it, quota| it.meter().offer(cost, true, quota));
        } else {
            stored.charge(slot, cost, now);
        }
    }

    /// The stored limiter that counts this canary's calls.
    #[inline]
    pub(super) fn charged(&self) -> Option<&Self> {
        Some(&self.stored.as_ref().filter(|stored| stored.is_charged)?.limiter)
    }

    /// That limiter's override for the call's budget. The canary's may be another.
    #[inline]
    pub(super) fn stored_override(&self, matched: &MatchedCall) -> Option<u64> {
        let budgets = self.charged()?.resolver.budgets(matched.call, matched.places).ok()?;
        budgets.iter().find(|budget| budget.key == matched.budget.key)?.threshold
    }

    fn fork(&self, limit: &Rate, context: &BuildContext) -> Arc<RateState> {
        let sole = limit.per.is_none().then(|| self.fork_of(0)).flatten();
        let sole = sole.unwrap_or_else(|| Budget::new(limit.algorithm));
        let state = RateState::new(limit, sole, self.state.windows.clone(), context);
        *state.warmup.lock() = self.state.warmup.lock().clone();
        state
    }

    fn fork_of(&self, key: KeyHash) -> Option<Budget> {
        self.state.budgets.if_tracked(key, |kept| kept.with(self.limit.algorithm, |it| it.fork()))
    }

    fn adopt(&self, promoted: &Self, now: Nanos) {
        promoted.advance_all(now);
        promoted.state.budgets.for_each(|key, kept| {
            let fork = kept.with(self.limit.algorithm, |it| it.fork());
            let slot = BudgetKey { key, ..BudgetKey::default() };
            self.with_budget(slot, now, |budget, _| budget.adopt(fork));
        });
        let warmup = promoted.state.warmup.lock().clone();
        *self.state.warmup.lock() = warmup;
    }

    /// A meter that drains remembers one earlier rate. Bringing each up to date before an edit
    /// keeps it exact when several edits pass between two of its calls.
    fn advance_all(&self, now: Nanos) {
        let algorithm = self.limit.algorithm;
        if matches!(algorithm, Algorithm::TokenBucket | Algorithm::Queue) {
            self.state.budgets.for_each(|_, kept| {
                kept.with(algorithm, |budget| {
                    let quota = self.quota(budget.own_threshold, now);
                    budget.meter().advance(&quota);
                });
            });
        }
    }
}

impl RateState {
    /// `sole` is the budget of a limit without `per`.
    fn new(
        limit: &Rate,
        sole: Budget,
        windows: Option<Arc<Windows>>,
        context: &BuildContext,
    ) -> Arc<Self> {
        let sole = Mutex::new(KeptBudget::Whole(Box::new(sole)));
        let budgets = KeyedState::new(limit.per.is_some(), context.host, sole);
        Arc::new(Self { budgets, warmup: Mutex::default(), windows, latest: Mutex::default() })
    }
}
