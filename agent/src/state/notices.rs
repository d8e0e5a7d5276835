//! Tells the operator when a rule runs, but cannot do all that it says on this machine.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;
use tidegate_shared::engine::Trouble;
use tidegate_shared::rule::{CallType, Key, Limit, Rule, Traffic};

#[derive(Default)]
pub(crate) struct Notices {
    pub faults: Mutex<FaultReasons>,
    blind_spots: AtomicU8,
    pub rule_check: OnceLock<Box<RuleCheck>>,
}

/// Finds the names in a rule that none of this agent's calls can have.
type RuleCheck = dyn Fn(&Rule) -> Vec<String> + Send + Sync;

/// Why something that limits rely on is not there.
#[derive(Default)]
pub(crate) struct FaultReasons {
    pub heap: Option<String>,
    pub cpu: Option<String>,
    /// Has an entry for every store that the agent knows.
    pub stores: HashMap<String, Option<String>>,
    /// Why the keeper of cluster limits last failed.
    keeper: String,
}

/// Something that the agent has found it cannot see of some of its calls.
#[derive(Clone, Copy)]
pub(crate) enum BlindSpot {
    Stress,
    Addresses,
    Bodies,
    GrpcMessages,
    Ends,
}

impl Notices {
    #[inline]
    pub fn note(&self, spot: BlindSpot) {
        if !self.has(spot) {
            self.blind_spots.fetch_or(1 << spot as u8, Relaxed);
        }
    }

    /// Logs a fault when it begins, and once only if both readings have it.
    pub fn note_supplier_fault(
        &self,
        reading: fn(&mut FaultReasons) -> &mut Option<String>,
        fault: Option<String>,
    ) {
        let mut faults = self.faults.lock();
        let is_known = faults.heap == fault || faults.cpu == fault;
        let earlier = std::mem::replace(reading(&mut faults), fault.clone());
        drop(faults);
        if let (Some(why), None, false) = (fault, earlier, is_known) {
            tracing::warn!("{why}");
        }
    }

    /// Returns whether this reason differs from the last.
    pub fn note_keeper_fault(&self, why: &str) -> bool {
        std::mem::replace(&mut self.faults.lock().keeper, why.to_owned()) != why
    }

    pub fn blind_spots(&self, rule: &Rule) -> impl Iterator<Item = String> {
        use BlindSpot::*;
        let affects = move |spot: &BlindSpot| {
            self.has(*spot)
                && match spot {
                    Stress => rule.call_type == CallType::Web && rule.traffic == Traffic::Stress,
                    Addresses => rule.keys().any(|key| *key == Key::Ip),
                    Bodies => rule.call_type == CallType::Web && rule.keys().any(Key::is_in_body),
                    GrpcMessages => {
                        rule.call_type == CallType::Method && rule.keys().any(Key::is_in_body)
                    }
                    Ends => rule.limits.iter().any(Limit::needs_end),
                }
        };
        let message = |spot| match spot {
            Stress => {
                "This rule is inert: the agent has no --stress-header, so all web traffic is normal."
            }
            Addresses => {
                "Some requests reach this agent without their client's address, so ip is missing in them."
            }
            Bodies => {
                "A gateway or the library's layer passes on no body, so form and json keys are missing there."
            }
            GrpcMessages => {
                "Some gRPC calls have no readable arguments. That needs a sidecar whose --descriptor-set has their method."
            }
            Ends => {
                "A gateway does not report how a call ends. For its calls, concurrency, breakers, hints and count_statuses do not hold."
            }
        };
        [Stress, Addresses, Bodies, GrpcMessages, Ends]
            .into_iter()
            .filter(affects)
            .map(message)
            .map(str::to_owned)
            .chain(self.rule_check.get().into_iter().flat_map(|find| find(rule)))
    }

    pub fn explain(&self, trouble: &Trouble) -> String {
        let faults = self.faults.lock();
        let (limit, fault) = match trouble {
            Trouble::NoHeapReading => ("heap", faults.heap.clone()),
            Trouble::NoCpuReading => ("cpu", faults.cpu.clone()),
            Trouble::NoStoreReading(name) => {
                let unknown = || {
                    Some(format!(
                        "this agent has no store called {name}; start it with --store {name}=URL"
                    ))
                };
                ("storage", faults.stores.get(name).cloned().unwrap_or_else(unknown))
            }
            Trouble::NeverBroken(name) => {
                return format!(
                    "The resource {name} always counts as healthy: no blocking rule of that name with a \
                     breaker or hint runs here."
                );
            }
            Trouble::NoKeeper(machines) => {
                let meanwhile = match machines {
                    None => "this strict limit refuses every call".to_owned(),
                    Some(1) => {
                        "this machine allows the whole budget, as it knows of no other".to_owned()
                    }
                    Some(machines) => format!("this machine allows 1/{machines} of the budget"),
                };
                return format!("On its fallback, {meanwhile}: {}.", faults.keeper);
            }
            Trouble::PausesNotShared => {
                return format!(
                    "On its fallback, this machine shares no pauses: {}.",
                    faults.keeper
                );
            }
            Trouble::TableFull => {
                let message = "The table of keys is full, so new keys are admitted untracked. Raise max_keys, \
                               unless the agent is near its own cap of a million keys.";
                return message.to_owned();
            }
        };
        let fault = fault.as_deref().unwrap_or("there is no reading from the last 30 seconds");
        format!("The {limit} limit admits every call: {fault}.")
    }

    #[inline]
    fn has(&self, spot: BlindSpot) -> bool {
        self.blind_spots.load(Relaxed) & (1 << spot as u8) != 0
    }
}
