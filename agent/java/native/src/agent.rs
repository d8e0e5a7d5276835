//! One agent, and what Java can ask of it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select;
use parking_lot::Mutex;
use tidegate_agent::{Adaptation, Decision, Guard, Key, Method, Permit, Refusal, Waiting};
use tracing::{Dispatch, dispatcher};

use crate::description::{MethodDescription, RequestDescription};
use crate::items::{Buffer, Reader, Writer};
use crate::log::Log;
use crate::notices::Notices;
use crate::settings;
use crate::wait::{Wait, Wakes, unless_outdated};

pub(crate) struct Agent {
    guard: Guard,
    /// Java holds their addresses.
    methods: Mutex<Vec<Arc<Method>>>,
    pub wakes: Wakes,
    pub log: Log,
    pub notices: Arc<Notices>,
    subscriber: Dispatch,
}

/// What becomes of a call, or what Java must do before that is known.
pub(crate) enum Verdict {
    /// It is admitted, and nothing waits for its end.
    Free,
    Admit(Box<Permit>),
    Refuse(Box<Refusal>),
    Wait(Box<Wait<Verdict>>),
    /// The rules have changed since Java asked for the keys that they read.
    Stale,
    NeedsBody,
    /// Its description cannot be read, or deciding it panicked.
    Failed,
}

impl Agent {
    pub fn start(settings: &[u8]) -> Result<Self, String> {
        let (builder, log) = (settings::read(settings)?, Log::default());
        let subscriber = Dispatch::new(log.clone());
        let started = dispatcher::with_default(&subscriber, || builder.start());
        let guard = started.map_err(|error| settings::explain(&error))?;
        let notices = Arc::<Notices>::default();
        let known = notices.clone();
        guard.check_rules(move |active| known.about(active));
        Ok(Self { guard, notices, methods: Mutex::default(), wakes: Wakes::new(), log, subscriber })
    }

    pub fn stop(&self) {
        dispatcher::with_default(&self.subscriber, || self.guard.stop());
        self.wakes.end();
    }

    /// `name` is the interface and the method.
    pub fn method(&self, name: &[u8]) -> Option<Method> {
        let mut items = Reader(name);
        Some(self.guard.method(items.text()?, items.text()?))
    }

    /// An address that is good for as long as the agent lasts.
    pub fn keep(&self, method: Method) -> *const Method {
        let method = Arc::new(method);
        self.methods.lock().push(method.clone());
        Arc::as_ptr(&method)
    }

    /// The rules' version, whether they read the entry, and the position and fields of each argument
    /// that they read.
    pub fn keys(&self, method: &Method) -> Writer {
        let (version, mut answer) = (self.guard.rules_version(), Writer::default());
        let keys = method.call().keys();
        answer.text(version).text(keys.contains(&Key::Entry));
        for key in keys {
            if let Key::Argument(position, fields) = key {
                answer.text(position).bytes(fields.join("."));
            }
        }
        answer
    }

    /// `version` is that of the keys which Java has read. A negative one stands for any. `describe`
    /// fetches the rest, and most calls never need it.
    #[inline]
    pub fn enter(
        &self,
        method: &Method,
        version: i64,
        describe: Option<impl FnOnce(&mut Buffer)>,
    ) -> Option<Verdict> {
        if u64::try_from(version).is_ok_and(|it| it != self.guard.rules_version()) {
            return Some(Verdict::Stale);
        }
        let Some(mut call) = method.call_if_needed() else { return Some(Verdict::Free) };
        let Some(describe) = describe else {
            return Some(self.verdict(call.decide(), method, &[]));
        };
        let mut message = Buffer::new();
        describe(&mut message);
        let mut described = MethodDescription::default();
        described.read(&message)?;
        Some(self.verdict(described.add_to(call).decide(), method, &message))
    }

    pub fn request(&self, message: &[u8]) -> Option<Verdict> {
        let described = RequestDescription::read(message)?;
        let mut call = described.call(&self.guard);
        if described.is_for_monitors {
            return Some(Ok(call.monitor_body()).into());
        }
        if !described.has_body() && call.needs_body() {
            return Some(Verdict::NeedsBody);
        }
        Some(match call.decide() {
            Decision::Admit(permit) => Ok(permit).into(),
            Decision::Refuse(refusal) => Err(refusal).into(),
            Decision::Wait(waiting) => {
                let (guard, message) = (self.guard.clone(), message.to_vec());
                Verdict::Wait(Box::new(Wait::new(|interrupt| async move {
                    let Some(described) = RequestDescription::read(&message) else {
                        return Verdict::Failed;
                    };
                    let lacks_body =
                        || !described.has_body() && described.call(&guard).needs_body();
                    let mut call = described.call(&guard);
                    let wait = call.wait_unless(waiting, interrupt.happened());
                    let decided = unless_outdated(&guard, lacks_body, wait).await;
                    decided.map_or(Verdict::NeedsBody, Verdict::from)
                })))
            }
        })
    }

