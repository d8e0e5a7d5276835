//! Guards for interface methods.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use tidegate_shared::call::{self, Call};
use tidegate_shared::engine::{Quick, Source};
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
    /// With any signature.
    method: T,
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
        match arrive(self.guard.core(), self.name.hash, self) {
            Arrival::Admitted => Ok(Permit::EMPTY),
            Arrival::Refused(refusal) => Err(refusal),
            Arrival::Undecided(now, weight) => self.call().decide_at_once(now, weight),
        }
    }

    /// Describes a call before entering.
    #[inline]
    pub fn call(&self) -> MethodCall<'_> {
        let Name { interface, method, hash } = &*self.name;
        MethodCall::named(self.guard.core(), Name { interface, method, hash: *hash })
    }

    pub(crate) fn new(guard: Guard, interface: &str, method: &str) -> Self {
        let hash = guard.core().hash_name(interface, method);
        Self {
            guard,
            name: Arc::new(Name { interface: interface.into(), method: method.into(), hash }),
        }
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
        let call = self.weighing(weight);
        match self.decide(&call, now) {
            Entry::Decided(result) => result.map(Permit::new),
            Entry::Queued(waiting) => self.core.wait(waiting, &call, None).await.map(Permit::new),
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
        Self::named(core, Name { interface, method, hash: core.hash_name(interface, method) })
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

    #[inline(always)]
    fn arrive(&self) -> Arrival {
        arrive(self.core, self.name.hash, self)
    }

    #[inline(never)]
    fn decide_at_once(&self, now: Nanos, weight: u32) -> Result<Permit, Refusal> {
        let call = self.weighing(weight);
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
            lanes::open(self.name.hash, self.place(), &engine);
            engine.decide(call, now)
        });
        self.core.enter(call, decision)
    }

    fn weighing(&self, weight: u32) -> Call<'a> {
        Call { weight, ..self.at(self.place()) }
    }

    /// What the caller has said of the call, at that place.
    #[inline(always)]
    fn at(&self, place: call::MethodCall<'a>) -> Call<'a> {
        let Self { args, caller, entry, stress, resource_check, .. } = *self;
        let method = call::MethodCall { args: call::Args::Values(args), resource_check, ..place };
        Call { caller, entry, stress, ..Call::method(method) }
    }

    fn place(&self) -> call::MethodCall<'a> {
        let (method, signature) = split_signature(self.name.method.trim_ascii());
        let (interface, method) = (self.name.interface, method.trim_ascii_end());
        call::MethodCall { interface, method, signature, ..call::MethodCall::NOWHERE }
    }
}

#[doc(hidden)]
impl Source for MethodCall<'_> {
    #[inline(always)]
    fn glance(&self) -> Call<'_> {
        self.at(call::MethodCall::NOWHERE)
    }

    fn describe(&self) -> Call<'_> {
        self.weighing(0)
    }
}

#[doc(hidden)]
impl Source for Method {
    #[inline(always)]
    fn glance(&self) -> Call<'_> {
        Call::method(call::MethodCall::NOWHERE)
    }

    fn describe(&self) -> Call<'_> {
        self.call().weighing(0)
    }
}

#[inline(always)]
fn arrive(core: &Core, name: NameHash, source: &impl Source) -> Arrival {
    let now = clock::now();
    let weight = core.traffic.draw(now);
    if weight > 0 {
        return Arrival::Undecided(now, weight);
    }
    let arrival = lanes::if_open(
        name,
        core.serial(),
        #[inline(always)]
        |lane| match lane.decide(source, now) {
            Quick::Admit => Arrival::Admitted,
            Quick::Refuse(rule, retry_after) => Arrival::Refused(Refusal::new(rule, retry_after)),
            Quick::Unknown => Arrival::Undecided(now, 0),
        },
    );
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
