//! Describes a call, and decides it.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use http::request::Parts;
use serde_json::Value;
use tidegate_shared::call::{
    self, Args, Argument, Content, Fault, Key, MethodCall, RuleFilter, Subject, split_signature,
};
use tidegate_shared::engine::{self, Engine};
use tidegate_shared::rule::Mode;
use tidegate_shared::time::Nanos;

use super::{Agent, Guard};
use crate::http::RequestKind;
use crate::http::coding::{Codings, MAX_BODY_BYTES};
use crate::state::notices::BlindSpot;
use crate::{Permit, Refusal, clock};

/// One web request or method call, with what conditions and `per` may read from it.
#[must_use]
pub struct Call<'a> {
    pub(super) agent: &'a Agent,
    /// What rules read.
    pub(crate) facts: call::Call<'a>,
    pub(crate) kind: RequestKind,
    pub(crate) max_wait: Option<Nanos>,
}

/// What becomes of a call, from [`Call::decide`].
#[derive(Debug)]
#[must_use]
pub enum Decision {
    /// It goes ahead.
    Admit(Permit),
    /// It is refused.
    Refuse(Refusal),
    /// It must [`wait`](Call::wait) in a queue, or for a cluster limit's keeper.
    Wait(Waiting),
}

/// A waiting call's turn. It borrows nothing, and dropping it gives the turn up.
pub struct Waiting {
    pub(super) inner: engine::Waiting,
    pub(super) weight: u32,
}

impl Guard {
    /// One call of a method that is named only now, such as by a request.
    ///
    /// `method` may carry a signature, as in `place(java.lang.String,int)`.
    #[inline]
    pub fn call<'a>(&'a self, interface: &'a str, method: &'a str) -> Call<'a> {
        let (method, signature) = split_method(method);
        self.method_call(interface, method, signature)
    }

    /// One web request, from the connection's `peer`. A gRPC request is a method call too.
    pub fn request<'a>(&'a self, head: &'a Parts, peer: Option<IpAddr>) -> Call<'a> {
        let kind = RequestKind::in_process(head, |it| self.has_interface(it));
        self.request_as(kind, head, peer, kind.method_in(head))
    }

    #[inline]
    pub(crate) fn method_call<'a>(
        &'a self,
        interface: &'a str,
        method: &'a str,
        signature: Option<&'a str>,
    ) -> Call<'a> {
        let method = MethodCall { interface, method, signature, ..MethodCall::NOWHERE };
        Call::new(self, call::Call::method(method), RequestKind::Web)
    }

    /// `method` is the one that it calls, if any.
    pub(crate) fn request_as<'a>(
        &'a self,
        kind: RequestKind,
        head: &'a Parts,
        peer: Option<IpAddr>,
        method: Option<MethodCall<'a>>,
    ) -> Call<'a> {
        if peer.is_none() {
            self.note(BlindSpot::Addresses);
        }
        Call::new(self, self.0.web.describe(head, peer, kind, method), kind)
    }
}

impl<'a> Call<'a> {
    /// A method's arguments, for `args.N` keys.
    #[inline]
    pub fn args(mut self, args: &'a [Value]) -> Self {
        if let Subject::Method(method) = &mut self.facts.subject {
            method.args = Args::Values(args);
        }
        self
    }

