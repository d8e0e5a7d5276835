//! From a refusal's reference to its customer's budget, so that nobody needs the customer's key.

use super::lookup::Subject;
use super::refusals::{RefusalSearch, refusals};
use crate::apps::history::TrafficHistory;
use crate::fleet::Hub;
use crate::model::error::{Error, Result};

/// Whoever a cluster limit of the rule `id` refused with this reference.
pub(crate) async fn referent(
    history: &TrafficHistory,
    hub: &Hub,
    id: &str,
    reference: &str,
) -> Result<Subject> {
    hub.app().rule(id)?;
    let search = RefusalSearch { reference: Some(reference.to_owned()), ..Default::default() };
    let refusal = refusals(history, hub, &search.check()?).await?.refusals.pop();
    let unknown = "has no record; check that it was copied exactly, and is at most 7 days old";
    let refusal = refusal.ok_or_else(|| Error::invalid("ref", unknown))?;
    if refusal.rule_id != id {
        return Err(Error::invalid("ref", "is of another rule; a search of refusals says which"));
    }
    let no_budget = "does not lead to a customer's budget, which takes a stored cluster limit with \
                     per and the key file that the console had then; give the value instead";
    let (revision, key) =
        refusal.revision.zip(refusal.budget).ok_or_else(|| Error::invalid("ref", no_budget))?;
    let threshold = refusal.threshold.and_then(|threshold| threshold.as_u64());
    Ok(Subject::Refused { revision, limit: refusal.limit, key: key.0, threshold })
}
