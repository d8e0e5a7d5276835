//! How limits combine: check every one, wait out any queue, keeper and held place, then take.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::index::{Candidates, TargetRef};
use super::{Engine, Host, Permit, Remaining, Running};
use crate::call::{Call, Fault};
use crate::limit::{
    BudgetKey, Claim, Denied, Hold, Intent, Limiter, MatchedCall, RankedTurn, Reservation, Turn,
};
use crate::rule::{Place, Target};
use crate::time::Nanos;

/// A call stops waiting for a place once none has come free for this long, or after the longest wait.
const PLACE_PATIENCE: Nanos = Nanos::seconds(2);
const LONGEST_WAIT_FOR_PLACE: Nanos = Nanos::seconds(10);

pub enum Decision<'e> {
    Admit(Permit),
    /// It waits in a queue, for a keeper or for a place. Give it to [`Engine::resume`] later, or drop it.
    Wait(Waiting),
    Refuse(Refusal<'e>),
}

pub struct Refusal<'e> {
    /// The first rule in name order that refused it.
    pub rule: &'e Arc<Running>,
    /// When it could pass, if any limit can tell.
    pub retry_after: Option<Nanos>,
    /// What was wrong with the call itself, if that is why.
    pub fault: Option<Fault>,
}

pub struct Waiting {
    /// For how long. It should also resume as soon as the rules change.
    pub wait: Nanos,
    rule: Arc<Running>,
    state: Box<WaitState>,
}

/// What a call keeps from one wait to the next.
#[derive(Default)]
struct WaitState {
    reservations: Vec<Reservation>,
    claims: SmallVec<[Claim; 1]>,
    /// Once it has begun to wait for a keeper: when it stops.
    asks_until: Option<Nanos>,
    /// Once it has begun to wait for a place: when.
    lined_up_at: Option<Nanos>,
    turn: Option<Turn>,
    ranked_turns: Vec<RankedTurn>,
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

/// A rule that a call matched, and the place by which it did.
#[derive(Clone, Copy)]
struct Match<'e> {
    rule: &'e Arc<Running>,
    place: &'e Place,
}

/// The evaluation of one call against the rules that it matched.
struct Evaluation<'e, 'c> {
    engine: &'e Engine,
    call: &'c Call<'c>,
    now: Nanos,
    matches: SmallVec<[Match<'e>; 4]>,
    /// Limits whose `watch` target the call matched.
    watchers: SmallVec<[(Match<'e>, &'e Limiter); 1]>,
    ranked_turns: RefCell<Vec<RankedTurn>>,
}

/// A call is admitted, must wait, or is refused.
type Progress<'e> = Result<Option<Waiting>, Refusal<'e>>;

impl Engine {
    #[inline]
    pub fn decide(&self, call: &Call, now: Nanos) -> Decision<'_> {
        self.decide_after(None, call, now)
    }

    /// Goes on with a call that waited, under this engine's rules, which may be newer than its place.
    pub fn resume(&self, waiting: Waiting, call: &Call, now: Nanos) -> Decision<'_> {
        self.decide_after(Some(waiting.state), call, now)
    }

    /// Of the blocking rate limits that a call meets, the one with least left. It spends nothing.
    pub fn tightest_rate(&self, call: &Call, now: Nanos) -> Option<(&Running, Remaining)> {
        let mut evaluation = Evaluation::new(self, call, now);
        evaluation.find_matches();
        let blocking = evaluation.matches.iter().filter(|found| found.rule.blocks);
        let limiters = blocking
            .flat_map(|found| found.rule.limiters.iter().map(move |limiter| (found, limiter)));
        let mut each_remaining = Vec::new();
        for (found, limiter) in limiters {
            evaluation.visit_budgets(found, limiter, |matched| {
                each_remaining.extend(limiter.remaining(matched).map(|left| (&**found.rule, left)));
            });
        }
        each_remaining.into_iter().min_by_key(|(_, remaining)| {
            (remaining.remaining, std::cmp::Reverse(remaining.more_after))
        })
    }

    #[inline]
    fn decide_after(
        &self,
        waited: Option<Box<WaitState>>,
        call: &Call,
        now: Nanos,
    ) -> Decision<'_> {
        // Both are filled where they stand: moving them would take as long as a limit does.
        let (mut evaluation, mut permit) =
            (Evaluation::new(self, call, now), Permit::new(call, now));
        evaluation.find_matches();
        let progress = match waited {
            None => evaluation.arrive(&mut permit),
            Some(state) => evaluation.resume(*state, &mut permit),
        };
        match progress {
            Ok(None) => Decision::Admit(permit),
            Ok(Some(mut waiting)) => {
                waiting.state.ranked_turns = evaluation.ranked_turns.take();
                Decision::Wait(waiting)
            }
            Err(refusal) => Decision::Refuse(evaluation.refuse(refusal)),
        }
    }
}

