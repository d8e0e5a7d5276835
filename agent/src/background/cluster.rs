//! Carries the requests of each cluster limit to its keeper, and brings the replies back.

mod console_keeper;
mod keeper_client;
#[cfg(feature = "redis")]
pub(crate) mod redis_keeper;
#[cfg(feature = "redis")]
mod rule_ids;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use keeper_client::Keeper;
pub(crate) use keeper_client::KeeperClient;
use tidegate_shared::engine::SharedMember;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::time::Nanos;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::clock;
use crate::logging::log;
use crate::state::core::Core;

/// How much longer than a call the machine waits for a keeper, before it falls back.
const GRACE: Duration = Duration::from_millis(400);
/// How long a stopping agent waits to give its permits back.
const LEAVE_TIMEOUT: Duration = Duration::from_millis(150);

/// Runs until the agent stops.
pub(crate) async fn run(core: &Arc<Core>, keeper: &KeeperClient, stop: &CancellationToken) {
    #[cfg(feature = "redis")]
    if let Some(store) = keeper.redis() {
        stop.run_until_cancelled(rule_ids::look_up_first(core, store)).await;
        let ids = core.supervisor.run("cluster", async || rule_ids::run(core, store).await);
        return tokio::select! {
            () = serve_all(core, keeper, stop) => {}
            () = ids => {}
        };
    }
    serve_all(core, keeper, stop).await;
}

/// Runs a job for each cluster limit that is in force.
async fn serve_all(core: &Core, keeper: &KeeperClient, stop: &CancellationToken) {
    let (mut changes, mut jobs) = (core.changes.subscribe(), FuturesUnordered::new());
    // What has each member leave, by the member's address.
    let mut running: HashMap<usize, CancellationToken> = HashMap::new();
    let follow_rules = core.supervisor.run("cluster", async || {
        loop {
            let mut outdated = running.clone();
            for member in core.engine.load().members() {
                let address = Arc::as_ptr(&member).addr();
                if outdated.remove(&address).is_none() {
                    let leave = running.entry(address).or_default().clone();
                    jobs.push(serve(core, keeper, member, leave));
                }
            }
            outdated.keys().filter_map(|it| running.remove(it)).for_each(|leave| leave.cancel());
            tokio::select! {
                _ = changes.changed() => {}
                _ = jobs.by_ref().chain(stream::pending()).count() => {}
            }
        }
    });
    stop.run_until_cancelled(follow_rules).await;
    running.values().for_each(CancellationToken::cancel);
    let _done_or_late = timeout(LEAVE_TIMEOUT, jobs.count()).await;
}

async fn serve(core: &Core, keeper: &KeeperClient, member: SharedMember, leave: CancellationToken) {
    let work = Arc::new(Notify::new());
    let wake = work.clone();
    member.membership().on_work(move || wake.notify_one());
    let due = async || match member.due() - clock::now() {
        Nanos::ZERO => tokio::task::yield_now().await,
        wait => drop(timeout(wait.into(), work.notified()).await),
    };
    let job = async || {
        while leave.run_until_cancelled(due()).await.is_some() && !leave.is_cancelled() {
            if member.due() <= clock::now() {
                exchange(core, keeper, &member, false).await;
            }
        }
        while !exchange(core, keeper, &member, true).await {}
    };
    core.supervisor.run("cluster", job).await;
}

/// Says whether the member has left.
async fn exchange(core: &Core, keeper: &KeeperClient, member: &SharedMember, leaves: bool) -> bool {
    let time_limit = Duration::from(core.engine.load().host().keeper_timeout()) + GRACE;
    let (request, keeper) = (member.request(leaves, clock::now()), keeper.current());
    let mut asking = pin!(AssertUnwindSafe(keeper.ask(&request)).catch_unwind());
    match timeout(time_limit, &mut asking).await {
        Ok(Ok(answer)) => settle(core, member, &request, answer),
        Ok(Err(panic)) => {
            settle(core, member, &request, Err(format!("asking {} failed", keeper.name())));
            resume_unwind(panic);
        }
        Err(_) => {
            let why = format!("{} does not answer in time", keeper.name());
            settle(core, member, &request, Err(why));
            // A store's own, longer timeout tells a dead connection from a slow one, and ends it.
            if !matches!(keeper, Keeper::Console(_)) {
                drop(asking.await.map_err(|panic| resume_unwind(panic)));
            }
        }
    }
    request.leaves
}

fn settle(core: &Core, member: &SharedMember, request: &Request, answer: Result<Reply, String>) {
    let was_on_fallback = member.membership().is_on_fallback();
    let is_new_fault = answer.as_ref().is_err_and(|why| core.notices.note_keeper_fault(why));
    member.settle(request, answer.as_ref().ok(), clock::now());
    core.grants.send_replace(());

    let rule = || core.engine.load().by_id(&request.rule).map(|it| it.rule().name.clone());
    match answer {
        _ if request.leaves => {}
        Err(why) if is_new_fault || !was_on_fallback => {
            let rule = rule();
            log!(warn, rule, "{why}; the cluster limit is on its fallback");
        }
        Ok(_) if was_on_fallback && !member.membership().is_on_fallback() => {
            let rule = rule();
            log!(info, rule, "the cluster limit has its keeper again");
        }
        _ => {}
    }
}
