//! Clients, the real engine and a service, on a simulated clock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake};

use fastrand::Rng;
use foldhash::HashMap;
use http::{HeaderMap, Uri};
use serde_json::{Value, json};
use tidegate_shared::call::{Call, WebCall};
use tidegate_shared::engine::{Active, Decision, Engine, Outcome, Permit, Waiting};
use tidegate_shared::protocol::Adaptation;
use tidegate_shared::rule::Rule;
use tidegate_shared::time::Nanos;

use crate::clients::{Fates, Flow};
use crate::service::{Floor, Service};

pub struct World {
    pub service: Service,
    pub flows: Vec<Flow>,
    /// When clients give up.
    pub timeout: f64,
    /// The server's threads, for which calls queue before the limit sees them, as in Tomcat.
    pub threads: usize,
    engine: Engine,
    rng: Rng,
    now: f64,
    events: BinaryHeap<Reverse<(u64, usize, Event)>>,
    calls: HashMap<usize, Sent>,
    issued: usize,
    threadless: VecDeque<usize>,
    floor: Floor,
    woken: Arc<Mutex<Vec<usize>>>,
    fates: Vec<Fates>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Resume,
    Worked,
    Ended,
    Failed,
    TimedOut,
}

struct Sent {
    index: usize,
    flow: Flow,
    user: u32,
    at: f64,
    has_timed_out: bool,
    waiting: Option<Waiting>,
    permit: Option<Permit>,
}

struct Waker(usize, Arc<Mutex<Vec<usize>>>);

impl World {
    /// With `{"kind": "adaptive"}` in force, and no calls.
    pub fn new(service: Service, seed: u64) -> Self {
        let mut world = Self::unlimited(service, seed);
        world.enforce(json!({"kind": "adaptive"}));
        world
    }

    pub fn unlimited(service: Service, seed: u64) -> Self {
        let mean = service.workers as f64 / service.capacity();
        let engine = Engine::default();
        engine.host().set_secret([seed, !seed]);
        Self {
            service,
            flows: Vec::new(),
            timeout: (mean * 30.0).max(2.0),
            threads: usize::MAX,
            engine,
            rng: Rng::with_seed(seed),
            now: 0.0,
            events: BinaryHeap::new(),
            calls: HashMap::default(),
            issued: 0,
            threadless: VecDeque::new(),
            floor: Floor::default(),
            woken: Arc::default(),
            fates: Vec::new(),
        }
    }

    pub fn enforce(&mut self, limit: Value) {
        self.set_rule("block", limit);
    }

    pub fn set_rule(&mut self, mode: &str, limit: Value) {
        let rule = json!({
            "name": "stay-up", "type": "web", "mode": mode, "targets": [{"path": "/**"}], "limits": [limit]
        });
        let active = Active::new("stay-up", Rule::from_json(&rule).unwrap());
        self.engine = self.engine.with_rules([active], nanos(self.now));
    }

    pub fn adaptation(&self) -> Adaptation {
        self.engine.rules()[0].take_adaptation(nanos(self.now)).unwrap()
    }

    /// Sends one flow, at so many times the service's capacity.
    pub fn load(&mut self, times: f64) -> &mut Self {
        self.flows = vec![Flow::new(self.service.capacity() * times)];
        self
    }

    pub fn run(&mut self, seconds: f64) -> Fates {
        Fates::of_all(&self.run_flows(seconds))
    }

    /// How each flow's calls fared, counted as they are refused, succeed, fail or time out.
    pub fn run_flows(&mut self, seconds: f64) -> Vec<Fates> {
        self.fates = vec![Fates { seconds, ..Fates::default() }; self.flows.len()];
        let (end, rate) =
            (self.now + seconds, self.flows.iter().map(|it| it.per_second).sum::<f64>());
        loop {
            let next = end.min(self.now - (1.0 - self.rng.f64()).ln() / rate);
            while let Some(&Reverse((at, id, event))) =
                self.events.peek().filter(|it| it.0.0 <= nanos(next).0)
            {
                self.events.pop();
                self.now = self.now.max(at as f64 / 1e9);
                self.handle(id, event);
                self.settle();
            }
            self.now = next;
            if next == end {
                return std::mem::take(&mut self.fates);
            }
            let mut lot = self.rng.f64() * rate;
            let drawn = self.flows.iter().position(|flow| {
                lot -= flow.per_second;
                lot < 0.0
            });
            let index = drawn.unwrap_or(0);
            let user = ((index as u32) << 24) + self.rng.u32(..self.flows[index].users);
            self.send(index, self.flows[index], user);
            self.settle();
        }
    }

