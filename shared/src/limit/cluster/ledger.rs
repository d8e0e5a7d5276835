//! A machine's side of one pool of budgets: a balance for each key, and a schedule of their asks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::balance::{Balance, PoolView, URGENT};
use super::calendar::KeeperCalendar;
use super::membership::ExchangeResult;
use super::{Member, Membership, PoolName};
use crate::limit::table::{KeyHash, KeyedState};
use crate::limit::{Host, Reader, Writer};
use crate::protocol::cluster::{MAX_BATCH, PoolAlgorithm, PoolConfig, Reply, Request};
use crate::protocol::lookup::Holding;
use crate::rule::{Algorithm, Rate};
use crate::tally::{Scale, Tally};
use crate::time::Nanos;

/// A balance is far larger than a local limit's count, and the keeper counts every key anyway.
const MAX_BALANCES: u64 = 50_000;

/// What outlives an edit.
pub(super) struct Ledger {
    pub membership: Membership,
    pub balances: KeyedState<Box<Balance>>,
    /// For a canary: the ledger of the stored limit, whose budgets it spends too.
    pub stored: Option<Arc<Ledger>>,
    is_keyed: bool,
    calendar: Option<KeeperCalendar>,
    /// How many keys the keeper is to track.
    max_keys: AtomicU64,
    /// Whether callers are told what is left.
    is_quoted: AtomicBool,
    /// When each balance next asks. It is locked after a balance, never before.
    schedule: Mutex<BTreeSet<(Nanos, KeyHash)>>,
    /// A request that got no answer, until the keeper says what became of it.
    lost: Mutex<Option<Request>>,
    /// What this machine has spent since its last request, and in the period before that.
    spent: (AtomicU64, Mutex<Tally>),
}

/// How a limit's pool counts.
pub(super) fn terms_of(limit: &Rate) -> PoolConfig {
    // The rest are read as calls come, or are refused with scope cluster.
    let Rate {
        threshold: _,
        period_ms,
        algorithm,
        burst: _,
        max_wait_ms: _,
        warmup_ms: _,
        per: _,
        cost: _,
        count_statuses: _,
        ban_ms: _,
        watch: _,
        scope: _,
        strict,
        calendar: _,
        time_zone: _,
    } = *limit.as_counted();
    let meter = match algorithm {
        Algorithm::FixedWindow => PoolAlgorithm::FixedWindow,
        Algorithm::TokenBucket => PoolAlgorithm::TokenBucket,
        Algorithm::SlidingWindow | Algorithm::Queue => PoolAlgorithm::SlidingWindow,
    };
    PoolConfig { meter, period_ms, strict, ..PoolConfig::default() }
}

impl Ledger {
    pub fn new(limit: &Rate, name: PoolName, stored: Option<Arc<Self>>, host: &Arc<Host>) -> Self {
        let is_keyed = limit.per.is_some();
        Self {
            membership: Membership::new(name, terms_of(limit), host),
            balances: KeyedState::new(is_keyed || stored.is_some(), host, Mutex::default()),
            stored,
            is_keyed,
            calendar: limit.period().calendar().map(|it| KeeperCalendar::new(it, host)),
            max_keys: 1.into(),
            is_quoted: false.into(),
            schedule: Mutex::default(),
            lost: Mutex::default(),
            spent: Default::default(),
        }
    }

    pub fn set_max_keys(&self, max_keys: u64) {
        if let Some(table) = self.balances.table() {
            self.max_keys.store(max_keys, Relaxed);
            table.set_max_keys(max_keys.min(MAX_BALANCES));
        }
    }

    pub fn note_quoted(&self) {
        if !self.is_quoted.load(Relaxed) {
            self.is_quoted.store(true, Relaxed);
        }
    }

    pub fn note_spent(&self, cost: u64) {
        self.spent.0.fetch_add(cost, Relaxed);
    }

    pub fn view(&self, key: KeyHash, now: Nanos) -> PoolView {
        let Self { membership, is_keyed, .. } = self;
        let (tally_ms, window) = self.calendar.as_ref().map(|calendar| calendar.at(now)).unzip();
        PoolView {
            now,
            tally_ms: tally_ms.unwrap_or(now.as_millis()),
            terms: PoolConfig { window, ..membership.terms },
            position: membership.position(),
            contact: membership.contact(now),
            key,
            is_keyed: *is_keyed,
            is_quoted: self.is_quoted.load(Relaxed),
        }
    }

