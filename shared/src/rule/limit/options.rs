//! Fields that several kinds of limit have.

use crate::rule::fields::declare::*;
use crate::rule::read::{MAX_WHOLE, words};
use crate::rule::target::Target;

words! {
    /// Who shares a limit.
    pub enum Scope {
        Machine = "machine",
        Cluster = "cluster",
    }
}

pub(super) fn calls() -> TypedField<u64> {
    whole(0..=MAX_WHOLE).required().threshold()
}

pub(super) fn scope() -> TypedField<Scope> {
    let scopes = word(|scope| match scope {
        Scope::Machine => label("Each machine"),
        Scope::Cluster => label("All machines together"),
    });
    scopes.or_default()
}

/// It comes after `per`, whose keys the watched calls must have.
pub(super) fn watch() -> TypedField<Option<Target>> {
    let countable = target("watched target").then(|target, node, context| {
        match context.per_keys.get().into_iter().flatten().find_map(|key| target.place.lacks(key)) {
            Some(why) => node.fail(format!("cannot be counted for each key: per.key {why}")),
            None => Some(target),
        }
    });
    countable.optional().topic("count another target's calls instead").hint(
        "This rule's targets are refused while the target below is at the threshold, so reads \
         can give way to writes.",
    )
}