    fn send(&mut self, index: usize, flow: Flow, user: u32) {
        self.issued += 1;
        let (at, waiting, permit) = (self.now, None, None);
        let sent = Sent { index, flow, user, at, has_timed_out: false, waiting, permit };
        self.calls.insert(self.issued, sent);
        self.threadless.push_back(self.issued);
        self.after(
            flow.timeout.unwrap_or(self.timeout + flow.lingers),
            self.issued,
            Event::TimedOut,
        );
    }

    /// Does all that needs no time.
    fn settle(&mut self) {
        loop {
            let woken = self.woken.lock().unwrap().pop();
            let has_thread = self.calls.len() - self.threadless.len() < self.threads;
            if let Some(id) = woken {
                self.handle(id, Event::Resume);
            } else if let Some(id) = self.threadless.pop_front_if(|_| has_thread) {
                self.decide(id, None);
            } else if let Some((id, at)) = self.floor.start(&self.service, self.now) {
                self.after(at - self.now, id, Event::Worked);
            } else {
                return;
            }
        }
    }

    fn handle(&mut self, id: usize, event: Event) {
        let Some(sent) = self.calls.get_mut(&id) else { return };
        match event {
            Event::Resume => {
                if let Some(waiting) = sent.waiting.take() {
                    self.decide(id, Some(waiting));
                }
            }
            Event::Worked => {
                let lingers = sent.flow.lingers;
                self.floor.finish();
                self.after(lingers, id, Event::Ended);
            }
            Event::Ended => self.end(id, 200),
            Event::Failed => self.end(id, 503),
            Event::TimedOut => {
                sent.has_timed_out = true;
                if let Some(mut permit) = sent.permit.take_if(|_| sent.flow.abandons) {
                    permit.abandon(nanos(self.now));
                }
                sent.permit.iter_mut().for_each(|permit| permit.desert(nanos(self.now)));
                let (index, flow, user, was_waiting) =
                    (sent.index, sent.flow, sent.user, sent.waiting.is_some());
                if was_waiting {
                    self.calls.remove(&id);
                }
                self.fail(index, flow, user, false);
            }
        }
    }

    fn decide(&mut self, id: usize, waited: Option<Waiting>) {
        let sent = self.calls.get_mut(&id).unwrap();
        let (uri, headers) = (Uri::from_static(sent.flow.path), HeaderMap::new());
        let mut web = WebCall::new("GET", &uri, &headers);
        web.ip = Some(Ipv4Addr::from(sent.user).into());
        let (call, now) = (Call::web(web), nanos(self.now));
        let decision = match waited {
            Some(waiting) => self.engine.resume(waiting, &call, now),
            None => self.engine.decide(&call, now),
        };
        match decision {
            Decision::Admit(permit) => {
                sent.permit = Some(permit);
                let Flow { cost, lingers, .. } = sent.flow;
                let work = cost * self.service.draw_work(&mut self.rng);
                if cost == 0.0 {
                    self.after(lingers, id, Event::Ended);
                } else if let Some(time) = self.floor.take(&self.service, id, work, &mut self.rng) {
                    self.after(time, id, Event::Failed);
                }
            }
            Decision::Wait(waiting) => {
                let waker = Arc::new(Waker(id, self.woken.clone())).into();
                let is_ready = waiting.poll_place(&mut Context::from_waker(&waker)).is_ready();
                let wait = if is_ready { 0.0 } else { waiting.wait.0 as f64 / 1e9 + 1e-6 };
                sent.waiting = Some(waiting);
                self.after(wait, id, Event::Resume);
            }
            Decision::Refuse(_) => self.end(id, 429),
        }
    }

    fn end(&mut self, id: usize, status: u16) {
        let Sent { index, flow, user, at, has_timed_out, permit, .. } =
            self.calls.remove(&id).unwrap();
        if let Some(mut permit) = permit {
            permit.answer(Outcome { status: Some(status), failed: false }, nanos(self.now));
        }
        match self.fates.get_mut(index) {
            _ if has_timed_out => {}
            Some(fates) if status == 200 => {
                fates.sent += 1;
                fates.latencies.push(self.now - at);
            }
            _ => self.fail(index, flow, user, status == 429),
        }
    }

    fn fail(&mut self, index: usize, flow: Flow, user: u32, was_refused: bool) {
        if let Some(fates) = self.fates.get_mut(index) {
            fates.sent += 1;
            fates.refused += u64::from(was_refused);
        }
        if let Some(retries) = flow.retries.checked_sub(1) {
            self.send(index, Flow { retries, ..flow }, user);
        }
    }

    fn after(&mut self, seconds: f64, id: usize, event: Event) {
        self.events.push(Reverse((nanos(self.now + seconds).0, id, event)));
    }
}

impl Wake for Waker {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

fn nanos(seconds: f64) -> Nanos {
    Nanos((seconds * 1e9) as u64)
}
