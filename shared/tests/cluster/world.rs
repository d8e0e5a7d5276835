//! Real engines and the real keeper, on simulated clocks and a simulated network.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tidegate_shared::call::{Args, Call, MethodCall};
use tidegate_shared::description::Description;
use tidegate_shared::engine::{Active, Decision, Engine, KEEPER_TIMEOUT, SharedMember, Waiting};
use tidegate_shared::engine::{Clocks, Outcome, Permit, SavedCounts};
use tidegate_shared::keeper::{Pool, process_name};
use tidegate_shared::protocol::Cause;
use tidegate_shared::protocol::cluster::{Census, Reply, Request};
use tidegate_shared::rule::{CallType, Rule};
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
    /// The calls that wait for their status, each on its machine.
    pub in_flight: Vec<(usize, Permit)>,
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
    engine: Engine,
    /// Nothing that it sends arrives.
    pub is_cut_off: bool,
    /// Its keeper's name for it. All machines share one name, and differ only by their process.
    process: String,
    offset: Nanos,
    /// How fast its clock runs.
    speed: f64,
    stored: Option<Active>,
    jobs: Vec<Job>,
    wakes_at: Option<Nanos>,
    /// Each with its user, and since when.
    waiting: Vec<(Waiting, u32, Nanos)>,
}

/// One of a machine's members, and the exchange that it has under way.
struct Job {
    member: SharedMember,
    exchange: Option<(u64, Request)>,
}

#[derive(Default)]
pub struct Log {
    /// When, and on which machine.
    pub admitted: Vec<(Nanos, usize)>,
    pub refused: usize,
    /// The wait that the latest refusal stated, and its cause.
    pub retry_after: Option<Nanos>,
    pub cause: Cause,
    /// The calls that waited for the keeper, and the longest wait.
    pub asked: usize,
    pub longest_wait: Nanos,
    pub messages: usize,
}

enum Event {
    Wake,
    Arrive(u64, String, Request),
    End(u64, Option<Reply>),
    Resume,
}

impl World {
    /// Machines that have run this limit, idly, for a few seconds.
    pub fn new(seed: u64, machines: usize, limit: &Value) -> Self {
        let mut world = Self {
            machines: Vec::new(),
            now: Nanos::seconds(1_800_000_000),
            random: fastrand::Rng::with_seed(seed),
            loss: 0.0,
            keeper: Keeper::Up,
            log: Log::default(),
            in_flight: Vec::new(),
            pools: BTreeMap::new(),
            events: BTreeMap::new(),
            serial: 0,
        };
        (0..machines).for_each(|_| _ = world.add_machine());
        for at in 0..machines {
            world.push(at, limit, None);
            world.pass(Nanos(250_000_000 / machines as u64));
        }
        world.pass(Nanos::millis(1_500));
        world.log = Log::default();
        world
    }

    /// Starts a process that has no rule yet, and returns its position.
    pub fn add_machine(&mut self) -> usize {
        let machine = Machine {
            engine: Engine::default(),
            is_cut_off: false,
            process: process_name("web", &self.machines.len().to_string()),
            offset: Nanos(self.random.u64(..86_400_000_000_000)),
            speed: 1.0 + (self.random.f64() - 0.5) * 1e-3,
            stored: None,
            jobs: Vec::new(),
            wakes_at: None,
            waiting: Vec::new(),
        };
        self.machines.push(machine);
        self.machines.len() - 1
    }

    /// Gives a machine a version of the rule. A stored one ends any canary.
    pub fn push(&mut self, at: usize, limit: &Value, canary: Option<&str>) {
        let active = version("id", limit);
        match canary {
            Some(token) => self.run(at, Some(Active { canary: Some(token.into()), ..active })),
            None => {
                self.machines[at].stored = Some(active);
                self.run(at, None);
            }
        }
    }

    /// Gives a machine the rule from a file, which has only its name for an id.
    pub fn push_fallback(&mut self, at: usize, limit: &Value) {
        self.machines[at].stored = Some(version("r", limit));
        self.run(at, None);
    }

    /// What a machine would write to its state directory.
    pub fn saved_counts(&self, at: usize) -> Vec<u8> {
        let (clocks, mut counts) =
            (Clocks { now: self.clock(at), wall: self.now, boot: None }, Vec::new());
        self.machines[at].engine.save(clocks, &mut counts).unwrap();
        counts
    }

    /// Gives each machine the console's count of those that say that their keeper does not know them.
    pub fn take_census(&self, alive: &[usize]) {
        let engines = || alive.iter().map(|at| &self.machines[*at].engine);
        let unheard = engines().filter(|engine| engine.rules()[0].is_unheard()).count() as u32;
        let census = Census { unheard: [("id".to_owned(), unheard)].into(), ..Census::default() };
        engines().flat_map(Engine::members).for_each(|it| it.membership().on_census(&census));
    }

    /// Ends a machine's process, which says nothing more.
    pub fn kill(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        (machine.engine, machine.jobs, machine.waiting) = Default::default();
    }

