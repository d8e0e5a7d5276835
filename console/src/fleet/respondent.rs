//! Asking connected agents about one value.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use tidegate_shared::protocol::lookup::{Found, Peek, Peeked, Question};
use tidegate_shared::protocol::{ToAgent, ToConsole};

use super::machine::{Connection, Process};
use super::wire::frame;

const PATIENCE: Duration = Duration::from_secs(1);
/// An agent gives its store a second.
const PATIENCE_WITH_A_STORE: Duration = Duration::from_millis(1_500);

/// Shared by all connections, so that one frame can go to every agent.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

/// An agent that can be asked.
#[derive(Clone)]
pub(crate) struct Respondent(Arc<Connection>);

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
        let Connection { questions, closing, .. } = &*self.0;
        closing.run_until_cancelled(questions.ask(id, question, patience)).await?
    }
}
