//! The native methods. The parent module lists Java's promises, on which their safety rests.

use std::marker::PhantomData;
use std::task::Poll;
use std::time::Duration;

use jni_sys::{jint, jlong};
use parking_lot::Mutex;
use tidegate_agent::{Method, Outcome, Permit, Refusal};

use super::jvm::{ByteArray, Env, Object, Weak};
use super::shielded;
use crate::agent::{Agent, Verdict};
use crate::items::{Buffer, Writer};
use crate::wait::Wait;

// A verdict is an address with one of these in its low bits, or else one of the small numbers below.
const PERMIT: jlong = 0;
const REFUSAL: jlong = 1;
const WAIT: jlong = 2;
const FREE: jlong = 0;
const STALE: jlong = 3;
const NEEDS_BODY: jlong = 7;
const PENDING: jlong = 11;
const FAILED: jlong = 15;

const ENDED_BADLY: jint = 1;
const ABANDONED: jint = 2;

const AWAITS_CLIENT: jint = 0;
const RESUMES: jint = 1;

/// Agents that have stopped, and the objects through which calls can still reach them. Freeing each
/// only after its object spares every call a lock or a count against `close()`.
static STOPPED: Mutex<Vec<(Weak, jlong)>> = Mutex::new(Vec::new());

pub(super) fn register(env: Env, class: Object) -> bool {
    let natives = [
        (c"start", c"([B)[B", start as *const ()),
        (c"stop", c"(J)V", stop as _),
        (c"method", c"(J[B)J", method as _),
        (c"keys", c"(J[B)[B", keys as _),
        (c"enter", c"(JJJ[BI)J", enter as _),
        (c"enterByName", c"(J[BJ[BI)J", enter_by_name as _),
        (c"request", c"(J[BI)J", request as _),
        (c"waitForRules", c"(JJ)J", wait_for_rules as _),
        (c"poll", c"(JJJZ)J", poll as _),
        (c"cancel", c"(J)V", cancel as _),
        (c"nextWake", c"(J)J", next_wake as _),
        (c"explain", c"(JJZ)[B", explain as _),
        (c"progress", c"(JIIJ)V", progress as _),
        (c"finish", c"(JIIJJ)V", finish as _),
        (c"notice", c"(J[B)V", notice as _),
        (c"health", c"(J)[B", health as _),
        (c"rules", c"(J)[B", rules as _),
        (c"takeLog", c"(J)[B", take_log as _),
        (c"heapThreshold", c"(J)J", heap_threshold as _),
        (c"recordHeap", c"(JJ[B)V", record_heap as _),
    ];
    // SAFETY: Each signature is that of its function below, and this copy stays loaded.
    unsafe { env.register(class, &natives) }
}

/// The address of an agent or a method, which outlasts the native method that gets it.
#[repr(transparent)]
struct Borrowed<T>(jlong, PhantomData<T>);

/// The address of a box that Java gives back.
#[repr(transparent)]
struct Owned<T>(jlong, PhantomData<T>);

/// The address of a box that Java keeps, and lets no other thread use meanwhile.
#[repr(transparent)]
struct Exclusive<T>(jlong, PhantomData<T>);

impl<T> Exclusive<T> {
    #[inline]
    fn get(&mut self) -> &mut T {
        // SAFETY: Java's second promise. The address came from `lend`.
        unsafe { &mut *(self.0 as *mut T) }
    }
}

impl<T> Borrowed<T> {
    #[inline]
    fn get(&self) -> &T {
        // SAFETY: Java's first promise.
        unsafe { &*(self.0 as *const T) }
    }
}

impl<T> Owned<T> {
    #[inline]
    fn take(self) -> Box<T> {
        // SAFETY: Java's second promise. The address came from `lend`.
        unsafe { Box::from_raw(self.0 as *mut T) }
    }
}

#[inline]
fn lend<T>(boxed: Box<T>) -> jlong {
    const { assert!(align_of::<T>() >= 4) };
    Box::into_raw(boxed) as jlong
}

