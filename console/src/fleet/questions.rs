//! The console's questions to one agent, and their answers. A question can hold a client's secret.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tidegate_shared::protocol::lookup::{Found, Peek, Peeked, Question};
use tidegate_shared::protocol::{ToAgent, ToConsole};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::machine::{Connection, Process};
use super::replies::Replies;
use super::wire::frame;

const PATIENCE: Duration = Duration::from_secs(1);
/// An agent gives its store a second.
const PATIENCE_WITH_A_STORE: Duration = Duration::from_millis(1_500);
/// For an agent that still owes an earlier answer, so that it does not slow every lookup.
const SHORT_PATIENCE: Duration = Duration::from_millis(25);

/// Shared by all connections, so that one frame can go to every agent.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(super) struct Questions {
    pub unsent: Replies,
    awaited: Mutex<HashMap<u64, oneshot::Sender<ToConsole>>>,
    is_overdue: AtomicBool,
}

/// An agent that can be asked.
#[derive(Clone)]
pub(crate) struct Respondent(Arc<Connection>);

/// Forgets a question when whoever asked gives up.
struct Pending<'a>(&'a Questions, u64);

impl Questions {
    pub fn on_answer(&self, id: u64, answer: ToConsole) {
        self.is_overdue.store(false, Relaxed);
        let _given_up = self.awaited.lock().remove(&id).map(|asker| asker.send(answer));
    }
}

impl Respondent {
    /// None if the agent is too old to answer.
    pub fn of(process: &Process) -> Option<Self> {
        process.knows_keys.then(|| Self(process.connection.clone()))
    }

    pub fn machine(&self) -> &str {
        &self.0.machine
    }

    pub fn is_connected(&self) -> bool {
        !self.0.closing.is_cancelled()
    }

    /// Each one's answer, in order, if it comes in time.
    pub async fn ask_all(
        all: impl Iterator<Item = &Self>,
        question: Question,
    ) -> Vec<Option<Found>> {
        let id = LAST_ID.fetch_add(1, Relaxed);
        let question = frame(&ToAgent::Lookup { id, question });
        let asking = Vec::from_iter(all.map(|it| it.ask(id, question.clone(), PATIENCE)));
        let found = |answer| match answer {
            Some(ToConsole::Found { found, .. }) => Some(found),
            _ => None,
        };
        join_all(asking).await.into_iter().map(found).collect()
    }

    /// What its store says of each budget, or why it did not. None if the agent itself is silent.
    pub async fn peek(&self, budgets: &[Peek]) -> Option<Result<Vec<Peeked>, String>> {
        let id = LAST_ID.fetch_add(1, Relaxed);
        let question = frame(&ToAgent::Peek { id, budgets: budgets.to_vec() });
        match self.ask(id, question, PATIENCE_WITH_A_STORE).await? {
            ToConsole::Peeked { peeked: Ok(peeked), .. } if peeked.len() != budgets.len() => None,
            ToConsole::Peeked { peeked, .. } => Some(peeked),
            _ => None,
        }
    }

    async fn ask(&self, id: u64, question: Bytes, patience: Duration) -> Option<ToConsole> {
        let (Connection { questions, closing, .. }, (asker, answer)) =
            (&*self.0, oneshot::channel());
        let patience = if questions.is_overdue.load(Relaxed) { SHORT_PATIENCE } else { patience };
        questions.awaited.lock().insert(id, asker);
        let _pending = Pending(questions, id);
        questions.unsent.push(question);
        let answer = timeout(patience, closing.run_until_cancelled(answer)).await;
        answer.inspect_err(|_| questions.is_overdue.store(true, Relaxed)).ok()??.ok()
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.0.awaited.lock().remove(&self.1);
    }
}
