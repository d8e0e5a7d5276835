//! What one value has spent of a rule's budgets, and what it has left. Asking spends nothing.

mod answer;
mod keeper;
mod plan;
mod poll;

use std::time::Duration;

use jiff::Timestamp;
use tidegate_shared::engine::count_calls;
use tidegate_shared::protocol::lookup::{Count, Peeked};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use self::answer::MissingMachine;
pub(crate) use self::answer::{KeyUsage, Lookup, MissingReason};
use self::plan::Plan;
pub(crate) use self::plan::Subject;
use self::poll::Poll;
use crate::clock;
use crate::database::Database;
use crate::fleet::Hub;
use crate::model::error::Result;

/// An agent waits at most 5 seconds between its attempts to connect.
const RECONNECTED_AFTER: Duration = Duration::from_secs(6);
/// One that is connected again speaks to its keeper within a second.
const REJOINED_AFTER: Duration = Duration::from_millis(1_200);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// How often the keeper is asked while leases keep changing hands, before its last word is taken.
const MAX_PEEKS: u32 = 4;
const MAX_SKEW_MS: u64 = 60_000;
/// No limit counts or bans for this long. It keeps a faulty agent's times within the calendar.
const LONGEST_MS: u64 = 100 * 365 * 86_400_000;

/// Each lookup holds an answer from every machine.
static UNDER_WAY: Semaphore = Semaphore::const_new(64);

pub(crate) async fn lookup(
    hub: &Hub,
    database: &Database,
    id: &str,
    subject: &Subject,
) -> Result<Lookup> {
    await_reunion(hub).await;
    let _turn = UNDER_WAY.acquire().await;
    let plan = Plan::new(hub, database, id, subject).await?;
    let deadline = Instant::now() + REJOINED_AFTER;
    loop {
        let (poll, kept) = read(hub, &plan).await?;
        if !poll.has_news_for_console(&kept) || Instant::now() >= deadline {
            let (limits, missing) = (rows(&plan, &poll, &kept), missing(&plan, &poll, &kept));
            return Ok(Lookup { limits, missing });
        }
        sleep(LOOK_AGAIN_AFTER).await;
    }
}

/// What the machines say, and what the keeper says of each shared budget.
async fn read(hub: &Hub, plan: &Plan) -> Result<(Poll, Vec<Peeked>)> {
    let (mut poll, mut kept) = (Poll::take(hub, plan).await, Vec::new());
    // A lease that is granted or returned between the two readings would be miscounted.
    for round in 1..=if plan.shared.is_empty() { 0 } else { MAX_PEEKS } {
        kept = keeper::peek(hub, plan, &poll).await?;
        if poll.still_holds(plan).await || round == MAX_PEEKS {
            break;
        }
        sleep(Duration::from_millis(round.into())).await;
    }
    Ok((poll, kept))
}

/// Machines know what a console that has just started does not, and they are about to return.
async fn await_reunion(hub: &Hub) {
    let is_awaited = || {
        let age = hub.age();
        age < RECONNECTED_AFTER
            && hub.read(|live| live.machines.values().any(|it| it.absence() >= Some(age)))
    };
    while is_awaited() {
        sleep(LOOK_AGAIN_AFTER).await;
    }
}

fn rows(plan: &Plan, poll: &Poll, kept: &[Peeked]) -> Vec<KeyUsage> {
    let (mut rows, now) = (Vec::new(), clock::now());
    for (index, (budget, kept)) in plan.shared.iter().zip(kept).enumerate() {
        let holdings = poll.answers.iter().filter_map(|(_, it)| it.holdings.get(index)?.as_ref());
        let count = Count { limit: budget.limit, ..count_calls(&budget.peek, kept, holdings) };
        rows.push(row(plan, count, None, budget.canary.as_deref(), now));
    }
    for (agent, found) in &poll.answers {
        let own = |it: &Count| row(plan, *it, Some(agent.machine()), found.canary.as_deref(), now);
        rows.extend(found.counts.iter().map(own));
    }
    rows.sort_by_key(|row| row.limit);
    rows
}

fn row(
    plan: &Plan,
    Count { limit, threshold, used, remaining, used_ms, banned_ms }: Count,
    machine: Option<&str>,
    canary: Option<&str>,
    now: Timestamp,
) -> KeyUsage {
    let after = |ms: u64| now.as_millisecond().unsigned_abs() + ms.min(LONGEST_MS);
    let time = |ms: u64| Timestamp::from_millisecond(ms.cast_signed()).unwrap_or(Timestamp::MAX);
    // A span that has come from another clock only comes near the boundary that it means.
    let boundary = plan.window(canary, limit).map(|window| window.end);
    let boundary =
        boundary.filter(|end| used_ms == 0 || end.abs_diff(after(used_ms)) < MAX_SKEW_MS);
    KeyUsage {
        limit,
        machine: machine.map(str::to_owned),
        canary: canary.map(str::to_owned),
        threshold,
        used,
        remaining,
        resets_at: time(boundary.unwrap_or(after(used_ms))),
        banned_until: (banned_ms > 0).then(|| time(after(banned_ms))),
    }
}

fn missing(plan: &Plan, poll: &Poll, kept: &[Peeked]) -> Vec<MissingMachine> {
    let mut missing = poll.missing.clone();
    for (agent, found) in &poll.answers {
        let holdings =
            || found.holdings.iter().zip(kept).filter_map(|(a, b)| Some((a.as_ref()?, b)));
        let reason = if !found.runs && plan.value.is_some() {
            MissingReason::NotRunning
        } else if holdings().any(|(it, _)| it.is_on_fallback) {
            MissingReason::Fallback
        } else if holdings().any(|(it, kept)| it.epoch != 0 && it.epoch != kept.epoch) {
            MissingReason::OtherKeeper
        } else if found.canary.as_ref().is_some_and(|it| plan.differing.contains(it)) {
            MissingReason::Canary
        } else {
            continue;
        };
        missing.insert((agent.machine().to_owned(), reason));
    }
    missing.into_iter().map(|(machine, reason)| MissingMachine::new(machine, reason)).collect()
}
