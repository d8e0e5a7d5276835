//! Real engines and the real keeper, on simulated clocks and a simulated network.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tidegate_shared::call::{Args, Call, MethodCall};
use tidegate_shared::engine::{Active, Decision, Engine, KEEPER_TIMEOUT, SharedMember, Waiting};
use tidegate_shared::keeper::Pool;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::rule::Rule;
use tidegate_shared::time::Nanos;

/// When an agent gives an exchange up.
const PATIENCE: Nanos = Nanos::millis(500);

pub struct World {
    pub now: Nanos,
    pub random: fastrand::Rng,
    /// The share of messages that are lost.
    pub loss: f64,
    pub keeper: Keeper,
    pub machines: Vec<Machine>,
    pub log: Log,
    pub pools: BTreeMap<String, Pool>,
    events: BTreeMap<(Nanos, u64), (usize, Event)>,
    serial: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keeper {
    Up,
    /// Its connections are refused.
    Dead,
    /// It serves what it has been sent only at this time.
    StalledUntil(Nanos),
}

pub struct Machine {
    pub engine: Engine,
    /// Nothing that it sends arrives.
    pub is_cut_off: bool,
    offset: Nanos,
    /// How fast its clock runs.
    speed: f64,
    member: Option<SharedMember>,
    exchange: Option<(u64, Request)>,
    wakes_at: Option<Nanos>,
    /// Each with its user, and since when.
    waiting: Vec<(Waiting, u32, Nanos)>,
}

#[derive(Default)]
pub struct Log {
    /// When, and on which machine.
    pub admitted: Vec<(Nanos, usize)>,
    pub refused: usize,
    /// The calls that waited for the keeper, and the longest wait.
    pub asked: usize,
    pub longest_wait: Nanos,
    pub messages: usize,
}

enum Event {
    Wake,
    Arrive(u64, Request),
    End(u64, Option<Reply>),
    Resume,
}

impl World {
    /// Machines that have run this limit, idly, for a few seconds.
    pub fn new(seed: u64, machines: usize, limit: &Value) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let machine = |_| Machine {
            engine: Engine::default(),
            is_cut_off: false,
            offset: Nanos(random.u64(..86_400_000_000_000)),
            speed: 1.0 + (random.f64() - 0.5) * 1e-3,
            member: None,
            exchange: None,
            wakes_at: None,
            waiting: Vec::new(),
        };
        let mut world = Self {
            machines: (0..machines).map(machine).collect(),
            now: Nanos::seconds(1_800_000_000),
            random,
            loss: 0.0,
            keeper: Keeper::Up,
            log: Log::default(),
            pools: BTreeMap::new(),
            events: BTreeMap::new(),
            serial: 0,
        };
        for at in 0..machines {
            world.push(at, limit, None);
            world.pass(Nanos(250_000_000 / machines as u64));
        }
        world.pass(Nanos::millis(1_500));
        world.log = Log::default();
        world
    }

    /// Gives a machine a version of the rule.
    pub fn push(&mut self, at: usize, limit: &Value, canary: Option<&str>) {
        let mut limit = limit.clone();
        limit["scope"] = "cluster".into();
        let targets = json!([{"interface": "Payments", "method": "charge"}]);
        let rule = json!({"name": "r", "type": "method", "targets": targets, "limits": [limit]});
        let rule = Rule::from_json(&rule).unwrap();
        let active = Active { canary: canary.map(str::to_owned), ..Active::new("r", rule) };
        let (now, machine) = (self.clock(at), &mut self.machines[at]);
        machine.engine = machine.engine.with_rules([active], now);
        let member = machine.engine.members().next().unwrap();
        let last = machine.member.replace(member.clone());
        if let Some(last) = last.filter(|last| !std::sync::Arc::ptr_eq(last, &member)) {
            machine.exchange = None;
            self.send(at, Event::Arrive(0, last.request(true, now)));
        }
        self.plan(at);
    }

    /// The keeper comes back with nothing or, like the console, with what it had saved.
    pub fn restart_keeper(&mut self, has_disk: bool) {
        for pool in self.pools.values_mut() {
            let saved = std::mem::take(pool).take_unsaved();
            saved.into_iter().filter(|_| has_disk).for_each(|budget| pool.restore(budget));
        }
        self.keeper = Keeper::Up;
    }

    pub fn call(&mut self, at: usize, user: u32) {
        self.decide(at, user, None);
        self.plan(at);
    }

    /// Makes a call whose service asks for a pause.
    pub fn ask_for_pause(&mut self, at: usize, user: u32, length: Nanos) {
        let (now, args) = (self.clock(at), [user.into()]);
        let Decision::Admit(permit) = self.machines[at].engine.decide(&call(&args), now) else {
            panic!("the call was refused");
        };
        permit.pause(length, Some(503), now);
        self.plan(at);
    }