    /// Ends a machine's process, which gives back what it holds.
    pub fn stop(&mut self, at: usize) {
        for job in std::mem::take(&mut self.machines[at].jobs) {
            self.leave(at, &job.member);
        }
    }

    /// Starts another process in the place of one that was killed or stopped.
    pub fn replace(&mut self, at: usize, keeps_state: bool) {
        let clocks = |world: &Self| Clocks { now: world.clock(at), wall: world.now, boot: None };
        let (counts, old) = (self.saved_counts(at), std::mem::take(&mut self.machines[at].engine));
        self.kill(at);
        self.serial += 1;
        let machine = &mut self.machines[at];
        machine.process = process_name("web", &format!("{at}-{}", self.serial));
        machine.offset = machine.offset + Nanos::seconds(12_345);
        let saved = SavedCounts::open(&counts[..], machine.engine.host()).unwrap();
        self.run(at, None);
        if keeps_state {
            let engine = &self.machines[at].engine;
            engine.host().note_position(old.host().position());
            saved.restore(engine, clocks(self)).unwrap();
        }
    }

    /// The keeper comes back with nothing or, like the console, with what it had saved.
    pub fn restart_keeper(&mut self, has_disk: bool) {
        for pool in self.pools.values_mut() {
            let saved = std::mem::take(pool).take_unsaved(usize::MAX);
            saved.into_iter().filter(|_| has_disk).for_each(|budget| pool.restore(budget));
        }
        self.keeper = Keeper::Up;
    }

    /// The keeper dies, and later comes back with what it had saved before `last_moments`.
    pub fn crash_keeper(&mut self, last_moments: impl FnOnce(&mut Self)) {
        let restored = |(name, pool): (&String, &mut Pool)| {
            let mut next = Pool::default();
            pool.take_unsaved(usize::MAX).into_iter().for_each(|budget| next.restore(budget));
            (name.clone(), next)
        };
        let next = self.pools.iter_mut().map(restored).collect();
        last_moments(self);
        (self.pools, self.keeper) = (next, Keeper::Dead);
    }

    pub fn call(&mut self, at: usize, user: u32) {
        self.decide(at, user, None);
        self.plan(at);
    }

    /// Has the calls that wait on a machine decided at once, as `try_enter` does.
    pub fn hurry(&mut self, at: usize) {
        for (waiting, user, since) in std::mem::take(&mut self.machines[at].waiting) {
            self.decide(at, user, Some((waiting.hurry(), since)));
        }
        self.plan(at);
    }

    /// Makes a call and waits for its end. A refusal gives the wait that it stated.
    pub fn ask(&mut self, at: usize, user: u32) -> Result<(), Option<Nanos>> {
        let refused = self.log.refused;
        self.call(at, user);
        while !self.machines[at].waiting.is_empty() {
            self.pass(Nanos(100_000));
        }
        if self.log.refused == refused { Ok(()) } else { Err(self.log.retry_after) }
    }

    /// How many of so many calls are admitted, made one after the other on these machines in turn.
    pub fn admits(&mut self, machines: &[usize], user: u32, calls: usize) -> usize {
        let turns = machines.iter().cycle().take(calls);
        let admitted = |at: &&usize| {
            self.pass(Nanos::millis(1));
            self.ask(**at, user).is_ok()
        };
        turns.filter(admitted).count()
    }

    /// What a machine would tell a user is left.
    pub fn remaining(&self, at: usize, user: u32) -> u64 {
        let (now, args) = (self.clock(at), [user.into()]);
        self.machines[at].engine.tightest_rate(&call(&args), now).unwrap().1.remaining
    }

    pub fn tracked_keys(&self, at: usize) -> u64 {
        self.machines[at].engine.host().tracked_keys()
    }

