//! How limits combine: check every one, wait out any queue, keeper and held place, then take.

mod record;
mod refusal;
mod waiting;
mod waits;

use std::cell::RefCell;
use std::sync::Arc;

pub use refusal::Refusal;
use smallvec::SmallVec;
use waiting::WaitState;
pub use waiting::Waiting;

use super::index::{Candidates, TargetRef};
use super::{Engine, Permit, Remaining, Running};
use crate::call::{Call, Fault};
use crate::limit::{BudgetKey, Denied, Intent, Limiter, MatchedCall, RankedTurn};
use crate::rule::{Place, Target};
use crate::time::Nanos;

pub enum Decision<'e> {
    Admit(Permit),
    /// It waits in a queue, for a keeper or for a place. Give it to [`Engine::resume`] later, or drop it.
    Wait(Waiting),
    Refuse(Refusal<'e>),
}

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
        refusals.reduce(Refusal::and).map_or(Ok(()), Err)
    }

    fn check(
        &self,
        found: &Match,
        intent: Intent,
        include: impl Fn(&Limiter) -> bool,
    ) -> Result<(), Denied> {
        // A cluster limit that would ask its keeper again refuses nothing, but can tell a longer wait.
        let (mut refused, mut likely) = (None, None);
        for limiter in found.rule.limiters.iter().filter(|limiter| include(limiter)) {
            let resolved = self.each_budget(found, limiter, |matched| {
                let blame = |denied: Denied| found.blame(limiter, denied.of(matched.budget));
                if let Err(denied) = limiter.offer(matched, intent, &self.ranked_turns) {
                    note(&mut refused, blame(denied));
                } else if found.rule.limiters.len() > 1
                    && let Some(denied) = limiter.cluster().and_then(|it| it.last_refusal(matched))
                {
                    note(&mut likely, blame(denied));
                }
                Ok(())
            });
            resolved.unwrap_or_else(|denied| note(&mut refused, denied));
        }
        refused.map_or(Ok(()), |denied| Err(likely.map_or(denied, |it| denied.or_longer(it))))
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
        let offered = match limiter.resolver() {
            None => offer(BudgetKey::default()),
            Some(resolver) => resolver.budgets(call, places).and_then(|budgets| {
                budgets.iter().try_for_each(|it| offer(*it).map_err(|denied| denied.of(*it)))
            }),
        };
        offered.map_err(|denied| found.blame(limiter, denied))
    }

    /// The same for work that refuses nothing. A call whose budgets cannot be found has none.
    fn visit_budgets(&self, found: &Match, limiter: &Limiter, mut work: impl FnMut(&MatchedCall)) {
        let _has_none = self.each_budget(found, limiter, |matched| {
            work(matched);
            Ok(())
        });
    }
}

/// Keeps whichever of a rule's refusals holds the call back longer.
fn note(refused: &mut Option<Denied>, denied: Denied) {
    *refused = Some(refused.map_or(denied, |first| first.or_longer(denied)));
}

impl<'e> Match<'e> {
    /// Counts the refusal, too.
    fn refusal(&self, call: &Call, denied: Denied) -> Refusal<'e> {
        self.rule.count_refused(Some((call, self.place)));
        let doubt = || self.rule.reads_body.then(|| self.rule.rule().doubt(call, self.place))?;
        Refusal::new(self.rule, self.place, Denied { fault: denied.fault.or_else(doubt), ..denied })
    }

    /// Says which of the rule's limits it was.
    #[inline]
    fn blame(&self, limiter: &Limiter, denied: Denied) -> Denied {
        let position = self.rule.limiters.iter().position(|it| std::ptr::eq(it, limiter));
        Denied { limit: position.unwrap_or(0) as u8, ..denied }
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

    /// A limit that can make a call wait has been taken by then.
    fn limiters_to_take(&self) -> impl Iterator<Item = &Limiter> {
        let can_wait = |limiter: &Limiter| limiter.queue().is_some() || limiter.cluster().is_some();
        self.rule.limiters.iter().filter(move |limiter| !self.rule.blocks || !can_wait(limiter))
    }
}