    pub fn pass(&mut self, time: Nanos) {
        let end = self.now + time;
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) {
            let ((now, _), (at, event)) = next.remove_entry();
            self.now = now;
            self.handle(at, event);
            self.plan(at);
        }
        self.now = end;
    }

    pub fn on_fallback(&self) -> usize {
        self.machines.iter().filter(|machine| machine.engine.rules()[0].is_on_fallback()).count()
    }

    fn handle(&mut self, at: usize, event: Event) {
        let (now, machine) = (self.clock(at), &mut self.machines[at]);
        let member = machine.member.clone().unwrap();
        match event {
            Event::Wake => {
                machine.wakes_at.take_if(|planned| *planned <= self.now);
                if machine.exchange.is_none() && member.due() <= now {
                    let (id, request) = (self.serial + 1, member.request(false, now));
                    machine.exchange = Some((id, request.clone()));
                    self.schedule(self.now + PATIENCE, at, Event::End(id, None));
                    self.log.messages += 1;
                    self.send(at, Event::Arrive(id, request));
                }
            }
            Event::Arrive(id, request) => match self.keeper {
                Keeper::Dead => self.send(at, Event::End(id, None)),
                Keeper::StalledUntil(end) if self.now < end => {
                    self.schedule(end, at, Event::Arrive(id, request));
                }
                _ => {
                    let pool = self.pools.entry(request.pool.clone()).or_default();
                    let reply = pool.answer(&at.to_string(), &request, self.now.0 / 1_000_000);
                    self.send(at, Event::End(id, Some(reply)));
                }
            },
            Event::End(id, reply) => {
                if let Some((_, request)) = machine.exchange.take_if(|(own, _)| *own == id) {
                    member.settle(&request, reply.as_ref(), now);
                    self.handle(at, Event::Resume);
                }
            }
            Event::Resume => {
                for (waiting, user, since) in std::mem::take(&mut machine.waiting) {
                    self.decide(at, user, Some((waiting, since)));
                }
            }
        }
    }

    fn decide(&mut self, at: usize, user: u32, earlier: Option<(Waiting, Nanos)>) {
        let (now, args) = (self.clock(at), [user.into()]);
        let Machine { engine, waiting, .. } = &mut self.machines[at];
        let since = earlier.as_ref().map(|(_, since)| *since);
        let decision = match earlier {
            Some((waiting, _)) => engine.resume(waiting, &call(&args), now),
            None => engine.decide(&call(&args), now),
        };
        self.log.longest_wait = self.log.longest_wait.max(self.now - since.unwrap_or(self.now));
        match decision {
            Decision::Admit(_) => self.log.admitted.push((self.now, at)),
            Decision::Refuse(_) => self.log.refused += 1,
            Decision::Wait(wait) => {
                waiting.push((wait, user, since.unwrap_or(self.now)));
                if since.is_none() {
                    self.log.asked += 1;
                    // A slow clock takes a little longer over it.
                    let timeout = KEEPER_TIMEOUT + Nanos(100_000);
                    self.schedule(self.now + timeout, at, Event::Resume);
                }
            }
        }
    }

    /// An agent's timers have a grain of a millisecond.
    fn plan(&mut self, at: usize) {
        let (now, machine) = (self.clock(at), &mut self.machines[at]);
        let wait = machine.member.as_ref().unwrap().due() - now;
        let due = self.now + Nanos(wait.0.next_multiple_of(1_000_000));
        if machine.exchange.is_none() && machine.wakes_at.is_none_or(|planned| due < planned) {
            machine.wakes_at = Some(due);
            self.schedule(due, at, Event::Wake);
        }
    }

    /// A message takes from 0.2 to 2 ms, and one in a hundred up to 20 ms.
    fn send(&mut self, at: usize, event: Event) {
        let longest = if self.random.f64() < 0.01 { 20_000_000 } else { 2_000_000 };
        let delay = Nanos(self.random.u64(200_000..longest));
        if self.random.f64() >= self.loss && !self.machines[at].is_cut_off {
            self.schedule(self.now + delay, at, event);
        }
    }

    fn schedule(&mut self, time: Nanos, at: usize, event: Event) {
        self.serial += 1;
        self.events.insert((time, self.serial), (at, event));
    }

    fn clock(&self, at: usize) -> Nanos {
        let (machine, passed) = (&self.machines[at], self.now - Nanos::seconds(1_800_000_000));
        machine.offset + Nanos((passed.0 as f64 * machine.speed) as u64)
    }
}

impl Log {
    /// The most calls that any span of this length admitted.
    pub fn most_in(&self, span: Nanos) -> usize {
        let ends = |(at, (start, _)): (usize, &(Nanos, usize))| {
            self.admitted[at..].partition_point(|(time, _)| *time < *start + span)
        };
        self.admitted.iter().enumerate().map(ends).max().unwrap_or(0)
    }

    pub fn admitted_on(&self, machine: usize) -> usize {
        self.admitted.iter().filter(|(_, at)| *at == machine).count()
    }
}

fn call(args: &[Value]) -> Call<'_> {
    let (interface, method, args) = ("Payments", "charge", Args::Values(args));
    Call::method(MethodCall { interface, method, args, ..MethodCall::NOWHERE })
}
