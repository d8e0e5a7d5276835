//! Guards for interface methods.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use tidegate_shared::call::{self, Call};
use tidegate_shared::engine::Quick;
use tidegate_shared::rule::split_signature;
use tidegate_shared::time::Nanos;

use crate::core::{Core, Entry};
use crate::lanes::{self, NameHash};
use crate::{Guard, Permit, Refusal, clock};

/// One interface method, from [`Guard::method`]. Clones are cheap.
#[derive(Clone)]
pub struct Method {
    guard: Guard,
    name: Arc<Name<Box<str>>>,
}

/// One call of a method, with what conditions and `per` may read from it.
#[must_use]
pub struct MethodCall<'a> {
    core: &'a Core,
    name: Name<&'a str>,
    args: &'a [Value],
    caller: Option<&'a str>,
    entry: Option<&'a str>,
    stress: bool,
    resource_check: Option<&'a Value>,
}

#[derive(Clone, Copy)]
struct Name<T> {
    interface: T,
    method: T,
    signature: Option<T>,
    hash: NameHash,
}

/// What the thread's lane made of a call.
enum Arrival {
    Admitted,
    Refused(Refusal),
    /// With the time, and the call's weight.
    Undecided(Nanos, u32),
}

impl Method {
    /// Enters the method, after waiting in any queue. Waiting needs a Tokio runtime.
    pub async fn enter(&self) -> Result<Permit, Refusal> {
        self.call().enter().await
    }

    /// Enters the method without waiting. A call that would have to queue is refused.
    #[inline(always)]
    pub fn try_enter(&self) -> Result<Permit, Refusal> {
        // The call is put together only if something needs it.
        match arrive(self.guard.core(), self.name.hash, || self.call().describe(0)) {
            Arrival::Admitted => Ok(Permit::EMPTY),
            Arrival::Refused(refusal) => Err(refusal),
            Arrival::Undecided(now, weight) => self.call().decide_at_once(now, weight),
        }
    }

    /// Describes a call before entering.
    #[inline]
    pub fn call(&self) -> MethodCall<'_> {
        let Name { interface, method, signature, hash } = &*self.name;
        let name = Name::<&str> { interface, method, signature: signature.as_deref(), hash: *hash };
        MethodCall::named(self.guard.core(), name)
    }

    pub(crate) fn new(guard: Guard, interface: &str, method: &str) -> Self {
        let Name { interface, method, signature, hash } = guard.call(interface, method).name;
        let (interface, method, signature) =
            (interface.into(), method.into(), signature.map(Box::from));
        Self { guard, name: Arc::new(Name { interface, method, signature, hash }) }
    }
}

impl<'a> MethodCall<'a> {
    /// The arguments, for `args.N` keys.
    #[inline]
    pub fn args(self, args: &'a [Value]) -> Self {
        Self { args, ..self }
    }

    /// The calling service.
    #[inline]
    pub fn caller(self, caller: &'a str) -> Self {
        Self { caller: Some(caller), ..self }
    }

    /// The entry point of the call chain.
    #[inline]
    pub fn entry(self, entry: &'a str) -> Self {
        Self { entry: Some(entry), ..self }
    }

    /// Whether this is load-test traffic.
    #[inline]
    pub fn stress(self, stress: bool) -> Self {
        Self { stress, ..self }
    }

    /// The call's own `check_type` and `key_resources`, for a `dependencies` limit that allows it.
    pub fn resource_check(self, check: &'a Value) -> Self {
        Self { resource_check: Some(check), ..self }
    }

    /// Enters the method, after waiting in any queue. Waiting needs a Tokio runtime.
    pub async fn enter(self) -> Result<Permit, Refusal> {
        let (now, weight) = match self.arrive() {
            Arrival::Admitted => return Ok(Permit::EMPTY),
            Arrival::Refused(refusal) => return Err(refusal),
            Arrival::Undecided(now, weight) => (now, weight),
        };
        let call = self.describe(weight);
        match self.decide(&call, now) {
            Entry::Decided(result) => result.map(Permit::new),
            Entry::Queued(waiting) => self.core.wait(waiting, &call).await.map(Permit::new),
        }
    }

    /// Enters the method without waiting. A call that would have to queue is refused, and one that
    /// would ask a cluster limit's keeper is decided from what the keeper last said.
    #[inline(always)]
    pub fn try_enter(self) -> Result<Permit, Refusal> {
        match self.arrive() {
            Arrival::Admitted => Ok(Permit::EMPTY),
            Arrival::Refused(refusal) => Err(refusal),
            Arrival::Undecided(now, weight) => self.decide_at_once(now, weight),
        }
    }

    #[inline]
    pub(crate) fn new(core: &'a Core, interface: &'a str, method: &'a str) -> Self {
        let hash = core.hash_name(interface, method);
        let (method, signature) = split_signature(method.trim_ascii());
        Self::named(core, Name { interface, method: method.trim_ascii_end(), signature, hash })
    }

    #[inline]
    fn named(core: &'a Core, name: Name<&'a str>) -> Self {
        Self {
            core,
            name,
            args: &[],
            caller: None,
            entry: None,
            stress: false,
            resource_check: None,
        }
    }

    #[inline]
    fn arrive(&self) -> Arrival {
        arrive(self.core, self.name.hash, || self.describe(0))
    }

    #[inline(never)]
    fn decide_at_once(&self, now: Nanos, weight: u32) -> Result<Permit, Refusal> {
        let call = self.describe(weight);
        match self.decide(&call, now) {
            Entry::Decided(result) => result.map(Permit::new),
            Entry::Queued(waiting) => self.core.hurry(waiting, &call).map(Permit::new),
        }
    }

    fn decide(&self, call: &Call, now: Nanos) -> Entry {
        let engine = self.core.engine.load();
        let decision = lanes::if_open(self.name.hash, engine.serial(), |lane| {
            engine.decide_in(lane, call, now)
        });
        let decision = decision.unwrap_or_else(|| {
            lanes::open(self.name.hash, self.place(), self.core);
            engine.decide(call, now)
        });
        self.core.enter(call, decision)
    }

    #[inline(always)]
    fn describe(&self, weight: u32) -> Call<'a> {
        let Self { args, caller, entry, stress, resource_check, .. } = *self;
        let method = call::MethodCall { args: Some(args), resource_check, ..self.place() };
        Call { caller, entry, stress, weight, ..Call::method(method) }
    }

    #[inline]
    fn place(&self) -> call::MethodCall<'a> {
        let Name { interface, method, signature, .. } = self.name;
        call::MethodCall { interface, method, signature, ..call::MethodCall::NOWHERE }
    }
}

#[inline]
fn arrive<'a>(core: &Core, name: NameHash, describe: impl Fn() -> Call<'a>) -> Arrival {
    let now = clock::now();
    let weight = core.traffic.draw(now);
    if weight > 0 {
        return Arrival::Undecided(now, weight);
    }
    let arrival = lanes::if_open(name, core.serial(), |lane| match lane.decide(describe, now) {
        Quick::Admit => Arrival::Admitted,
        Quick::Refuse(rule, retry_after) => Arrival::Refused(Refusal::new(rule, retry_after)),
        Quick::Unknown => Arrival::Undecided(now, 0),
    });
    arrival.unwrap_or(Arrival::Undecided(now, 0))
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Method({}.{})", self.name.interface, self.name.method)
    }
}

impl fmt::Debug for MethodCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "MethodCall({}.{})", self.name.interface, self.name.method)
    }
}
