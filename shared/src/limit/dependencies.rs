//! The `dependencies` limit: refuses work that would only fail further on.

use std::collections::BTreeSet;

use super::{Denied, MatchedCall};
use crate::protocol::{Cause, Evidence};
use crate::rule::{CheckType, Dependencies};

/// Keeps the record of a refusal small.
const MAX_NAMED: usize = 3;

pub(super) fn offer(limit: &Dependencies, matched: &MatchedCall) -> Result<(), Denied> {
    let Dependencies { resources, check_type, key_resources, allow_override } = limit;
    let asked =
        allow_override.then(|| Dependencies::read_override(&*matched.call.resource_check()?));
    let (check_type, key_resources) = match asked.as_ref().and_then(Option::as_ref) {
        Some((check_type, key_resources)) => (*check_type, key_resources),
        None => (*check_type, key_resources),
    };
    let is_broken = |name: &String| (matched.is_broken)(name);
    let all_broken = |names: &[String]| !names.is_empty() && names.iter().all(is_broken);
    let refuses = match check_type {
        CheckType::ShortBoard => resources.iter().any(is_broken),
        CheckType::LongBoard => all_broken(resources),
        CheckType::KeyResource => all_broken(key_resources),
        CheckType::Skip => false,
    };
    if refuses { Err(Denied::by(Cause::Dependency)) } else { Ok(()) }
}

/// It names only the rule's own resources, since the rest would be a caller's text.
pub(super) fn evidence(limit: &Dependencies, matched: &MatchedCall) -> Evidence {
    let listed = BTreeSet::from_iter(limit.resources.iter().chain(&limit.key_resources));
    let broken = listed.into_iter().filter(|name| (matched.is_broken)(name));
    Evidence { broken: broken.take(MAX_NAMED).cloned().collect(), ..Evidence::default() }
}
