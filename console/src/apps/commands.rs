//! Every change to an app. Each one validates, commits one transaction, pushes, and then waits a
//! moment for the machines' answers. `actor` is always the name of the user who asks.

mod apps;
mod audit;
mod behaviors;
mod canaries;
mod choice;
mod draft;
mod files;
mod plan;
mod rules;
mod size;
mod undo;

use std::sync::Arc;

pub(crate) use self::apps::NewToken;
pub(crate) use self::choice::Choice;
pub(crate) use self::plan::{ApplyOptions, Plan, Step, Verb};
pub(crate) use crate::fleet::{Deliveries, Delivery};
use crate::model::StoredRule;

/// The result of a change to a rule.
#[derive(Debug)]
pub(crate) struct Outcome {
    /// The rule after the change or, if it was deleted, before.
    pub stored: Arc<StoredRule>,
    /// The answer of each machine that the change was for.
    pub delivery: Deliveries,
    /// The token of the canary, if one was pushed.
    pub canary: Option<String>,
}

/// Which rule a submit or a canary push is about.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Subject<'a> {
    New,
    /// `revision` is the one that the user started from.
    Existing {
        id: &'a str,
        revision: &'a str,
    },
}