    /// In place of [`args`](Self::args): a value for each of the [`keys`](Self::keys) that has one.
    #[inline]
    pub fn extracted(mut self, args: &'a [Argument<'a>]) -> Self {
        if let Subject::Method(method) = &mut self.facts.subject {
            method.args = Args::Extracted(args);
        }
        self
    }

    /// In place of the query in a request's head, since a `Uri` holds only 64 KiB.
    pub fn query(mut self, query: &'a str) -> Self {
        if let Some(request) = self.facts.request_mut() {
            request.query = query;
        }
        self
    }

    /// A request's whole body, for `form.NAME` and `json.FIELD` keys. A compressed one is read up
    /// to 1 MiB. `None` is one that is too large or cannot be read, whose keys could hold anything.
    pub fn body(mut self, body: Option<&'a [u8]>) -> Self {
        if let Some(request) = self.facts.request_mut() {
            let plain = body.ok_or(Fault::TooLarge).and_then(|body| {
                match Codings::of(request.headers())?.undo(body, MAX_BODY_BYTES) {
                    // Many frameworks decompress a body, and leave its header.
                    Err(Fault::Encoding) if str::from_utf8(body).is_ok() => Ok(body.into()),
                    plain => plain,
                }
            });
            request.body = plain.map_or_else(Content::Unreadable, Content::of);
        }
        self
    }

    /// In place of [`body`](Self::body): why it cannot be read.
    pub fn unreadable_body(mut self, fault: Fault) -> Self {
        if let Some(request) = self.facts.request_mut() {
            request.body = Content::Unreadable(fault);
        }
        self
    }

    /// The calling service.
    #[inline]
    pub fn caller(mut self, caller: &'a str) -> Self {
        self.facts.set_caller(caller);
        self
    }

    /// The entry point of the call chain.
    #[inline]
    pub fn entry(mut self, entry: &'a str) -> Self {
        self.facts.set_entry(entry);
        self
    }

    /// Whether this is load-test traffic.
    #[inline]
    pub fn stress(mut self, stress: bool) -> Self {
        self.facts.stress = stress;
        self
    }

    /// A method call's own `check_type` and `key_resources`, for a `dependencies` limit that
    /// allows it.
    pub fn resource_check(mut self, check: &'a Value) -> Self {
        if let Subject::Method(method) = &mut self.facts.subject {
            method.resource_check = Some(check);
        }
        self
    }

    /// Has the call refused at once if its turn in a queue would come later than this. It waits no
    /// longer for a keeper either.
    pub fn max_wait(self, time: Duration) -> Self {
        Self { max_wait: Some(time.into()), ..self }
    }

    /// The keys that the rules for this method or route read, each once. Other arguments, headers
    /// and fields need not be extracted, and the answer depends on none of them. A request's method
    /// overrides are part of its route.
    pub fn keys(&self) -> Vec<Key> {
        let (engine, mut seen) = (self.agent.core.engine.load(), foldhash::HashSet::default());
        engine.keys(&self.facts).filter(|key| seen.insert(*key)).cloned().collect()
    }

    /// Whether a rule that this call will meet reads its body.
    pub fn needs_body(&self) -> bool {
        self.body_is_read_in().is_some()
    }

    /// Leaves out the rules in monitor mode that read the body, so that no call waits for them.
    pub fn defer_body_monitors(&mut self) {
        self.facts.filter = RuleFilter::OfHead;
    }

    /// Has only those monitors judge an admitted call, which is described again with its body.
    pub fn monitor_body(self) -> Permit {
        let weight = self.agent.core.sampler.draw(clock::now());
        self.run_body_monitors(weight)
    }

    /// `weight` is what its first decision gave it.
    pub(crate) fn run_body_monitors(mut self, weight: u32) -> Permit {
        (self.facts.filter, self.facts.weight) = (RuleFilter::OfBody, weight);
        Permit(match self.agent.core.engine.load().decide(&self.facts, clock::now()) {
            engine::Decision::Admit(permit) => permit,
            engine::Decision::Wait(_) | engine::Decision::Refuse(_) => engine::Permit::default(),
        })
    }

    /// [`keys`](Self::keys) in short: the strictest mode among the rules that read the body.
    pub(crate) fn body_is_read_in(&self) -> Option<Mode> {
        self.agent.core.engine.load().reads_body(&self.facts)
    }

    pub(crate) fn has_rules(&self) -> bool {
        self.agent.core.engine.load().has_rules_at(&self.facts)
    }

    /// Decides the call, or finds that it must wait. It never blocks.
    #[inline]
    pub fn decide(&mut self) -> Decision {
        let (core, now) = (&*self.agent.core, clock::now());
        if self.facts.weight == 0 {
            self.facts.weight = core.sampler.draw(now);
        }
        let engine = core.engine.load();
        self.count(&engine, engine.decide(&self.facts, now), now)
    }

    #[inline]
    pub(super) fn new(guard: &'a Guard, facts: call::Call<'a>, kind: RequestKind) -> Self {
        Self { agent: &guard.0, facts, kind, max_wait: None }
    }

    /// Counts a call once it is decided.
    #[inline]
    pub(super) fn count(
        &self,
        engine: &Engine,
        decision: engine::Decision,
        now: Nanos,
    ) -> Decision {
        match decision {
            engine::Decision::Admit(mut permit) => {
                self.agent.core.sampler.count(&self.facts, Some(&mut permit));
                Decision::Admit(Permit(permit))
            }
            engine::Decision::Refuse(refusal) => {
                Decision::Refuse(self.refuse(engine, &refusal, now))
            }
            engine::Decision::Wait(inner) => {
                Decision::Wait(Waiting { inner, weight: self.facts.weight })
            }
        }
    }

    #[inline]
    pub(super) fn refuse(&self, engine: &Engine, refusal: &engine::Refusal, now: Nanos) -> Refusal {
        let core = &*self.agent.core;
        let engine::Refusal { rule, retry_after, fault, .. } = *refusal;
        core.sampler.count(&self.facts, None);
        let reference = core.journal.note(engine, refusal, &self.facts, now);
        Refusal { rule: rule.active().clone(), retry_after, fault, kind: self.kind, reference }
    }
}

/// A method's name, and its signature if it has one.
pub(crate) fn split_method(method: &str) -> (&str, Option<&str>) {
    let (method, signature) = split_signature(method.trim_ascii());
    (method.trim_ascii_end(), signature)
}

/// Without the rest, which can be secret.
impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.facts.subject {
            Subject::Method(it) => write!(f, "MethodCall({}.{})", it.interface, it.method),
            Subject::Web(it) => write!(f, "WebCall({} {})", it.method, it.path()),
        }
    }
}

impl fmt::Debug for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Waiting").finish_non_exhaustive()
    }
}
