//! Answers the console's questions about one value. They wait for no change of rules, and no lease
//! waits for them.

use futures_util::{StreamExt, stream};
use tidegate_shared::protocol::lookup::Found;
use tidegate_shared::protocol::{ToAgent, ToConsole};
use tokio::sync::mpsc;

use super::replica::encode;
use crate::background::cluster::KeeperClient;
use crate::clock;
use crate::state::core::Core;
use crate::task::offload;

/// So many are answered at once, and as many wait. The console has no more than that under way.
pub(super) const MAX_QUESTIONS: usize = 64;

/// Runs until the connection ends.
pub(super) async fn answer_all(
    core: &Core,
    keeper: &KeeperClient,
    mut questions: mpsc::Receiver<ToAgent>,
    answers: mpsc::Sender<String>,
) {
    // One thread is enough for these, and only the store's answers are worth waiting for together.
    let one_at_a_time = tokio::sync::Mutex::new(());
    let answer = async |question| {
        let answer = match question {
            ToAgent::Lookup { id, question } => {
                let _turn = one_at_a_time.lock().await;
                let engine = core.engine.load_full();
                let found = offload(move || engine.look_up(&question, clock::now())).await;
                ToConsole::Found { id, found: Found { store: keeper.store_in_charge(), ..found } }
            }
            ToAgent::Peek { id, budgets } => {
                ToConsole::Peeked { id, peeked: keeper.peek(&budgets).await }
            }
            _ => return,
        };
        if let Some(text) = encode(&answer) {
            let _connection_has_ended = answers.send(text).await;
        }
    };
    stream::poll_fn(|cx| questions.poll_recv(cx)).for_each_concurrent(MAX_QUESTIONS, &answer).await;
}
