//! The `dependencies` limit: refuses work that would only fail further on.

use super::{Denied, MatchedCall};
use crate::rule::{CheckType, Dependencies};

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
    if refuses { Err(Denied::default()) } else { Ok(()) }
}
