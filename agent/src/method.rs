//! Guards for interface methods.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use tidegate_shared::call::{self, Call};
use tidegate_shared::rule::split_signature;

use crate::core::{Core, Entry};
use crate::{Guard, Permit, Refusal};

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
}

impl Method {
    /// Enters the method, after waiting in any queue. Waiting needs a Tokio runtime.
    pub async fn enter(&self) -> Result<Permit, Refusal> {
        self.call().enter().await
    }

    /// Enters the method without waiting. A call that would have to queue is refused.
    pub fn try_enter(&self) -> Result<Permit, Refusal> {
        self.call().try_enter()
    }

    /// Describes a call before entering.
    #[inline]
    pub fn call(&self) -> MethodCall<'_> {
        let Name { interface, method, signature } = &*self.name;
        let name = Name { interface: &**interface, method, signature: signature.as_deref() };
        MethodCall::named(self.guard.core(), name)
    }

    pub(crate) fn new(guard: Guard, interface: &str, method: &str) -> Self {
        let Name { interface, method, signature } = Name::parse(interface, method);
        let signature = signature.map(Box::from);
        let name = Name { interface: interface.into(), method: method.into(), signature };
        Self { guard, name: Arc::new(name) }
    }
}

impl<'a> Name<&'a str> {
    fn parse(interface: &'a str, method: &'a str) -> Self {
        let (method, signature) = split_signature(method.trim_ascii());
        Self { interface, method: method.trim_ascii_end(), signature }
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
        let mut call = self.describe();
        match self.core.decide(&mut call) {
            Entry::Decided(result) => result.map(Permit::new),
            Entry::Queued(waiting) => self.core.wait(waiting, &call, None).await.map(Permit::new),
        }
    }

    /// Enters the method without waiting. A call that would have to queue is refused, and one that
    /// would ask a cluster limit's keeper is decided from what the keeper last said.
    pub fn try_enter(self) -> Result<Permit, Refusal> {
        let mut call = self.describe();
        match self.core.decide(&mut call) {
            Entry::Decided(result) => result.map(Permit::new),
            Entry::Queued(waiting) => self.core.hurry(waiting, &call).map(Permit::new),
        }
    }

    pub(crate) fn new(core: &'a Core, interface: &'a str, method: &'a str) -> Self {
        Self::named(core, Name::parse(interface, method))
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
    fn describe(&self) -> Call<'a> {
        let Self { name, args, caller, entry, stress, resource_check, .. } = *self;
        let (Name { interface, method, signature }, args) = (name, call::Args::Values(args));
        let method = call::MethodCall { interface, method, signature, args, resource_check };
        Call { caller, entry, stress, ..Call::method(method) }
    }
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
