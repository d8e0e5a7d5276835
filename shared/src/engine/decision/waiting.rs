//! A call that waits, and what it keeps meanwhile.

use std::sync::Arc;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::refusal::Refusal;
use crate::engine::{Host, Running};
use crate::limit::{Claim, Denied, RankedTurn, Reservation, Turn};
use crate::time::Nanos;

pub struct Waiting {
    /// For how long. It should also resume as soon as the rules change.
    pub wait: Nanos,
    pub(super) rule: Arc<Running>,
    /// The position of the target that the call matched.
    pub(super) target: usize,
    /// What keeps it waiting, which is why it is refused if it gives up.
    pub(super) denied: Denied,
    pub(super) state: Box<WaitState>,
}

/// What a call keeps from one wait to the next.
#[derive(Default)]
pub(super) struct WaitState {
    pub(super) reservations: Vec<Reservation>,
    pub(super) claims: SmallVec<[Claim; 1]>,
    /// Once it has begun to wait for a keeper: when it stops.
    pub(super) asks_until: Option<Nanos>,
    /// Once it has begun to wait for a place: when.
    pub(super) lined_up_at: Option<Nanos>,
    pub(super) turn: Option<Turn>,
    pub(super) ranked_turns: Vec<RankedTurn>,
    pub(super) slot: Option<WaitingSlot>,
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

    /// Refuses a call that cannot wait. Dropping this then frees its place.
    pub fn give_up(&self) -> Refusal<'_> {
        self.rule.count_refused(None);
        let place = &self.rule.rule().targets[self.target].place;
        Refusal::new(
            &self.rule,
            place,
            Denied { retry_after: Some(self.wait), fault: None, ..self.denied },
        )
    }
}

/// One of the machine's slots for waiting calls, whose number is bounded.
pub(super) struct WaitingSlot(Arc<Host>);

impl WaitState {
    /// Keeps or takes a waiting slot, and says whether it has one.
    pub(super) fn take_slot(&mut self, host: &Arc<Host>) -> bool {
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
