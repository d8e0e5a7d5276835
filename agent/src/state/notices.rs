//! Tells the operator when a rule runs, but cannot do all that it says on this machine.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;
use tidegate_shared::engine::{Active, Trouble};
use tidegate_shared::rule::{CallType, Key, Limit, Place, Rule, Traffic, split_signature};

#[derive(Default)]
pub(crate) struct Notices {
    pub faults: Mutex<FaultReasons>,
    blind_spots: AtomicU8,
    pub rule_check: OnceLock<Box<RuleCheck>>,
}

/// Finds the names in a rule that none of this agent's calls can have.
type RuleCheck = dyn Fn(&Active) -> Vec<String> + Send + Sync;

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
    Signatures,
    GenericCalls,
    Ends,
}

impl BlindSpot {
    const ALL: [Self; 7] = [
        Self::Stress,
        Self::Addresses,
        Self::Bodies,
        Self::GrpcMessages,
        Self::Signatures,
        Self::GenericCalls,
        Self::Ends,
    ];

    /// `None` if the rule needs nothing that is missing.
    fn message_for(self, rule: &Rule) -> Option<&'static str> {
        let is_web = rule.call_type == CallType::Web;
        let reads_body = || rule.keys().any(Key::is_in_body);
        match self {
            Self::Stress if is_web && rule.traffic == Traffic::Stress => Some(
                "This rule is inert: the agent has no --stress-header (in Java, tidegate.stress-headers), so all web traffic is normal.",
            ),
            Self::Addresses if rule.keys().any(|key| *key == Key::Ip) => Some(
                "Some requests reach this agent without their client's address, so ip is missing in them.",
            ),
            Self::Bodies if is_web && reads_body() => Some(
                "A gateway or the library's layer passes on no body, so form and json keys are missing there.",
            ),
            Self::GrpcMessages if !is_web && reads_body() => Some(
                "Some gRPC calls have no readable arguments. That needs a sidecar whose --descriptor-set has their method, or for Dubbo and SOFARPC, the Java library.",
            ),
            Self::Signatures if has_signature(rule) => Some(
                "A method with a signature never matches a gRPC or Triple call that passes this sidecar. For Dubbo and SOFARPC, a signature and args need the Java library.",
            ),
            Self::GenericCalls if !is_web => Some(
                "This agent cannot read which method some of Dubbo's generic calls ($invoke) are for, so each counts against every rule for its interface. The Java library tells them apart.",
            ),
            Self::Ends if rule.limits.iter().any(Limit::needs_end) => Some(
                "A gateway does not report how a call ends. For its calls, concurrency, adaptive limits, breakers, hints and count_statuses do not hold.",
            ),
            _ => None,
        }
    }
}

fn has_signature(rule: &Rule) -> bool {
    let watched = rule.limits.iter().flat_map(|limit| limit.mentions().targets);
    rule.targets.iter().chain(&rule.except).chain(watched).any(|target| {
        matches!(&target.place, Place::Method { method, .. } if split_signature(method).1.is_some())
    })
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

    pub fn blind_spots(&self, active: &Active) -> impl Iterator<Item = String> {
        let noted = BlindSpot::ALL.into_iter().filter(|spot| self.has(*spot));
        let messages = noted.filter_map(|spot| spot.message_for(&active.rule)).map(str::to_owned);
        messages.chain(self.rule_check.get().into_iter().flat_map(|find| find(active)))
    }

    pub fn explain(&self, trouble: &Trouble) -> String {
        let FaultReasons { heap, cpu, stores, keeper } = &*self.faults.lock();
        let admits_all = |limit: &str, fault: Option<&str>| {
            let fault = fault.unwrap_or("there is no reading from the last 30 seconds");
            format!("The {limit} limit admits every call: {fault}.")
        };
        let on_fallback = |meanwhile: &str| format!("On its fallback, {meanwhile}: {keeper}.");
        match trouble {
            Trouble::NoHeapReading => admits_all("heap", heap.as_deref()),
            Trouble::NoCpuReading => admits_all("cpu", cpu.as_deref()),
            Trouble::NoStoreReading(name) => {
                let unknown = format!(
                    "this agent has no store called {name}; start it with --store {name}=URL \
                     (in Java, tidegate.stores.{name})"
                );
                let fault = stores.get(name).map_or(Some(unknown.as_str()), Option::as_deref);
                admits_all("storage", fault)
            }
            Trouble::NeverBroken(name) => format!(
                "The resource {name} always counts as healthy: no blocking rule of that name with a \
                 breaker or hint runs here."
            ),
            Trouble::NoKeeper(None) => on_fallback("this strict limit refuses every call"),
            Trouble::NoKeeper(Some(1)) => {
                on_fallback("this machine allows the whole budget, as it knows of no other")
            }
            Trouble::NoKeeper(Some(machines)) => {
                on_fallback(&format!("this machine allows 1/{machines} of the budget"))
            }
            Trouble::PausesNotShared => on_fallback("this machine shares no pauses or bans"),
            Trouble::TableFull => String::from(
                "The table of keys is full, so new keys are counted approximately and are never \
                 banned. Raise or remove max_keys, unless the agent is near its own cap of a \
                 million keys.",
            ),
        }
    }

    #[inline]
    pub fn has(&self, spot: BlindSpot) -> bool {
        self.blind_spots.load(Relaxed) & (1 << spot as u8) != 0
    }
}
