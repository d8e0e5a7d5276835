//! Letting one client back in.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate_shared::digest::{AppKey, KeyDigest};
use tidegate_shared::engine::reset_digests;
use tidegate_shared::rule::{Per, Rate, Rule, Scope};

use crate::apps::queries::Subject;
use crate::database::Database;
use crate::fleet::{Deliveries, Delivery, Hub, Live};
use crate::model::error::{Error, Result};
use crate::model::{Actor, App, longest_memory, rates_per_value, version_of};

/// Stands in for a canary's own numbers, which must not be stored. No ban or month is longer.
const CANARY_MEMORY: Duration = Duration::from_secs(32 * 86_400);
const TOO_OLD: &str =
    "its agent is too old for resets, and keeps the old count until it is upgraded";

type Digests = BTreeSet<KeyDigest>;

pub(crate) struct ResetKey {
    /// What stands for the value in the audit trail.
    pub tag: String,
    /// Covers the rule's content and the value's last reset, as this one found them.
    pub version: String,
    pub delivery: Deliveries,
}

/// Gives one value a whole budget, and no ban, in each of a rule's `rate` limits that it fits. The
/// rule itself stays as it is.
pub(crate) async fn reset_key(
    hub: &Hub,
    database: &Database,
    actor: impl Into<Actor<'_>>,
    id: &str,
    subject: &Subject,
) -> Result<ResetKey> {
    let refuser = match subject {
        Subject::Refused { revision, limit, .. } => {
            let then = database.revision(hub.name(), id, revision).await?;
            then.and_then(|it| it.rule.limits.get(*limit)?.rate()?.per.clone())
        }
        Subject::Value(_) => None,
    };
    let mut edit = hub.edit(actor).await?;
    let app = edit.before().clone();
    let stored = app.rule(id)?;
    let canaries = edit.read(|live| live.canary_contents_of(id));
    let versions = Vec::from_iter(stored.rule.iter().chain(&canaries));
    let digests = match subject {
        Subject::Value(text) => digests_of_value(&app.key, id, &versions, text)?,
        Subject::Refused { key, .. } => digest_of_budget(&versions, refuser, *key)?,
    };

    let salts = digests.iter().filter_map(|digest| Some(app.resets.get(id, *digest)?.salt));
    let version = version_of(&(&stored.revision, Vec::from_iter(salts)));
    edit.check_version("value", |_| Some(version.clone()))?;
    edit.app.resets.add(id, &digests, edit.now, |id| memory(&app, id))?;
    let tag = tag(&app.key, &digests);
    edit.reset = Some((id.to_owned(), tag.clone()));

    let mut delivery = edit.commit().await?.deliveries(None, &[id]).await;
    hub.read(|live| discount_old_agents(live, &mut delivery));
    Ok(ResetKey { tag, version, delivery })
}

/// For the stored rule and its canaries, since each may count the value in a way of its own.
fn digests_of_value(key: &AppKey, id: &str, versions: &[&Rule], text: &str) -> Result<Digests> {
    let (mut digests, mut misfit) = (BTreeSet::new(), None);
    for rule in versions {
        match reset_digests(id, rule, key, text) {
            Ok(more) => digests.extend(more),
            Err(why) => misfit = misfit.or(Some(why)),
        }
    }
    let no_limit = "cannot be reset in this rule, which has no rate limit with per; choose a rule \
                    that has a budget for each value";
    match digests.is_empty() {
        true => Err(Error::invalid("value", misfit.as_deref().unwrap_or(no_limit))),
        false => Ok(digests),
    }
}

/// A budget's key is its digest, in each cluster limit that reads values as the `refuser` did.
fn digest_of_budget(versions: &[&Rule], refuser: Option<Per>, budget: u64) -> Result<Digests> {
    let is_alike = |rate: &Rate| {
        let mut pair = rate.per.iter().zip(&refuser);
        rate.scope == Scope::Cluster && pair.any(|(now, then)| now.reads_alike(then))
    };
    let why = "is of a limit that has been changed since, so only the customer's value can find \
               its budget; reset that instead";
    match versions.iter().flat_map(|rule| rates_per_value(rule)).any(is_alike) {
        true => Ok([KeyDigest(budget)].into()),
        false => Err(Error::invalid("ref", why)),
    }
}

/// Keyed, since anyone can test guesses against the digest for a cluster limit.
fn tag(key: &AppKey, digests: &Digests) -> String {
    version_of(&(key, digests))[..8].to_owned()
}

/// The longest that a value's count or ban can last under a rule, as it runs now.
fn memory(app: &App, id: &str) -> Duration {
    let Some(stored) = app.rules.get(id) else { return Duration::ZERO };
    let of_canaries = stored.open_canaries().next().map(|_| CANARY_MEMORY);
    stored.rule.as_ref().map(longest_memory).max(of_canaries).unwrap_or_default()
}

/// An old agent ignores the part of a snapshot that it does not know, and reports that it has it.
fn discount_old_agents(live: &Live, delivery: &mut Deliveries) {
    for (name, answer) in delivery {
        let mut processes = live.machines.get(name).into_iter().flat_map(|it| &it.processes);
        if processes.any(|process| !process.knows_keys) {
            *answer = Delivery::Rejected(TOO_OLD.to_owned());
        }
    }
}
