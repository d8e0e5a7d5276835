//! Has fallback rules spend the stored rules' budgets in a cluster store, and not second ones.
//!
//! A budget is named for its rule's id, which a file lacks. So machines that have the console's
//! rules leave each name's id in the store, and those on `--fallback-rules` look it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use tidegate_shared::rule::Limit;
use tokio::time::timeout;

use super::redis_keeper::RedisKeeper;
use crate::state::core::Core;
use crate::state::first_rules::Meanwhile;
use crate::task::offload;

const RETRY_AFTER: Duration = Duration::from_millis(250);
/// A store may have lost its data.
const REPEAT_AFTER: Duration = Duration::from_secs(30);
const FIRST_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// It comes before any lease, which would be of the wrong budget.
pub(super) async fn look_up_first(core: &Arc<Core>, store: &RedisKeeper) {
    if needs_ids(core).await {
        let _found_or_left_to_run = timeout(FIRST_LOOKUP_TIMEOUT, look_up(core, store)).await;
    }
}

/// Runs for ever.
pub(super) async fn run(core: &Arc<Core>, store: &RedisKeeper) {
    let mut changes = core.changes.subscribe();
    loop {
        let done = match needs_ids(core).await {
            true => look_up(core, store).await,
            false => publish(core, store).await,
        };
        let pause = if done.is_ok() { REPEAT_AFTER } else { RETRY_AFTER };
        let _changed_or_due = timeout(pause, changes.changed()).await;
    }
}

async fn needs_ids(core: &Arc<Core>) -> bool {
    let core = core.clone();
    matches!(core.first_rules.meanwhile, Meanwhile::FallbackRules)
        && offload(move || {
            let rule_set = core.rule_set.lock();
            rule_set.is_fallback || core.version.load(Acquire) == 0
        })
        .await
}

async fn look_up(core: &Arc<Core>, store: &RedisKeeper) -> Result<(), String> {
    let (ids, core) = (store.rule_ids(&BTreeMap::new()).await?, core.clone());
    offload(move || {
        let is_outdated = core.rule_set.lock().adopt_ids(ids);
        if is_outdated {
            core.change(|_| {});
        }
    })
    .await;
    Ok(())
}

async fn publish(core: &Core, store: &RedisKeeper) -> Result<(), String> {
    let engine = core.engine.load_full();
    let stored = engine.rules().iter().filter(|it| it.active().canary.is_none());
    let shared = stored.filter(|it| it.rule().limits.iter().any(Limit::is_shared));
    let ids = shared.map(|it| (&*it.rule().name, it.id())).filter(|(name, id)| name != id);
    match BTreeMap::from_iter(ids) {
        ids if ids.is_empty() => Ok(()),
        ids => store.rule_ids(&ids).await.map(drop),
    }
}
