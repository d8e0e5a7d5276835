//! Every change to an app. Each one validates, commits one transaction, pushes, and then waits a
//! moment for the machines' answers. Each checks the version that its `actor` saw, if any, and
//! can be a dry run.

mod behaviors;
mod canaries;
mod choice;
mod files;
mod machines;
mod plan;
mod rename;
mod resets;
mod revert;
mod rule_ref;
mod rules;
mod settings;
mod size;
mod undo;

pub(crate) use self::behaviors::{delete_behavior, put_behavior};
pub(crate) use self::canaries::{promote, push_canary, withdraw};
pub(crate) use self::choice::Choice;
pub(crate) use self::files::{apply, export, plan};
pub(crate) use self::machines::{add_agent_token, delete_agent_token, forget_machine};
pub(crate) use self::plan::{ApplyOptions, Plan, PlanItem, Verb};
pub(crate) use self::resets::{ResetKey, reset_key};
pub(crate) use self::revert::{Obstacle, RuleStep, Sides, Undoing, undo, verb_of};
pub(crate) use self::rule_ref::{RuleRef, WrittenRule};
pub(crate) use self::rules::{delete_rule, submit};
pub(crate) use self::settings::{clear_settings, set_enabled};
pub(crate) use self::undo::{roll_back, set_switch};
pub(crate) use crate::fleet::{Deliveries, Delivery};
