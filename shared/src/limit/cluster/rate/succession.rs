//! What a new version of a cluster limit takes over from the stored one, a canary or a fallback rule.

use std::sync::Arc;

use super::ClusterLimiter;
use crate::keeper::MAX_POOL_KEYS;
use crate::limit::cluster::balance::BudgetSize;
use crate::limit::cluster::bans::Bans;
use crate::limit::cluster::canary::StoredLimit;
use crate::limit::cluster::forerunner::Forerunner;
use crate::limit::cluster::ledger::Ledger;
use crate::limit::cluster::{Membership, PoolName};
use crate::limit::per::KeyResolver;
use crate::limit::{BudgetKey, BuildContext, Earlier, MAX_TRACKED_KEYS};
use crate::rule::Rate;
use crate::time::Nanos;

impl ClusterLimiter {
    pub(in crate::limit) fn new(
        limit: &Rate,
        name: PoolName,
        earlier: Earlier<&Self>,
        context: &BuildContext,
    ) -> Self {
        let bans = Bans::new(limit, &name, earlier.and_then(|it| it.bans.as_ref()), context);
        let earlier = earlier.stored.or(earlier.canary);
        let stored = earlier.filter(|_| name.is_canary).and_then(|it| it.as_stored(name.salt()));
        let name = stored.as_ref().map_or(name, |it| it.ledger.membership.name.of_canaries());
        let is_same = |earlier: &&Self| {
            let salt = |stored: &Option<StoredLimit>| stored.as_ref().map(|stored| stored.salt);
            earlier.ledger.membership.name == name
                && earlier.limit.strict == limit.strict
                && salt(&earlier.stored) == salt(&stored)
        };
        let same = earlier.filter(is_same).map(|earlier| earlier.ledger.clone());
        let is_new = same.is_none();
        let ledger = same.unwrap_or_else(|| {
            let stored = stored.as_ref().map(|stored| stored.ledger.clone());
            Arc::new(Ledger::new(limit, name, stored, context.host))
        });
        let resolver =
            KeyResolver::new(limit.per.as_ref(), ledger.balances.table(), limit.scope, context);
        let max_keys = limit.per.as_ref().and_then(|per| per.max_keys).filter(|_| stored.is_none());
        let max_keys = max_keys.filter(|max_keys| *max_keys < MAX_TRACKED_KEYS);
        ledger.set_max_keys(max_keys.unwrap_or(MAX_POOL_KEYS));
        let (limit, resolver) = (Arc::new(limit.clone()), Arc::new(resolver));
        let forerunner = earlier.and_then(|earlier| earlier.as_forerunner(context));
        let limiter =
            Self { limit, resolver, blocks: context.blocks, ledger, stored, forerunner, bans };
        if let Some(earlier) = earlier {
            limiter.take_over(earlier, is_new, context);
        }
        if limiter.ledger.balances.table().is_none() {
            limiter.own_account(BudgetKey::default()).with(context.now, |_, _| ());
            if let Some(forerunner) = &limiter.forerunner {
                forerunner.pass_on_key(0, || Some(0), &limiter.ledger, context.now);
            }
        }
        limiter
    }

    /// The stored limit that this one is, or that it is a canary of.
    fn as_stored(&self, salt: u64) -> Option<StoredLimit> {
        if self.ledger.membership.name.is_canary {
            return self.stored.clone().map(|stored| StoredLimit { salt, ..stored });
        }
        let (limit, resolver) = (self.limit.clone(), self.resolver.clone());
        Some(StoredLimit { limit, resolver, ledger: self.ledger.clone(), salt })
    }

    /// This limit if it is a fallback rule's, and otherwise the one that it followed.
    fn as_forerunner(&self, context: &BuildContext) -> Option<Forerunner> {
        let Membership { name, terms, .. } = &self.ledger.membership;
        if name.is_of_rule(context.id) {
            return self.forerunner.clone().filter(|forerunner| context.now < forerunner.until);
        }
        let until = context.now + Nanos::millis(terms.span_ms());
        Some(Forerunner { resolver: self.resolver.clone(), ledger: self.ledger.clone(), until })
    }

    fn take_over(&self, earlier: &Self, has_new_ledger: bool, context: &BuildContext) {
        let now = context.now;
        let copy = |from: &Ledger, key_of: &dyn Fn(u64) -> u64| {
            from.balances.for_each(|key, balance| {
                self.ledger.with(key_of(key), now, |heir, _| *heir = balance.successor());
            });
        };
        let is_canary = |limiter: &Self| limiter.ledger.membership.name.is_canary;
        match &self.stored {
            _ if !has_new_ledger => {}
            // A fallback rule's keys mean nothing here.
            _ if self.resolver.is_keyed()
                && !earlier.ledger.membership.name.is_of_rule(context.id) => {}
            // A lower threshold holds against what is spent already, as it would after an edit.
            Some(stored) if self.limit.threshold < stored.limit.threshold => {
                copy(&stored.ledger, &|key| stored.cap_key(key));
            }
            // What a canary has counted by itself ends with it, unless it is promoted.
            None if !is_canary(earlier) || context.canary_goes_on => {
                copy(&earlier.ledger, &|key| key);
            }
            _ => {}
        }
        // An edit may be a canary's promotion, which must not grant its extra budget a second time.
        if !is_canary(self) && self.limit != earlier.limit {
            let edited = (!context.canary_goes_on).then(|| BudgetSize::of(&self.limit, None));
            self.ledger.balances.for_each(|key, balance| {
                if balance.owe_extra(edited, &self.ledger.view(key, now)) {
                    self.ledger.plan(Some(now), balance, key);
                }
            });
        }
    }
}
