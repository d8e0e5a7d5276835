//! What the database holds, as plain values.

mod account;
mod app;
mod canary;
mod canary_limits;
mod change;
pub(crate) mod error;
mod event;
mod rule;
mod sample;
pub(crate) mod secret;

pub(crate) use self::account::{Access, Account, AppScope, Kind, Role, Topic, Webhook};
pub(crate) use self::app::{AgentToken, App, MachineRecord, Marks, SavedBudget};
pub(crate) use self::canary::{CanaryKey, CanaryRecord, Ending, Judged, Weight};
pub(crate) use self::canary_limits::{CanaryLimits, GuardSettings};
pub(crate) use self::change::{Change, differences};
pub(crate) use self::event::{AuditAction, ChangeMark, Event};
pub(crate) use self::rule::{Revision, StoredRule};
pub(crate) use self::sample::{COARSE_STEP, Points, Sample, floor};
