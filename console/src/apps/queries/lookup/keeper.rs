//! Asking the keeper that is in charge. The other may still hold counts, which are out of date.

use tidegate_shared::protocol::lookup::{Found, Peeked};

use super::plan::Plan;
use super::poll::Poll;
use crate::fleet::Hub;
use crate::model::error::{Error, Result};

/// Of an agent's words about its store.
const MAX_REASON_BYTES: usize = 1_000;

/// One answer for each of the plan's shared budgets, whose pause is its ban.
pub(super) async fn peek(hub: &Hub, plan: &Plan, poll: &Poll) -> Result<Vec<Peeked>> {
    let mut budgets = ask_keeper(hub, plan, poll).await?;
    let bans = budgets.split_off(plan.shared.len());
    let lengths = plan.shared.iter().map(|budget| budget.ban.as_ref().map(|(_, ms)| *ms));
    let can_ban = budgets.iter_mut().zip(lengths).filter_map(|(it, ms)| Some((it, ms?)));
    for ((budget, longest_ms), ban) in can_ban.zip(bans) {
        // An edit also cuts short the bans that have begun.
        budget.paused_ms = ban.paused_ms.min(longest_ms.saturating_sub(ban.pause_age_ms));
    }
    Ok(budgets)
}

async fn ask_keeper(hub: &Hub, plan: &Plan, poll: &Poll) -> Result<Vec<Peeked>> {
    // Agents that have a store stay with the console for a while after the last without one has gone.
    let is_store = if poll.any_lacks_store || poll.answers.iter().any(|(_, it)| it.store.is_none())
    {
        Some(false)
    } else if poll.any_has_store || !poll.answers.is_empty() {
        Some(true)
    } else {
        hub.was_kept_by_store().or_else(|| hub.read(|it| it.machines.is_empty().then_some(false)))
    };
    match is_store {
        Some(false) => Ok(plan.peeks().iter().map(|it| hub.peek(&plan.stored.id, it)).collect()),
        Some(true) => ask_store(plan, poll).await,
        None => Err(unknown("no machine is online to say whether the console or a store keeps it")),
    }
}

/// The console cannot reach a store, so one agent asks for it: if possible, one that is reaching it.
async fn ask_store(plan: &Plan, poll: &Poll) -> Result<Vec<Peeked>> {
    let doubt = |found: &Found| {
        let holding = found.holdings.iter().flatten().next();
        holding.map_or(1, |it| if it.is_on_fallback { 2 } else { u8::from(it.epoch == 0) })
    };
    let connected = poll.answers.iter().filter(|(agent, _)| agent.is_connected());
    let Some((agent, found)) = connected.min_by_key(|(_, found)| doubt(found)) else {
        return Err(unknown(
            "the cluster store keeps it, and no machine that could ask the store is answering",
        ));
    };
    let (machine, store) = (agent.machine(), found.store.as_deref().unwrap_or("the cluster store"));
    match agent.peek(&plan.peeks()).await {
        Some(Ok(peeked)) => Ok(peeked),
        Some(Err(why)) => Err(unknown(&format!("{machine:?} reports that {why}"))),
        None => Err(unknown(&format!("{machine:?} brought no answer from {store} in time"))),
    }
}

fn unknown(why: &str) -> Error {
    let why = &why[..why.floor_char_boundary(MAX_REASON_BYTES)];
    Error::Unavailable(format!("The count is unknown: {why}. Try again once that is mended."))
}
