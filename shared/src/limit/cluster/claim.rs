//! Paying for a call, out of one budget or, for a canary, out of several.

use std::sync::Arc;

use smallvec::SmallVec;

use super::balance::{Balance, BudgetSize, OnShortage, Payment, PoolView, Receipt};
use super::ledger::Ledger;
use crate::limit::table::KeyHash;
use crate::limit::{Denied, Intent, Outcome};
use crate::protocol::Cause;
use crate::rule::Rate;
use crate::time::Nanos;

/// One budget of one ledger.
#[derive(Clone, Copy)]
pub(super) struct Account<'a> {
    pub ledger: &'a Arc<Ledger>,
    pub key: KeyHash,
    pub size: BudgetSize,
    pub role: Role,
}

/// What a payment out of an account means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Budget,
    /// It only bounds what a canary takes of the stored budget.
    Cap,
    /// It is what a canary adds to the stored budget, making a whole of this size.
    Extra(BudgetSize),
}

/// The accounts that can pay for a call: the `extra` one alone, or else all of the `joint` ones.
pub(super) struct Accounts<'a> {
    pub extra: Option<Account<'a>>,
    pub joint: SmallVec<[Account<'a>; 2]>,
}

/// A call's claim on a limit. Dropping it gives back whatever was paid.
pub(crate) struct Claim {
    pub(super) key: KeyHash,
    charges: SmallVec<[Charge; 1]>,
    /// Whether it waits for the machine to hear of the limit's bans.
    pub(super) awaits_bans: bool,
    /// The limit, if it has `count_statuses`.
    pub(super) deferred_by: Option<Arc<Rate>>,
}

/// The claim of a call in flight, whose status will say whether it spends.
pub(crate) struct HeldClaim(Claim);

/// A claim's part in one account.
struct Charge {
    ledger: Arc<Ledger>,
    key: KeyHash,
    role: Role,
    cost: u64,
    /// None while it waits for the keeper.
    receipt: Option<Receipt>,
    is_open: bool,
    defers: bool,
    at: Nanos,
    /// When the call first came.
    since: Nanos,
}

/// A call's cost, its time, and what it does if the machine has no permit for it.
#[derive(Clone, Copy)]
pub(super) struct Bill {
    pub cost: u64,
    pub now: Nanos,
    pub on_shortage: OnShortage,
    /// Whether it spends only once it has its status.
    pub defers: bool,
}

impl Accounts<'_> {
    /// Says whether the call could be paid for, and pays nothing.
    pub fn check(&self, bill: Bill, intent: Intent) -> Result<(), Denied> {
        let extra = match self.extra.map(|extra| extra.check(bill, intent)) {
            Some(Ok(())) => return Ok(()),
            refused => refused.and_then(Result::err),
        };
        let joint = self.joint.iter().try_for_each(|account| account.check(bill, intent));
        joint.map_err(|denied| sooner(denied, extra))
    }

    /// Pays for a call, or has it wait for the keeper. `earlier` is its claim from before a wait.
    pub fn claim(&self, key: KeyHash, bill: Bill, earlier: Option<Claim>) -> Result<Claim, Denied> {
        let mut earlier = earlier.map(|claim| claim.charges).unwrap_or_default();
        let has_passed_extra = earlier.iter().any(|charge| !matches!(charge.role, Role::Extra(_)));
        let mut charge = |account: &Account| {
            let own = earlier.iter().position(|charge| charge.is_on(account));
            account.charge(bill, own.map(|index| earlier.swap_remove(index)))
        };
        let extra = match self.extra.filter(|_| !has_passed_extra).map(|extra| charge(&extra)) {
            Some(Ok(paid)) => return Ok(Claim::new(key, paid)),
            refused => refused.and_then(Result::err),
        };
        let mut claim = Claim::new(key, None);
        for account in &self.joint {
            claim.charges.extend(charge(account).map_err(|denied| sooner(denied, extra))?);
            // Places are taken in one order, or two calls could each hold what the other waits for.
            if bill.defers && !claim.is_paid() {
                break;
            }
        }
        Ok(claim)
    }

    /// Counts a refusal, and says whether every way to pay is known to be spent.
    pub fn are_spent(&self, Bill { cost, now, .. }: Bill) -> bool {
        let is_spent = |account: &Account| {
            cost > account.size.capacity || account.with(now, |it, at| it.note_refusal(cost, at)).0
        };
        self.extra.iter().all(is_spent) && self.joint.iter().any(is_spent)
    }

    /// How long the keeper has said that the budget stays spent.
    pub fn spent_for(&self, now: Nanos) -> Nanos {
        let left = |it: &Account| it.ledger.balances.if_tracked(it.key, |it| it.spent_for(now));
        self.joint.iter().filter_map(left).max().unwrap_or_default()
    }

    /// What is left as far as this machine can tell and, if that is nothing, the wait for more.
    pub fn remaining(&self, now: Nanos) -> (u64, Option<Nanos>) {
        let remaining = |account: &Account| {
            account.ledger.note_quoted();
            account.with(now, |balance, at| balance.remaining(at)).0
        };
        let (joint, wait) = self.joint.iter().map(remaining).min().unwrap_or_default();
        let extra = self.extra.map_or(0, |extra| remaining(&extra).0);
        (joint + extra, wait.filter(|_| extra == 0))
    }
}

/// A call that either of two budgets could pay for can pass as soon as one has room.
fn sooner(denied: Denied, other: Option<Denied>) -> Denied {
    let waits = [denied.retry_after, other.and_then(|other| other.retry_after)];
    Denied { retry_after: waits.into_iter().flatten().min(), ..denied }
}