    /// What the agent does several times a second, often enough to visit every key.
    pub fn maintain(&self, at: usize) {
        (0..16).for_each(|_| self.machines[at].engine.maintain(self.clock(at)));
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

    /// Ends every call in flight with this status.
    pub fn answer(&mut self, status: u16) {
        for (at, mut permit) in std::mem::take(&mut self.in_flight) {
            permit.answer(Outcome { status: Some(status), failed: false }, self.clock(at));
            self.plan(at);
        }
    }

    /// Changes the stored rule on every machine.
    pub fn change(&mut self, change: impl Fn(&mut Active)) {
        for at in 0..self.machines.len() {
            self.machines[at].stored.iter_mut().for_each(&change);
            self.run(at, None);
        }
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

    /// Lets time pass in which nothing runs, as if all machines and the keeper had been paused.
    pub fn skip(&mut self, time: Nanos) {
        self.now = self.now + time;
        let later = |((due, serial), event): ((Nanos, u64), _)| ((due + time, serial), event);
        self.events = std::mem::take(&mut self.events).into_iter().map(later).collect();
        self.machines.iter_mut().for_each(|it| it.wakes_at = it.wakes_at.map(|due| due + time));
    }

    /// Without this, a machine takes it to be 1970.
    pub fn set_time_of_day(&self, at: usize, wall: Nanos) {
        self.machines[at].engine.host().record_wall(wall, self.clock(at));
    }

    pub fn on_fallback(&self) -> usize {
        self.machines.iter().filter(|machine| machine.engine.rules()[0].is_on_fallback()).count()
    }

    fn run(&mut self, at: usize, canary: Option<Active>) {
        let (now, machine) = (self.clock(at), &mut self.machines[at]);
        machine.engine =
            machine.engine.with_rules(machine.stored.clone().into_iter().chain(canary), now);
        let mut outdated = std::mem::take(&mut machine.jobs);
        for member in machine.engine.members() {
            let known = outdated.iter().position(|job| Arc::ptr_eq(&job.member, &member));
            let known = known.map(|index| outdated.remove(index));
            machine.jobs.push(known.unwrap_or(Job { member, exchange: None }));
        }
        outdated.iter().for_each(|job| self.leave(at, &job.member));
        self.plan(at);
    }

    fn leave(&mut self, at: usize, member: &SharedMember) {
        let mut has_left = false;
        while !has_left {
            let request = member.request(true, self.clock(at));
            has_left = request.leaves;
            self.send(at, Event::Arrive(0, self.machines[at].process.clone(), request));
        }
    }

    fn handle(&mut self, at: usize, event: Event) {
        let (now, machine) = (self.clock(at), &mut self.machines[at]);
        match event {
            Event::Wake => {
                machine.wakes_at.take_if(|planned| *planned <= self.now);
                let is_due = |job: &&mut Job| job.exchange.is_none() && job.member.due() <= now;
                if let Some(job) = machine.jobs.iter_mut().find(is_due) {
                    let (id, request) = (self.serial + 1, job.member.request(false, now));
                    job.exchange = Some((id, request.clone()));
                    let process = machine.process.clone();
                    self.schedule(self.now + PATIENCE, at, Event::End(id, None));
                    self.log.messages += 1;
                    self.send(at, Event::Arrive(id, process, request));
                }
            }
            Event::Arrive(id, process, request) => match self.keeper {
                Keeper::Dead => self.send(at, Event::End(id, None)),
                Keeper::StalledUntil(end) if self.now < end => {
                    self.schedule(end, at, Event::Arrive(id, process, request));
                }
                _ => {
                    let pool = self.pools.entry(request.pool.clone()).or_default();
                    let reply = pool.answer(&process, &request, self.now.0 / 1_000_000);
                    self.send(at, Event::End(id, Some(reply)));
                }
            },
            Event::End(id, reply) => {
                let ended = machine.jobs.iter_mut().find_map(|job| {
                    Some((&job.member, job.exchange.take_if(|(own, _)| *own == id)?.1))
                });
                if let Some((member, request)) = ended {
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
        let is_web = engine.rules().iter().any(|it| it.rule().call_type == CallType::Web);
        let login = || {
            Description::from_json(&json!({"type": "web", "uri": format!("/login?user={user}")}))
                .unwrap()
        };
        let login = is_web.then(login);
        let call = login.as_ref().map_or_else(|| call(&args), Description::call);
        let decision = match earlier {
            Some((waiting, _)) => engine.resume(waiting, &call, now),
            None => engine.decide(&call, now),
        };
        self.log.longest_wait = self.log.longest_wait.max(self.now - since.unwrap_or(self.now));
        match decision {
            Decision::Admit(permit) => {
                self.log.admitted.push((self.now, at));
                self.in_flight.extend(permit.needs_end().then_some((at, permit)));
            }
            Decision::Refuse(refusal) => {
                (self.log.refused, self.log.retry_after) =
                    (self.log.refused + 1, refusal.retry_after);
                self.log.cause = refusal.cause;
            }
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
        let idle = machine.jobs.iter().filter(|job| job.exchange.is_none());
        let Some(wait) = idle.map(|job| job.member.due() - now).min() else { return };
        let due = self.now + Nanos(wait.0.next_multiple_of(1_000_000));
        if machine.wakes_at.is_none_or(|planned| due < planned) {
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

/// The rule with this limit, or with each of a list.
fn version(id: &str, limit: &Value) -> Active {
    let mut limits = limit.as_array().cloned().unwrap_or_else(|| vec![limit.clone()]);
    limits.iter_mut().for_each(|limit| limit["scope"] = "cluster".into());
    let (call_type, target) = match limits[0].get("count_statuses") {
        Some(_) => ("web", json!({"path": "/login"})),
        None => ("method", json!({"interface": "Payments", "method": "charge"})),
    };
    let rule = json!({"name": "r", "type": call_type, "targets": [target], "limits": limits});
    Active::new(id, Rule::from_json(&rule).unwrap())
}

fn call(args: &[Value]) -> Call<'_> {
    let (interface, method, args) = ("Payments", "charge", Args::Values(args));
    Call::method(MethodCall { interface, method, args, ..MethodCall::NOWHERE })
}