#[inline]
fn encode(verdict: Option<Verdict>) -> jlong {
    match verdict {
        Some(Verdict::Free) => FREE,
        Some(Verdict::Admit(permit)) => lend(permit) | PERMIT,
        Some(Verdict::Refuse(refusal)) => lend(refusal) | REFUSAL,
        Some(Verdict::Wait(wait)) => lend(wait) | WAIT,
        Some(Verdict::Stale) => STALE,
        Some(Verdict::NeedsBody) => NEEDS_BODY,
        Some(Verdict::Failed) | None => FAILED,
    }
}

#[inline]
fn duration(nanos: jlong) -> Duration {
    Duration::from_nanos(nanos.try_into().unwrap_or(0))
}

#[inline]
fn outcome(status: jint, failed: bool) -> Outcome {
    Outcome { status: u16::try_from(status).ok().filter(|it| *it > 0), failed }
}

fn answer(env: Env, work: impl FnOnce() -> Option<Writer>) -> ByteArray {
    shielded(None, work).map_or(ByteArray::NULL, |items| env.array(items))
}

fn free_unreachable(env: Env) {
    let mut stopped = STOPPED.lock();
    for (object, agent) in std::mem::take(&mut *stopped) {
        match env.keep_if_alive(object) {
            Some(object) => stopped.push((object, agent)),
            // SAFETY: It came from `start`, and its object is gone, so nothing can reach it.
            None => drop(unsafe { Box::from_raw(agent as *mut Agent) }),
        }
    }
}

/// Answers with the agent's address, or with 0 and the reason.
extern "system" fn start(env: Env, _: Object, settings: ByteArray) -> ByteArray {
    answer(env, || {
        free_unreachable(env);
        let mut items = Writer::default();
        match Agent::start(&env.read(settings)) {
            Ok(agent) => items.text(lend(Box::new(agent))),
            Err(why) => items.text(0).bytes(why),
        };
        Some(items)
    })
}

/// Java calls it once.
extern "system" fn stop(env: Env, this: Object, agent: Borrowed<Agent>) {
    shielded((), || {
        agent.get().stop();
        free_unreachable(env);
        STOPPED.lock().extend(env.weak(this).map(|object| (object, agent.0)));
    });
}

extern "system" fn method(env: Env, _: Object, agent: Borrowed<Agent>, name: ByteArray) -> jlong {
    shielded(None, || Some(agent.get().keep(agent.get().method(&env.read(name))?) as jlong))
        .unwrap_or(0)
}

extern "system" fn keys(env: Env, _: Object, agent: Borrowed<Agent>, name: ByteArray) -> ByteArray {
    answer(env, || Some(agent.get().keys(&agent.get().method(&env.read(name))?)))
}

extern "system" fn enter(
    env: Env,
    _: Object,
    agent: Borrowed<Agent>,
    method: Borrowed<Method>,
    version: jlong,
    description: ByteArray,
    length: jint,
) -> jlong {
    // SAFETY: Java passes the length that it has filled.
    let describe = |message: &mut _| unsafe { env.read_into(description, length, message) };
    shielded(FAILED, || {
        encode(agent.get().enter(method.get(), version, (length > 0).then_some(describe)))
    })
}

/// For a method that has no handle.
extern "system" fn enter_by_name(
    env: Env,
    this: Object,
    agent: Borrowed<Agent>,
    name: ByteArray,
    version: jlong,
    description: ByteArray,
    length: jint,
) -> jlong {
    shielded(FAILED, || {
        let Some(method) = agent.get().method(&env.read(name)) else { return FAILED };
        let handle = Borrowed(&raw const method as jlong, PhantomData);
        enter(env, this, agent, handle, version, description, length)
    })
}

extern "system" fn request(
    env: Env,
    _: Object,
    agent: Borrowed<Agent>,
    description: ByteArray,
    length: jint,
) -> jlong {
    shielded(FAILED, || {
        let mut message = Buffer::new();
        // SAFETY: Java passes the length that it has filled.
        unsafe { env.read_into(description, length, &mut message) };
        encode(agent.get().request(&message))
    })
}