    /// Runs `work` on a key's balance, and says whether the key is tracked afterwards.
    pub fn with<R>(
        &self,
        key: KeyHash,
        now: Nanos,
        work: impl FnOnce(&mut Balance, &PoolView) -> R,
    ) -> (R, bool) {
        let at = self.view(key, now);
        let is_in_use = |balance: &mut Box<Balance>| balance.is_worth_keeping(&at);
        self.balances.with(key, now, Box::default, is_in_use, |balance| {
            balance.enter_window(&at);
            work(balance, &at)
        })
    }

    /// Frees some balances that have nothing to remember. A full table also frees idle ones, whose
    /// counts the keeper has, so that busy keys have a place for their leases.
    pub fn sweep(&self, now: Nanos) {
        let at = self.view(0, now);
        let is_crowded = self.balances.overflowed(now) && !self.membership.is_on_fallback();
        self.balances.retain_some(|_, balance| {
            balance.is_worth_keeping(&at) && !(is_crowded && balance.is_dispensable(&at))
        });
    }

    pub fn save(&self, out: &mut Writer) {
        self.membership.save(out);
        self.calendar.iter().for_each(|calendar| calendar.save(out));
        self.balances.save(out, |balance, out| balance.save(self.calendar.is_some(), out));
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        self.membership.restore(from)?;
        self.calendar.iter().try_for_each(|calendar| calendar.restore(from))?;
        self.balances.restore(from, |key, from| {
            let saved = Balance::restore(self.calendar.is_some(), from)?;
            self.with(key, from.now(), |balance, _| {
                // A limit without keys has its size already, and it may have been edited since.
                let size = if self.is_keyed { saved.size } else { balance.size };
                (*balance, balance.size) = (saved, size);
            });
            Some(())
        })
    }

    /// Brings a balance's next ask forward. On the fallback there is nobody to ask, and every
    /// balance is planned afresh when the keeper is back.
    pub fn plan(&self, due: Option<Nanos>, balance: &mut Balance, key: KeyHash) {
        if !self.membership.is_on_fallback() {
            self.plan_even_on_fallback(due, balance, key);
        }
    }

    fn plan_even_on_fallback(&self, due: Option<Nanos>, balance: &mut Balance, key: KeyHash) {
        let Some(due) = due.filter(|due| balance.due.is_none_or(|planned| *due < planned)) else {
            return;
        };
        let mut schedule = self.schedule.lock();
        if let Some(planned) = balance.due.replace(due) {
            schedule.remove(&(planned, key));
        }
        let is_first = schedule.first().is_none_or(|(first, _)| due < *first);
        schedule.insert((due, key));
        drop(schedule);
        if is_first {
            self.membership.wake();
        }
    }

    /// Plans an ask for each balance that has anything to tell a keeper that is back.
    fn plan_news(&self, is_new_keeper: bool, now: Nanos) {
        self.balances.for_each(|key, balance| {
            if is_new_keeper {
                balance.on_new_keeper(self.membership.terms.meter);
            }
            let due = if balance.awaited > 0 { URGENT } else { now };
            self.plan_even_on_fallback(balance.has_news().then_some(due), balance, key);
        });
    }

    /// Sets right what was assumed of a request that got no answer, if the keeper knows its fate.
    fn settle_lost(&self, reply: &Reply, now: Nanos) {
        let is_known = |lost: &Request| {
            lost.epoch == reply.epoch && (1..=lost.serial).contains(&reply.last_served)
        };
        let Some(lost) = self.lost.lock().take().filter(is_known) else { return };
        for (index, ask) in lost.asks.iter().enumerate() {
            let (at, granted) = (&self.view(ask.key.0, now), reply.missed.get(index).copied());
            if lost.terms.window == at.terms.window {
                self.balances.if_tracked(at.key, |balance| balance.on_fate(ask, granted, at));
            }
        }
    }

