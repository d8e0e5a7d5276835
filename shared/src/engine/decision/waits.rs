//! How a call waits: in a queue, for a keeper, or for a place.

use super::waiting::{WaitState, Waiting};
use super::{Evaluation, Match, Progress, Refusal, note};
use crate::engine::Permit;
use crate::limit::{Claim, Denied, Hold, Intent, Limiter, MatchedCall, RankedTurn, Reservation};
use crate::protocol::Cause;
use crate::time::Nanos;

/// A call stops waiting for a place once none has come free for this long, or after the longest wait.
const PLACE_PATIENCE: Nanos = Nanos::seconds(2);
const LONGEST_WAIT_FOR_PLACE: Nanos = Nanos::seconds(10);

impl<'e> Evaluation<'e, '_> {
    pub(super) fn resume(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
        self.ranked_turns.replace(std::mem::take(&mut state.ranked_turns));
        let waiting = self.queue(state, permit)?;
        if waiting.is_none() {
            let places = self.ranked_turns.take().into_iter().filter_map(RankedTurn::into_place);
            permit.holds.extend(places.map(Hold::Place));
        }
        Ok(waiting)
    }

    /// Finds or takes a place in each queue, and goes on once every turn has come. A place in a
    /// queue that no longer applies is dropped, so a change of rules strands nobody.
    pub(super) fn queue(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
        let mut earlier = std::mem::take(&mut state.reservations);
        let mut longest = None;
        for found in self.matches.iter().filter(|found| found.rule.delays) {
            for limiter in &found.rule.limiters {
                let Some(queue) = limiter.queue() else { continue };
                let queued = self.each_budget(found, limiter, |matched| {
                    let place = match earlier.iter().position(|place| place.is_in(queue, matched)) {
                        Some(index) => Some(earlier.swap_remove(index)),
                        None => queue.join(matched)?,
                    };
                    let Some(place) = place else { return Ok(()) };
                    let wait = queue.wait_left(&place, matched)?;
                    state.reservations.push(place);
                    if wait > longest.map_or(Nanos::ZERO, |(longest, _, _)| longest) {
                        let denied = found.holdup(limiter, matched, Cause::CouldNotWait);
                        longest = Some((wait, found, denied));
                    }
                    Ok(())
                });
                queued.map_err(|denied| found.refusal(self.call, denied))?;
            }
        }
        if let Some((wait, found, denied)) = longest {
            if !state.take_slot(&self.engine.host) {
                return Err(found.refusal(self.call, Denied { retry_after: Some(wait), ..denied }));
            }
            state.claims.clear();
            return Ok(found.wait(wait, denied, state));
        }
        let is_plain = |limiter: &Limiter| limiter.queue().is_none() && limiter.cluster().is_none();
        self.check_blocking(Intent::Recheck, is_plain)?;
        self.claim(state, permit)
    }

    /// Pays each cluster limit, and goes on once none of them needs its keeper.
    pub(super) fn claim(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
        let host = &self.engine.host;
        let until = state.asks_until.unwrap_or(self.now + host.keeper_timeout());
        if let Some((found, denied)) = self.pay(&mut state, until)? {
            // With no room to wait, it is decided as if the keeper were late.
            if !state.take_slot(host) {
                return self.claim(WaitState { asks_until: Some(Nanos::ZERO), ..state }, permit);
            }
            if state.asks_until.is_none() {
                host.count_keeper_wait();
            }
            state.asks_until = Some(until);
            let wait = if self.now < until { until - self.now } else { host.keeper_timeout() };
            return Ok(found.wait(wait, denied, state));
        }
        if let Err(stop) = self.admit(Intent::Take, permit) {
            return self.line_up(stop, state);
        }
        state.reservations.into_iter().for_each(Reservation::depart);
        permit.holds.extend(state.claims.into_iter().filter_map(Claim::keep).map(Hold::Claim));
        Ok(None)
    }

    /// Renews the call's claims, and returns a limit that it must still wait for.
    fn pay(
        &self,
        state: &mut WaitState,
        until: Nanos,
    ) -> Result<Option<(&Match<'e>, Denied)>, Refusal<'e>> {
        let (mut earlier, mut unpaid) = (std::mem::take(&mut state.claims), None);
        // Only once every keeper has answered can a refusal tell the longest wait.
        let is_early = earlier.len() > 1
            && self.now < until
            && earlier.iter().any(|claim| claim.is_unanswered(self.now));
        // Places are taken in one order, or two calls could each hold what the other waits for.
        let mut awaits_place = false;
        let refusals = self.matches.iter().filter(|found| found.rule.asks).filter_map(|found| {
            let mut refused = None;
            for limiter in &found.rule.limiters {
                let Some(cluster) = limiter.cluster() else { continue };
                let claimed = self.each_budget(found, limiter, |matched| {
                    if awaits_place && cluster.holds_places() {
                        return Ok(());
                    }
                    let own = earlier.iter().position(|claim| claim.is_on(cluster, matched));
                    // It stops waiting for a late keeper all the same.
                    let patience =
                        if cluster.holds_places() { LONGEST_WAIT_FOR_PLACE } else { Nanos::ZERO };
                    let can_wait = until > Nanos::ZERO && self.now < until + patience;
                    let claim = match own.map(|index| earlier.swap_remove(index)) {
                        Some(own) if is_early => own,
                        own => cluster.claim(matched, own, until, can_wait)?,
                    };
                    if !claim.is_paid() {
                        awaits_place |= cluster.holds_places();
                        unpaid =
                            Some((found, found.holdup(limiter, matched, Cause::KeeperUnreachable)));
                    }
                    state.claims.push(claim);
                    Ok(())
                });
                claimed.unwrap_or_else(|denied| note(&mut refused, denied));
            }
            Some(found.refusal(self.call, refused?))
        });
        refusals.reduce(Refusal::and).map_or(Ok(unpaid), Err)
    }

    /// Refuses a call that a limit has stopped, unless it lacks only a place and may wait for that.
    pub(super) fn line_up(
        &self,
        (found, denied): (&Match<'e>, Denied),
        mut state: WaitState,
    ) -> Progress<'e> {
        if let Some(wait) = denied.retry_after.filter(|_| denied.is_in_line)
            && state.take_slot(&self.engine.host)
        {
            state.claims.clear();
            return Ok(found.wait(
                wait,
                denied,
                WaitState { asks_until: None, turn: None, ..state },
            ));
        }
        if denied.cause == Cause::PlacesHeld && state.take_slot(&self.engine.host) {
            let (mut earlier, since) =
                (state.turn.take(), *state.lined_up_at.get_or_insert(self.now));
            for limiter in &found.rule.limiters {
                let Some(rate) = limiter.with_places() else { continue };
                self.visit_budgets(found, limiter, |matched| {
                    state.turn = state.turn.take().or_else(|| rate.line_up(matched, &mut earlier));
                });
            }
            // With no turn, a place has come free meanwhile.
            let stalls = state.turn.as_ref().map(|turn| since.max(turn.moved) + PLACE_PATIENCE);
            let until = stalls.unwrap_or(Nanos(u64::MAX)).min(since + LONGEST_WAIT_FOR_PLACE);
            if self.now < until {
                let wait = stalls.map_or(Nanos::ZERO, |_| until - self.now);
                state.claims.clear();
                return Ok(found.wait(wait, denied, WaitState { asks_until: None, ..state }));
            }
        }
        let retry_after = denied
            .retry_after
            .map(|it| if denied.is_in_line { it.min(Nanos::seconds(1)) } else { it });
        Err(found.refusal(self.call, Denied { retry_after, ..denied }))
    }
}

impl Match<'_> {
    fn holdup(&self, limiter: &Limiter, matched: &MatchedCall, cause: Cause) -> Denied {
        self.blame(limiter, Denied { budget: matched.budget.key, ..Denied::by(cause) })
    }

    fn wait(&self, wait: Nanos, denied: Denied, state: WaitState) -> Option<Waiting> {
        let mut targets = self.rule.rule().targets.iter();
        let target = targets.position(|it| std::ptr::eq(&it.place, self.place)).unwrap_or(0);
        Some(Waiting { wait, rule: self.rule.clone(), target, denied, state: Box::new(state) })
    }
}