impl<'e, 'c> Evaluation<'e, 'c> {
    #[inline]
    fn new(engine: &'e Engine, call: &'c Call, now: Nanos) -> Self {
        let (matches, watchers) = (SmallVec::new(), SmallVec::new());
        Self { engine, call, now, matches, watchers, ranked_turns: RefCell::default() }
    }

    fn find_matches(&mut self) {
        let (engine, call, mut candidates) = (self.engine, self.call, Candidates::new());
        engine.index.find(call, &engine.rules, &mut candidates);
        for candidate in &candidates {
            let rule = &engine.rules[candidate.rule as usize];
            let is_counted = matches!(candidate.target_ref, TargetRef::Target(_))
                && self.matches.last().is_some_and(|last| Arc::ptr_eq(last.rule, rule));
            if !is_counted
                && rule.passes(call.filter)
                && let Some(place) = candidate.matched_place(rule.rule(), call)
            {
                let found = Match { rule, place };
                match candidate.target_ref {
                    TargetRef::Target(_) => self.matches.push(found),
                    TargetRef::Watch(limit) => {
                        self.watchers.push((found, &rule.limiters[usize::from(limit)]));
                    }
                }
            }
        }
    }

    fn arrive(&self, permit: &mut Permit) -> Progress<'e> {
        // A watched call that no budget can count would go uncounted.
        for (found, limiter) in self.watchers.iter().filter(|(found, _)| found.rule.blocks) {
            if let Err(denied @ Denied { fault: Some(Fault::TooManyValues), .. }) =
                self.each_budget(found, limiter, |_| Ok(()))
            {
                return Err(found.refusal(self.call, denied));
            }
        }
        let (mut limits, mut delays, mut asks) = (0, false, false);
        for Match { rule, .. } in self.matches.iter().filter(|found| found.rule.blocks) {
            limits += rule.limiters.len();
            (delays, asks) = (delays || rule.delays, asks || rule.asks);
        }
        // The check keeps one limit from spending on a call that another refuses.
        let intent = if limits > 1 || delays || asks {
            self.check_blocking(Intent::Check, |_| true)?;
            Intent::Take
        } else {
            Intent::CheckAndTake
        };
        if delays {
            self.queue(WaitState::default(), permit)
        } else if asks {
            self.claim(WaitState::default(), permit)
        } else {
            self.admit(intent, permit)
                .map_or_else(|stop| self.line_up(stop, WaitState::default()), |()| Ok(None))
        }
    }

    fn resume(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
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
    fn queue(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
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
    fn claim(&self, mut state: WaitState, permit: &mut Permit) -> Progress<'e> {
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
    fn line_up(&self, (found, denied): (&Match<'e>, Denied), mut state: WaitState) -> Progress<'e> {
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

    /// Every rule that would refuse counts the call, and the first gives the action.
    fn check_blocking(
        &self,
        intent: Intent,
        include: impl Fn(&Limiter) -> bool,
    ) -> Result<(), Refusal<'e>> {
        let refusals =
            (self.matches.iter().filter(|found| found.rule.blocks)).filter_map(|found| {
                Some(found.refusal(self.call, self.check(found, intent, &include).err()?))
            });
        let first = refusals.reduce(|first, other| Refusal {
            retry_after: first.retry_after.max(other.retry_after),
            ..first
        });
        first.map_or(Ok(()), Err)
    }

    fn check(
        &self,
        found: &Match,
        intent: Intent,
        include: impl Fn(&Limiter) -> bool,
    ) -> Result<(), Denied> {
        let mut refused: Option<Denied> = None;
        let mut note = |denied| refused = Some(refused.map_or(denied, |first| first.and(denied)));
        for limiter in found.rule.limiters.iter().filter(|limiter| include(limiter)) {
            let resolved = self.each_budget(found, limiter, |matched| {
                if let Err(denied) = limiter.offer(matched, intent, &self.ranked_turns) {
                    note(denied.of(matched.budget));
                }
                Ok(())
            });
            resolved.unwrap_or_else(&mut note);
        }
        refused.map_or(Ok(()), Err)
    }

    fn admit(&self, intent: Intent, permit: &mut Permit) -> Result<(), (&Match<'e>, Denied)> {
        let blocking = || self.matches.iter().filter(|found| found.rule.blocks);
        for (taken, found) in blocking().enumerate() {
            if let Err(denied) = self.take(found, intent, permit) {
                blocking().take(taken).for_each(|earlier| self.give_back(earlier, usize::MAX));
                return Err((found, denied));
            }
        }
        for found in &self.matches {
            let mut monitor = || {
                self.check(found, Intent::Check, |_| true)
                    .and_then(|()| self.take(found, Intent::Take, permit))
            };
            let objects = !found.rule.blocks && monitor().is_err();
            found.rule.count_passed(objects, self.call, found.place, permit);
        }
        for (found, limiter) in &self.watchers {
            self.visit_budgets(found, limiter, |it| permit.holds.extend(limiter.count_watched(it)));
        }
        Ok(())
    }

    /// Takes all of one rule's limits or, after a lost race, none.
    fn take(&self, found: &Match, intent: Intent, permit: &mut Permit) -> Result<(), Denied> {
        let (holds, mut taken) = (permit.holds.len(), 0);
        for limiter in found.limiters_to_take() {
            let offered = self.each_budget(found, limiter, |matched| {
                if let Some(hold) = limiter.offer(matched, intent, &self.ranked_turns)? {
                    permit.holds.push(hold);
                }
                taken += 1;
                Ok(())
            });
            if let Err(denied) = offered {
                permit.holds.truncate(holds);
                self.give_back(found, taken);
                return Err(denied);
            }
        }
        Ok(())
    }

    /// Undoes the take from a rule's first so many budgets.
    fn give_back(&self, found: &Match, mut taken: usize) {
        for limiter in found.limiters_to_take() {
            if taken == 0 {
                return;
            }
            self.visit_budgets(found, limiter, |matched| {
                if taken > 0 {
                    limiter.give_back(matched);
                    taken -= 1;
                }
            });
        }
    }

    /// Monitors still count what they would have refused, just as they would if they blocked.
    fn refuse(&self, refusal: Refusal<'e>) -> Refusal<'e> {
        for found in self.matches.iter().filter(|found| !found.rule.blocks) {
            if self.check(found, Intent::Check, |_| true).is_err() {
                found.rule.count_refused(Some((self.call, found.place)));
            }
        }
        refusal
    }

    /// Runs `work` for each of the limit's budgets that the call names, until one refuses it.
    #[inline]
    fn each_budget(
        &self,
        found: &Match,
        limiter: &Limiter,
        mut work: impl FnMut(&MatchedCall) -> Result<(), Denied>,
    ) -> Result<(), Denied> {
        let is_broken = &|name: &str| self.engine.is_broken(found.rule, name, self.now);
        let (call, now, each_reading) = (self.call, self.now, found.each_reading(self.call));
        let places = each_reading.as_deref().unwrap_or(std::slice::from_ref(&found.place));
        let mut offer = |budget| work(&MatchedCall { call, places, now, budget, is_broken });
        let Some(resolver) = limiter.resolver() else { return offer(BudgetKey::default()) };
        let budgets = resolver.budgets(call, places)?;
        budgets.iter().try_for_each(|budget| offer(*budget).map_err(|denied| denied.of(*budget)))
    }

    /// The same for work that refuses nothing. A call whose budgets cannot be found has none.
    fn visit_budgets(&self, found: &Match, limiter: &Limiter, mut work: impl FnMut(&MatchedCall)) {
        let _has_none = self.each_budget(found, limiter, |matched| {
            work(matched);
            Ok(())
        });
    }
}

impl<'e> Match<'e> {
    /// Counts the refusal, too.
    fn refusal(&self, call: &Call, denied: Denied) -> Refusal<'e> {
        self.rule.count_refused(Some((call, self.place)));
        let doubt = || self.rule.reads_body.then(|| self.rule.rule().doubt(call, self.place))?;
        Refusal {
            rule: self.rule,
            retry_after: denied.retry_after,
            fault: denied.fault.or_else(doubt),
        }
    }

    /// The place that each reading of an ambiguous path meets first, since each has its own
    /// `path.NAME`. A `watch` and a method are one place.
    #[inline]
    fn each_reading(&self, call: &Call) -> Option<Vec<&'e Place>> {
        call.request()
            .filter(|web| web.is_ambiguous() && matches!(self.place, Place::Web { .. }))?;
        let rule = self.rule.rule();
        let is_target = rule.targets.iter().any(|it| std::ptr::eq(&it.place, self.place));
        is_target.then(|| Target::first_for_each_reading(&rule.targets, call))
    }

    fn wait(&self, wait: Nanos, state: WaitState) -> Option<Waiting> {
        Some(Waiting { wait, rule: self.rule.clone(), state: Box::new(state) })
    }

    /// A limit that can make a call wait has been taken by then.
    fn limiters_to_take(&self) -> impl Iterator<Item = &Limiter> {
        let can_wait = |limiter: &Limiter| limiter.queue().is_some() || limiter.cluster().is_some();
        self.rule.limiters.iter().filter(move |limiter| !self.rule.blocks || !can_wait(limiter))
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