impl Account<'_> {
    pub fn with<R>(
        &self,
        now: Nanos,
        work: impl FnOnce(&mut Balance, &PoolView) -> R,
    ) -> (R, bool) {
        self.ledger.with(self.key, now, |balance, at| {
            balance.resize(self.size);
            work(balance, at)
        })
    }

    fn check(
        &self,
        Bill { cost, now, on_shortage, defers }: Bill,
        intent: Intent,
    ) -> Result<(), Denied> {
        if cost > self.size.capacity {
            return Err(Denied::by(Cause::OverCapacity));
        }
        let check = |balance: &mut Balance, at: &PoolView| {
            balance.set_defers(defers);
            let payment = balance.payment(cost, on_shortage, at);
            if payment.is_err() && intent != Intent::Recheck {
                balance.note_call(cost, now);
                self.ledger.plan(balance.wants_to_ask(now), balance, self.key);
            }
            payment.map(drop)
        };
        self.with(now, check).0
    }

    /// Nothing is charged to a key that the machine cannot track.
    fn charge(&self, bill: Bill, earlier: Option<Charge>) -> Result<Option<Charge>, Denied> {
        let (Self { ledger, key, size, role }, Bill { cost, now, on_shortage, defers }) =
            (*self, bill);
        if earlier.as_ref().is_some_and(|charge| charge.receipt.is_some()) {
            return Ok(earlier);
        } else if cost > size.capacity {
            return Err(Denied::by(Cause::OverCapacity));
        }
        let since = earlier.as_ref().map_or(now, |charge| charge.since);
        let awaited = earlier.map(|mut charge| charge.close());
        let (receipt, is_tracked) = self.with(now, |balance, at| {
            balance.set_defers(defers);
            match awaited {
                Some(cost) => balance.awaited = balance.awaited.saturating_sub(cost),
                None => balance.note_call(cost, now),
            }
            let payment = match balance.payment(cost, on_shortage, at) {
                Ok(Payment::Lease) if on_shortage == OnShortage::Waits => {
                    Ok(if balance.is_stale(since, at) { Payment::Unknown } else { Payment::Lease })
                }
                payment => payment,
            };
            if payment == Ok(Payment::Unknown) {
                balance.awaited = balance.awaited.saturating_add(cost);
            }
            let receipt = payment.map(|payment| balance.pay(cost, payment, at));
            ledger.plan(balance.wants_to_ask(now), balance, key);
            receipt
        });
        let receipt = receipt?;
        if !is_tracked {
            return if ledger.membership.terms.strict {
                Err(Denied::by(Cause::TableFull))
            } else {
                Ok(None)
            };
        }
        let ledger = ledger.clone();
        Ok(Some(Charge { ledger, key, role, cost, receipt, is_open: true, defers, at: now, since }))
    }
}

impl Claim {
    fn new(key: KeyHash, charge: Option<Charge>) -> Self {
        Self { key, charges: charge.into_iter().collect(), awaits_bans: false, deferred_by: None }
    }

    pub fn is_paid(&self) -> bool {
        !self.awaits_bans && self.charges.iter().all(|charge| charge.receipt.is_some())
    }

    /// Whether it waits for a keeper that has said nothing of its budget since the call came.
    pub fn is_unanswered(&self, now: Nanos) -> bool {
        self.charges.iter().filter(|it| it.receipt.is_none()).any(
            |Charge { ledger, key, since, .. }| {
                let at = ledger.view(*key, now);
                ledger
                    .balances
                    .if_tracked(*key, |it| it.is_unanswered(*since, &at))
                    .unwrap_or(false)
            },
        )
    }

    /// The call goes ahead, and its payment stands, unless its status is to decide that.
    pub fn keep(self) -> Option<Box<HeldClaim>> {
        if self.deferred_by.is_some() {
            return Some(Box::new(HeldClaim(self)));
        }
        self.charges.into_iter().for_each(Charge::keep);
        None
    }

    pub(super) fn is_in(&self, ledger: &Arc<Ledger>) -> bool {
        self.charges.iter().any(|charge| Arc::ptr_eq(&charge.ledger, ledger))
    }
}

impl HeldClaim {
    /// `None` means that the caller left before any answer.
    pub fn settle(&mut self, outcome: Option<Outcome>, now: Nanos) {
        let Claim { charges, deferred_by, .. } = &mut self.0;
        let spends =
            deferred_by.as_ref().is_some_and(|it| Outcome::is_counted(outcome, &it.count_statuses));
        for mut charge in charges.drain(..) {
            charge.at = now;
            if spends {
                charge.keep();
            }
        }
    }
}

impl Charge {
    fn is_on(&self, account: &Account) -> bool {
        self.key == account.key && Arc::ptr_eq(&self.ledger, account.ledger)
    }

    fn keep(mut self) {
        let cost = self.close();
        if self.defers {
            self.end(true);
        }
        if self.role != Role::Cap {
            self.ledger.note_spent(cost);
        }
        if let (Role::Extra(size), Some(stored)) = (self.role, &self.ledger.stored) {
            stored.with(self.key, self.at, |balance, at| balance.note_extra(cost, size, at));
        }
    }

    fn close(&mut self) -> u64 {
        self.is_open = false;
        self.cost
    }

    fn end(&self, spends: bool) {
        let at = &self.ledger.view(self.key, self.at);
        self.ledger.balances.if_tracked(self.key, |balance| {
            let mut due = Some(at.now);
            match &self.receipt {
                Some(receipt) if self.defers => {
                    due = balance.end_call(self.cost, receipt, spends, at)
                }
                Some(receipt) => balance.refund(self.cost, receipt, at),
                None => balance.awaited = balance.awaited.saturating_sub(self.cost),
            }
            self.ledger.plan(due, balance, self.key);
        });
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.is_open {
            self.end(false);
        }
    }
}