extern "system" fn wait_for_rules(
    _: Env,
    _: Object,
    agent: Borrowed<Agent>,
    nanos: jlong,
) -> jlong {
    let timeout = duration(nanos);
    shielded(FAILED, || encode(Some(agent.get().wait_for_rules(timeout))))
}

/// The wait has ended unless the answer is `PENDING`.
extern "system" fn poll(
    _: Env,
    _: Object,
    agent: Borrowed<Agent>,
    wait: Owned<Wait<Verdict>>,
    id: jlong,
    is_interrupted: bool,
) -> jlong {
    shielded(FAILED, || {
        let mut wait = wait.take();
        match wait.poll(&agent.get().wakes, id, is_interrupted) {
            Poll::Ready(verdict) => encode(Some(verdict)),
            Poll::Pending => {
                let _java_has_the_address = lend(wait);
                PENDING
            }
        }
    })
}

extern "system" fn cancel(_: Env, _: Object, wait: Owned<Wait<Verdict>>) {
    shielded((), || drop(wait.take()));
}

/// Blocks. It is -1 once the agent has stopped.
extern "system" fn next_wake(_: Env, _: Object, agent: Borrowed<Agent>) -> jlong {
    shielded(None, || agent.get().wakes.next()).unwrap_or(-1)
}

extern "system" fn explain(
    env: Env,
    _: Object,
    agent: Borrowed<Agent>,
    refusal: Owned<Refusal>,
    is_request: bool,
) -> ByteArray {
    answer(env, || Some(agent.get().explain(&refusal.take(), is_request)))
}

/// Any other `step` is that the answer has begun. A status of 0 stands for none.
extern "system" fn progress(
    _: Env,
    _: Object,
    mut permit: Exclusive<Permit>,
    step: jint,
    status: jint,
    excused_nanos: jlong,
) {
    shielded((), || {
        let permit = permit.get();
        permit.excuse(duration(excused_nanos));
        match step {
            AWAITS_CLIENT => permit.await_client(),
            RESUMES => permit.resume(),
            _ => permit.begin_answer(outcome(status, false)),
        }
    });
}

/// A status of 0 and a negative pause stand for none.
extern "system" fn finish(
    _: Env,
    _: Object,
    permit: Owned<Permit>,
    how: jint,
    status: jint,
    pause_nanos: jlong,
    excused_nanos: jlong,
) {
    shielded((), || {
        let (mut permit, outcome) = (permit.take(), outcome(status, how == ENDED_BADLY));
        permit.excuse(duration(excused_nanos));
        match pause_nanos.try_into() {
            _ if how == ABANDONED => permit.abandon(),
            Ok(pause) => permit.finish_and_pause(outcome, Duration::from_nanos(pause)),
            Err(_) => permit.finish(outcome),
        }
    });
}

extern "system" fn notice(env: Env, _: Object, agent: Borrowed<Agent>, notice: ByteArray) {
    shielded(None, || agent.get().notices.add(&env.read(notice)));
}

extern "system" fn health(env: Env, _: Object, agent: Borrowed<Agent>) -> ByteArray {
    answer(env, || Some(agent.get().health()))
}

extern "system" fn rules(env: Env, _: Object, agent: Borrowed<Agent>) -> ByteArray {
    answer(env, || Some(agent.get().rules()))
}

extern "system" fn take_log(env: Env, _: Object, agent: Borrowed<Agent>) -> ByteArray {
    answer(env, || Some(agent.get().log.take()))
}

extern "system" fn heap_threshold(_: Env, _: Object, agent: Borrowed<Agent>) -> jlong {
    shielded(None, || agent.get().heap_threshold()).and_then(|it| it.try_into().ok()).unwrap_or(-1)
}

/// `fault` is read if `bytes` is negative.
extern "system" fn record_heap(
    env: Env,
    _: Object,
    agent: Borrowed<Agent>,
    bytes: jlong,
    fault: ByteArray,
) {
    shielded((), || {
        let why = |_| String::from_utf8_lossy(&env.read(fault)).into_owned();
        agent.get().record_heap(bytes.try_into().map_err(why));
    });
}