    pub fn own_spending(&self, now: Nanos) -> u64 {
        let at = self.view(0, now);
        let mut terms = PoolConfig { strict: false, ..at.terms };
        if terms.meter == PoolAlgorithm::TokenBucket || self.balances.table().is_some() {
            terms.meter = PoolAlgorithm::SlidingWindow;
        }
        let window = |balance: &mut Box<Balance>| balance.counts_for(&at);
        let is_fixed = terms.meter == PoolAlgorithm::FixedWindow;
        let ms = is_fixed.then(|| self.balances.if_tracked(0, window)).flatten();
        let scale = Scale { terms, refill: 0.0, capacity: 0.0, now: at.tally_ms };
        let (fresh, mut tally) = (self.spent.0.swap(0, Relaxed), self.spent.1.lock());
        let was_counting = !tally.0.is_empty();
        // Calls since the last look may be from before a calendar's boundary.
        if tally.used(&scale) > 0.0 || !was_counting || terms.window.is_none() {
            tally.spend_for(fresh as f64, ms.unwrap_or(terms.period_ms), &scale);
        }
        tally.used(&scale) as u64
    }
}

impl Member for Ledger {
    fn membership(&self) -> &Membership {
        &self.membership
    }

    fn holding(&self, pool: &str, key: u64, now: Nanos) -> Option<Holding> {
        let (epoch, at) = (self.membership.epoch_of(pool)?, self.view(key, now));
        let holding = self.balances.if_tracked(key, |balance| balance.holding(&at));
        let is_on_fallback = self.membership.is_on_fallback();
        Some(Holding { epoch, is_on_fallback, ..holding.unwrap_or_default() })
    }

    fn due(&self) -> Nanos {
        let first = self.schedule.lock().first().map(|(due, _)| *due);
        self.membership.due(first)
    }

    fn request(&self, leaves: bool, now: Nanos) -> Request {
        let mut request = self.membership.begin(leaves, self.max_keys.load(Relaxed), now);
        request.terms.window = self.view(0, now).terms.window;
        self.own_spending(now);
        if request.epoch == 0 {
            request.disowns = self.lost.lock().as_ref().map_or(0, |lost| lost.serial);
            return request;
        }
        // Microseconds, which Lua's numbers hold exactly.
        request.serial = now.0 / 1_000;
        let mut keys = Vec::new();
        let mut schedule = self.schedule.lock();
        while keys.len() < MAX_BATCH && schedule.first().is_some_and(|it| leaves || it.0 <= now) {
            keys.extend(schedule.pop_first().map(|(_, key)| key));
        }
        // What it gives back may take several requests.
        request.leaves &= schedule.is_empty();
        drop(schedule);
        if self.balances.table().is_none() {
            // Even an idle machine should know what is left, in case it has to fall back.
            keys = vec![0];
        }
        keys.sort_unstable();
        keys.dedup();
        for key in keys {
            request.asks.extend(self.balances.if_tracked(key, |balance| {
                // Until the reply, which plans the next ask, calls have no reason to.
                if let Some(planned) = balance.due.replace(Nanos::ZERO) {
                    self.schedule.lock().remove(&(planned, key));
                }
                balance.ask(leaves, &self.view(key, now))
            }));
        }
        request
    }

    fn settle(&self, request: &Request, reply: Option<&Reply>, now: Nanos) {
        let was_on_fallback = self.membership.is_on_fallback();
        if let Some((calendar, reply)) = self.calendar.as_ref().zip(reply) {
            calendar.hear(reply.now, self.membership.sent_at(), now);
        }
        self.membership.end(request, reply, now, |result| {
            for (index, ask) in request.asks.iter().enumerate() {
                let at = &self.view(ask.key.0, now);
                self.balances.if_tracked(at.key, |balance| {
                    let due = match result {
                        // Its permits and its debts have ended with its window.
                        _ if request.terms.window.is_some_and(|it| it.end <= at.tally_ms) => {
                            Some(now)
                        }
                        ExchangeResult::Served { reply, sent_at } if index < reply.grants.len() => {
                            balance.on_grant(ask, &reply.grants[index], reply.now, sent_at, at)
                        }
                        _ => {
                            balance.take_back(ask, at);
                            Some(now)
                        }
                    };
                    balance.due = None;
                    self.plan_even_on_fallback(due, balance, at.key);
                });
            }
            match reply {
                Some(reply) => self.settle_lost(reply, now),
                None if request.epoch != 0 => *self.lost.lock() = Some(request.clone()),
                None => {}
            }
            let is_new = matches!(result, ExchangeResult::NewEpoch);
            if is_new || (request.epoch == 0 && reply.is_some()) {
                self.plan_news(is_new, now);
            }
        });
        // Calls went on spending its share after the keeper had answered its greeting. A sole
        // balance needs no plan, since it is in every request.
        if was_on_fallback && !self.membership.is_on_fallback() && self.balances.table().is_some() {
            self.plan_news(false, now);
        }
    }
}
