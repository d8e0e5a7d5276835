//! How a call waits: in a queue, for a keeper, or for a place.

use std::sync::Arc;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::{Evaluation, Match, Progress};
use crate::engine::{Host, Permit, Running};
use crate::limit::{Claim, Denied, Hold, Intent, Limiter, RankedTurn, Reservation, Turn};
use crate::time::Nanos;

/// A call stops waiting for a place once none has come free for this long, or after the longest wait.
const PLACE_PATIENCE: Nanos = Nanos::seconds(2);
const LONGEST_WAIT_FOR_PLACE: Nanos = Nanos::seconds(10);

pub struct Waiting {
    /// For how long. It should also resume as soon as the rules change.
    pub wait: Nanos,
    rule: Arc<Running>,
    pub(super) state: Box<WaitState>,
}

/// What a call keeps from one wait to the next.
#[derive(Default)]
pub(super) struct WaitState {
    reservations: Vec<Reservation>,
    claims: SmallVec<[Claim; 1]>,
    /// Once it has begun to wait for a keeper: when it stops.
    asks_until: Option<Nanos>,
    /// Once it has begun to wait for a place: when.
    lined_up_at: Option<Nanos>,
    turn: Option<Turn>,
    pub(super) ranked_turns: Vec<RankedTurn>,
    slot: Option<WaitingSlot>,
}

impl Waiting {
    /// Whether it waits for a keeper, and so should also resume whenever one answers.
    pub fn awaits_keeper(&self) -> bool {
        self.state.claims.iter().any(|claim| !claim.is_paid())
    }

    /// Whether `wait` is only the longest that it may take.
    pub fn may_end_early(&self) -> bool {
        self.awaits_keeper() || self.state.turn.is_some() || self.ranked_turns().next().is_some()
    }

    /// Ready when it should resume, because a place that it waits for may have come free.
    pub fn poll_place(&self, cx: &mut Context) -> Poll<()> {
        if self.ranked_turns().any(|turn| turn.poll(cx).is_ready()) {
            return Poll::Ready(());
        }
        self.state.turn.as_ref().map_or(Poll::Pending, |turn| turn.poll(cx))
    }

    fn ranked_turns(&self) -> impl Iterator<Item = &RankedTurn> {
        self.state.ranked_turns.iter().filter(|turn| turn.is_waiting())
    }

    /// Has the call decided without a keeper, or any more of an adaptive limit's line, when it resumes.
    pub fn hurry(mut self) -> Self {
        self.state.asks_until = Some(Nanos::ZERO);
        self.state.ranked_turns.iter_mut().for_each(RankedTurn::hurry);
        self
    }

    /// Refuses a call that cannot wait, and returns the rule whose queue it was in.
    pub fn give_up(self) -> Arc<Running> {
        self.rule.count_refused(None);
        self.rule
    }
}

/// One of the machine's slots for waiting calls, whose number is bounded.
struct WaitingSlot(Arc<Host>);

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
                    if wait > longest.map_or(Nanos::ZERO, |(longest, _)| longest) {
                        longest = Some((wait, found));
                    }
                    Ok(())
                });
                queued.map_err(|denied| found.refusal(self.call, denied))?;
            }
        }
        if let Some((wait, found)) = longest {
            if !state.take_slot(&self.engine.host) {
                return Err(found.refusal(self.call, Denied::after(wait)));
            }
            state.claims.clear();
            return Ok(found.wait(wait, state));
        }
        let is_plain = |limiter: &Limiter| limiter.queue().is_none() && limiter.cluster().is_none();
        self.check_blocking(Intent::Recheck, is_plain)?;
        self.claim(state, permit)
    }

    /// Pays each cluster limit, and goes on once none of them needs its keeper.
    pub(super) fn claim(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
        let host = &self.engine.host;
        let until = state.asks_until.unwrap_or(self.now + host.keeper_timeout());
        let (mut earlier, mut unpaid) = (std::mem::take(&mut state.claims), None);
        for found in self.matches.iter().filter(|found| found.rule.asks) {
            for limiter in &found.rule.limiters {
                let Some(cluster) = limiter.cluster() else { continue };
                let claimed = self.each_budget(found, limiter, |matched| {
                    let own = earlier.iter().position(|claim| claim.is_on(cluster, matched));
                    let own = own.map(|index| earlier.swap_remove(index));
                    let claim = cluster.claim(matched, own, self.now < until)?;
                    if claim.as_ref().is_some_and(|claim| !claim.is_paid()) {
                        unpaid = Some(found);
                    }
                    state.claims.extend(claim);
                    Ok(())
                });
                claimed.map_err(|denied| found.refusal(self.call, denied))?;
            }
        }
        if let Some(found) = unpaid {
            // With no room to wait, it is decided as if the keeper were late.
            if !state.take_slot(host) {
                return self.claim(WaitState { asks_until: Some(self.now), ..state }, permit);
            }
            if state.asks_until.is_none() {
                host.count_keeper_wait();
            }
            return Ok(found.wait(until - self.now, WaitState { asks_until: Some(until), ..state }));
        }
        if let Err(stop) = self.admit(Intent::Take, permit) {
            return self.line_up(stop, state);
        }
        state.reservations.into_iter().for_each(Reservation::depart);
        state.claims.into_iter().for_each(Claim::keep);
        Ok(None)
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
            return Ok(found.wait(wait, WaitState { asks_until: None, turn: None, ..state }));
        }
        if denied.lacks_place && state.take_slot(&self.engine.host) {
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
                return Ok(found.wait(wait, WaitState { asks_until: None, ..state }));
            }
        }
        let retry_after = denied
            .retry_after
            .map(|it| if denied.is_in_line { it.min(Nanos::seconds(1)) } else { it });
        Err(found.refusal(self.call, Denied { retry_after, ..denied }))
    }
}

impl Match<'_> {
    fn wait(&self, wait: Nanos, state: WaitState) -> Option<Waiting> {
        Some(Waiting { wait, rule: self.rule.clone(), state: Box::new(state) })
    }
}

impl WaitState {
    /// Keeps or takes a waiting slot, and says whether it has one.
    fn take_slot(&mut self, host: &Arc<Host>) -> bool {
        if self.slot.is_none() && host.waiting.raise_below(host.max_waiting()) {
            self.slot = Some(WaitingSlot(host.clone()));
        }
        self.slot.is_some()
    }
}

impl Drop for WaitingSlot {
    fn drop(&mut self) {
        self.0.waiting.lower(1);
    }
}