    /// Ends as a free call does, once there are rules or no reason to wait for them.
    pub fn wait_for_rules(&self, timeout: Duration) -> Verdict {
        let guard = self.guard.clone();
        Verdict::Wait(Box::new(Wait::new(|interrupt| async move {
            select(pin!(guard.wait_for_rules(timeout)), pin!(interrupt.happened())).await;
            Verdict::Free
        })))
    }

    /// Its message, rule, action, wait and fault. For a request, then its status, body and headers.
    pub fn explain(&self, refusal: &Refusal, is_request: bool) -> Writer {
        let mut answer = Writer(Vec::with_capacity(256));
        answer.text(refusal).bytes(refusal.rule());
        answer.item(|out| drop(serde_json::to_writer(out, refusal.action())));
        answer.optional(refusal.retry_after().map(|time| time.as_nanos().min(i64::MAX as u128)));
        answer.optional(refusal.fault().map(|fault| fault.code()));
        answer.bytes(refusal.reference().to_bytes());
        if is_request {
            let response = self.guard.response::<Vec<u8>>(refusal);
            answer.text(response.status().as_u16()).bytes(response.body());
            for (name, value) in response.headers() {
                answer.bytes(name).bytes(value);
            }
        }
        answer
    }

    /// Whether it is connected and holds rules, its restarts, and the jobs that are down.
    pub fn health(&self) -> Writer {
        let (health, mut answer) = (self.guard.health(), Writer::default());
        answer.text(health.is_connected).text(self.guard.holds_rules()).text(health.restarts);
        answer.bytes(health.restarting.join(", "));
        answer
    }

    pub fn rules(&self) -> Writer {
        let mut answer = Writer::default();
        for (name, it) in self.guard.rules() {
            answer.bytes(name).text(it.admitted).text(it.refused).text(it.would_refuse);
            answer.optional(it.is_breaker_open).optional(it.is_on_fallback);
            answer.optional(it.adaptation.map(|it| it.in_flight as u64));
            if let Some(Adaptation { limit, admitted, lost, .. }) = it.adaptation {
                answer.optional(limit);
                for (_, calls) in admitted.named().into_iter().chain(lost.named()) {
                    answer.text(calls);
                }
            }
        }
        answer
    }

    pub fn heap_threshold(&self) -> Option<u64> {
        self.guard.heap_threshold()
    }

    pub fn record_heap(&self, bytes: Result<u64, String>) {
        dispatcher::with_default(&self.subscriber, || self.guard.record_heap(bytes));
    }

    #[inline(always)]
    fn verdict(&self, decision: Decision, method: &Method, message: &[u8]) -> Verdict {
        match decision {
            Decision::Admit(permit) => Ok(permit).into(),
            Decision::Refuse(refusal) => Err(refusal).into(),
            Decision::Wait(waiting) => self.wait(waiting, method, message),
        }
    }

    #[cold]
    fn wait(&self, waiting: Waiting, method: &Method, message: &[u8]) -> Verdict {
        let (guard, method, message) = (self.guard.clone(), method.clone(), message.to_vec());
        let known = method.call().keys();
        Verdict::Wait(Box::new(Wait::new(|interrupt| async move {
            let mut described = MethodDescription::default();
            let Some(()) = described.read(&message) else { return Verdict::Failed };
            let is_unread =
                |key: &Key| matches!(key, Key::Argument(..) | Key::Entry) && !known.contains(key);
            let lacks_key = || method.call().keys().iter().any(is_unread);
            let mut call = described.add_to(method.call());
            let wait = call.wait_unless(waiting, interrupt.happened());
            unless_outdated(&guard, lacks_key, wait).await.map_or(Verdict::Stale, Verdict::from)
        })))
    }
}

impl From<Result<Permit, Refusal>> for Verdict {
    #[inline(always)]
    fn from(decided: Result<Permit, Refusal>) -> Self {
        match decided {
            Ok(permit) if permit.is_empty() => Self::Free,
            Ok(permit) => Self::Admit(permit.into()),
            Err(refusal) => Self::Refuse(refusal.into()),
        }
    }
}
