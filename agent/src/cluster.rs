//! Carries the requests of each cluster limit to its keeper, and brings the replies back.

mod console;
#[cfg(feature = "redis")]
mod store;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use console::{ConsoleKeeper, Errand};
#[cfg(feature = "redis")]
pub(crate) use store::StoreKeeper;
use tidegate_shared::engine::SharedMember;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::time::Nanos;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::clock;
use crate::core::Core;
use crate::upkeep::Stop;

/// How much longer than a call the machine waits for a keeper, before it falls back.
const GRACE: Duration = Duration::from_millis(400);
/// How long a stopping agent waits to give its permits back.
const FAREWELL: Duration = Duration::from_millis(150);

/// Who keeps this machine's cluster limits.
pub(crate) enum Keeper {
    Console(ConsoleKeeper),
    #[cfg(feature = "redis")]
    Store(Box<StoreKeeper>),
    /// The agent runs a rules file, and has no store.
    Nobody,
}

impl Keeper {
    pub fn console(&self) -> Option<&ConsoleKeeper> {
        match self {
            Self::Console(console) => Some(console),
            _ => None,
        }
    }

    async fn ask(&self, request: &Request, patience: Duration) -> Result<Reply, String> {
        let late = |who: &str| Err(format!("{who} does not answer in time"));
        match self {
            Self::Nobody => Err("with --rules, a keeper needs --cluster-store".to_owned()),
            Self::Console(console) => timeout(patience, console.ask(request))
                .await
                .unwrap_or_else(|_| late("the console")),
            #[cfg(feature = "redis")]
            Self::Store(store) => {
                timeout(patience, store.ask(request)).await.unwrap_or_else(|_| {
                    store.hang_up();
                    late(store.name())
                })
            }
        }
    }
}

/// Runs a task for each cluster limit that is in force, until the agent stops.
pub(crate) async fn run(core: &Arc<Core>, stop: &Stop) {
    let (mut changes, mut tasks) = (core.changes.subscribe(), JoinSet::new());
    // By the member's address. Dropping a sender has its member leave.
    let mut running: HashMap<usize, oneshot::Sender<()>> = HashMap::new();
    loop {
        let mut outdated = std::mem::take(&mut running);
        for member in core.engine.load().members() {
            let address = Arc::as_ptr(&member).addr();
            let stays = outdated.remove(&address).unwrap_or_else(|| {
                let (stays, leaves) = oneshot::channel();
                tasks.spawn(serve(core.clone(), member, leaves));
                stays
            });
            running.insert(address, stays);
        }
        drop(outdated);
        while tasks.try_join_next().is_some() {}
        tokio::select! {
            _ = changes.changed() => {}
            () = stop.requested() => break,
        }
    }
    drop(running);
    let _done_or_late = timeout(FAREWELL, tasks.join_all()).await;
}

async fn serve(core: Arc<Core>, member: SharedMember, mut leaves: oneshot::Receiver<()>) {
    let work = Arc::new(Notify::new());
    let wake = work.clone();
    member.membership().on_work(move || wake.notify_one());
    loop {
        let wait = member.due() - clock::now();
        let due = async {
            match wait {
                Nanos::ZERO => tokio::task::yield_now().await,
                _ => drop(timeout(wait.into(), work.notified()).await),
            }
        };
        tokio::select! {
            biased;
            _ = &mut leaves => return exchange(&core, &member, true).await,
            () = due => {}
        }
        if member.due() <= clock::now() {
            exchange(&core, &member, false).await;
        }
    }
}

async fn exchange(core: &Core, member: &SharedMember, leaves: bool) {
    let patience = Duration::from(core.engine.load().host().keeper_timeout()) + GRACE;
    let request = member.request(leaves, clock::now());
    let answer = core.keeper.ask(&request, patience).await;
    let was_on_fallback = member.membership().is_on_fallback();
    let is_new_fault = answer.as_ref().is_err_and(|why| core.notices.note_keeper_fault(why));
    member.settle(&request, answer.as_ref().ok(), clock::now());
    core.grants.send_replace(());

    let rule = || {
        let engine = core.engine.load();
        engine.rules().iter().find(|it| it.id() == request.rule).map(|it| it.rule().name.clone())
    };
    match answer {
        _ if leaves => {}
        Err(why) if is_new_fault || !was_on_fallback => {
            tracing::warn!(rule = rule(), "{why}; the cluster limit is on its fallback");
        }
        Ok(_) if was_on_fallback && !member.membership().is_on_fallback() => {
            tracing::info!(rule = rule(), "the cluster limit has its keeper again");
        }
        _ => {}
    }
}
