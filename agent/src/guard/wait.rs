//! Waits for the first rules, and for a call's final decision: as a future, on a plain thread, or
//! not at all.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::Duration;

use tidegate_shared::engine;
use tidegate_shared::time::Nanos;

use super::Guard;
use super::call::{Call, Decision, Waiting};
use crate::background::Timer;
use crate::{Permit, Refusal, clock};

struct Unpark(Thread);

impl Guard {
    /// Waits until the agent has rules, a connection to the console has failed, or `timeout` has
    /// passed. It returns [`holds_rules`](Self::holds_rules), and runs on any executor.
    pub async fn wait_for_rules(&self, timeout: Duration) -> bool {
        let (core, mut timer) = (&*self.0.core, Timer::new(&self.0.background));
        let mut changes = core.changes.subscribe();
        let is_over = |(): &()| self.holds_rules() || core.first_rules.are_late.load(Relaxed);
        tokio::select! {
            biased;
            _ = changes.wait_for(is_over) => {}
            () = timer.sleep_at_most(timeout.into()) => {}
        }
        self.holds_rules()
    }

    /// The same, but it blocks the thread.
    pub fn wait_for_rules_blocking(&self, timeout: Duration) -> bool {
        block_on(self.wait_for_rules(timeout))
    }
}

impl Call<'_> {
    /// Decides the call, after any wait in a queue or for a keeper. It runs on any executor.
    pub async fn enter(mut self) -> Result<Permit, Refusal> {
        match self.decide().or_waiting() {
            Ok(decided) => decided,
            Err(waiting) => self.wait(waiting).await,
        }
    }

    /// The same, but it blocks the thread while the call waits.
    pub fn enter_blocking(mut self) -> Result<Permit, Refusal> {
        self.decide().or_waiting().unwrap_or_else(|waiting| block_on(self.wait(waiting)))
    }

    /// Decides the call without waiting. One that would have to queue is refused, and one that
    /// would ask a cluster limit's keeper is decided from what the keeper last said.
    #[inline]
    pub fn try_enter(mut self) -> Result<Permit, Refusal> {
        self.decide().or_waiting().unwrap_or_else(|waiting| self.hurry(waiting.inner))
    }

    /// Waits for the turn that [`decide`](Self::decide) gave this call, or an earlier description
    /// of it. It runs on any executor, and dropping the future gives the turn up.
    pub async fn wait(&mut self, waiting: Waiting) -> Result<Permit, Refusal> {
        self.wait_unless(waiting, pending()).await
    }

    /// The same, but once `interrupt` is ready, the call is decided as by
    /// [`try_enter`](Self::try_enter).
    pub async fn wait_unless(
        &mut self,
        waiting: Waiting,
        interrupt: impl Future<Output = ()>,
    ) -> Result<Permit, Refusal> {
        let waited = self.wait_while(waiting, interrupt, |_| true).await;
        waited.unwrap_or_else(|waiting| self.hurry(waiting.inner))
    }

    /// The same, but it gives the turn back as soon as the wait is not of the `wanted` kind.
    pub(crate) async fn wait_while(
        &mut self,
        waiting: Waiting,
        interrupt: impl Future<Output = ()>,
        wanted: fn(&engine::Waiting) -> bool,
    ) -> Result<Result<Permit, Refusal>, Waiting> {
        let mut interrupt = pin!(interrupt);
        let (core, Waiting { inner: mut waiting, weight }) = (&*self.agent.core, waiting);
        self.facts.weight = weight;
        let deadline = self.max_wait.map(|time| clock::now() + time);
        let (mut changes, mut grants) = (core.changes.subscribe(), core.grants.subscribe());
        let mut timer = Timer::new(&self.agent.background);
        while core.stops_at.get().is_none_or(|at| clock::now() < *at) {
            // The first pass catches a change that came before the subscription.
            waiting = match self.resume(waiting) {
                Err(waiting) if wanted(&waiting.inner) => waiting.inner,
                other => return other,
            };
            let until = [deadline, core.stops_at.get().copied()].into_iter().flatten().min();
            let left = until.map_or(waiting.wait, |until| until - clock::now());
            if left < waiting.wait && (left == Nanos::ZERO || !waiting.may_end_early()) {
                break;
            }
            tokio::select! {
                () = timer.sleep_at_most(waiting.wait.min(left)) => {}
                _ = changes.changed() => {}
                _ = grants.changed(), if waiting.awaits_keeper() => {}
                () = poll_fn(|cx| waiting.poll_place(cx)) => {}
                () = &mut interrupt => break,
            }
        }
        Ok(self.hurry(waiting))
    }

    fn resume(&self, waiting: engine::Waiting) -> Result<Result<Permit, Refusal>, Waiting> {
        let (engine, now) = (self.agent.core.engine.load(), clock::now());
        self.count(&engine, engine.resume(waiting, &self.facts, now), now).or_waiting()
    }

    /// Decides a call that cannot wait.
    #[cold]
    fn hurry(&self, mut waiting: engine::Waiting) -> Result<Permit, Refusal> {
        if waiting.may_end_early() {
            waiting = match self.resume(waiting.hurry()) {
                Ok(decided) => return decided,
                Err(waiting) => waiting.inner,
            };
        }
        Err(self.refuse(&self.agent.core.engine.load(), &waiting.give_up(), clock::now()))
    }
}

impl Decision {
    #[inline]
    pub(crate) fn or_waiting(self) -> Result<Result<Permit, Refusal>, Waiting> {
        match self {
            Self::Admit(permit) => Ok(Ok(permit)),
            Self::Refuse(refusal) => Ok(Err(refusal)),
            Self::Wait(waiting) => Err(waiting),
        }
    }
}

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[cold]
fn block_on<T>(future: impl Future<Output = T>) -> T {
    // Inside a Tokio task that has used up its budget, the future would never be woken.
    let mut future = pin!(tokio::task::unconstrained(future));
    let waker = Arc::new(Unpark(thread::current())).into();
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
