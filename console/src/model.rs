//! What the database holds, as plain values.

mod account;
mod actor;
mod adaptation;
mod app;
mod canary;
mod canary_budget;
mod canary_limits;
mod change;
mod differences;
mod disables;
pub(crate) mod error;
mod event;
mod machine;
mod recent;
mod refusal;
mod resets;
mod rule;
mod sample;
pub(crate) mod secret;
mod settings;
mod version;

pub(crate) use self::account::{Access, Account, AppScope, Kind, Role, Topic, Webhook};
pub(crate) use self::actor::{Actor, Intent};
pub(crate) use self::adaptation::AdaptationSums;
pub(crate) use self::app::{AgentToken, App, Marks, SavedBudget};
pub(crate) use self::canary::{CanaryKey, CanaryRecord, Ending, Judged, Weight};
pub(crate) use self::canary_budget::canary_budget_in_words;
pub(crate) use self::canary_limits::{CanaryLimits, GuardSettings};
pub(crate) use self::change::Change;
pub(crate) use self::differences::differences;
pub(crate) use self::disables::Disables;
pub(crate) use self::event::{AuditAction, ChangeMark, Event};
pub(crate) use self::machine::MachineRecord;
pub(crate) use self::recent::Recent;
pub(crate) use self::refusal::{
    Grounds, HOUR_MS, Lack, NewRefusal, REFUSALS_KEPT_MS, Refusal, RefusalBatch, RefusalGroup,
    SENDER_BITS, Trait, fair_level,
};
pub(crate) use self::resets::{Reset, Resets, longest_memory, rates_per_value};
pub(crate) use self::rule::{Revision, StoredRule};
pub(crate) use self::sample::{COARSE_STEP, Points, Sample, floor};
pub(crate) use self::settings::Settings;
pub(crate) use self::version::{behavior_version, switch_version, version_of};
