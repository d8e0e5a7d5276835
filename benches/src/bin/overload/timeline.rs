//! The cases, which follow each other without a pause.

use std::ops::Range;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::load::{self, Baseline, Call, Mix, Outcome};
use crate::service::{Change, Service};

/// What the tables show of a phase.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Nothing,
    Goodput(&'static str),
    Critical(&'static str),
    LightClients(&'static str),
    Lost(&'static str),
    /// A row of the table of goodput against load.
    Point,
}

#[derive(Clone, Copy)]
pub struct Phase {
    pub shown: Shown,
    /// Times the capacity of all workers.
    pub load: f64,
    pub change: Option<Change>,
    mix: Mix,
    settling: Duration,
    measuring: Duration,
}

/// A phase as it went for one contender: the calls that were due once it had had time to settle.
pub struct Measured {
    pub phase: Phase,
    pub calls: Vec<(Call, Outcome)>,
    /// How many calls the workers could have served meanwhile.
    pub possible: f64,
}

const SOME_CRITICAL: Mix = Mix { critical: 0.1, heavy: 0.0 };
const ONE_HEAVY: Mix = Mix { critical: 0.0, heavy: 0.9 };

impl Phase {
    fn new(shown: Shown, load: f64, settling: u64, measuring: u64) -> Self {
        let [settling, measuring] = [settling, measuring].map(Duration::from_secs);
        Self { shown, load, change: None, mix: Mix::default(), settling, measuring }
    }

    fn of(self, mix: Mix) -> Self {
        Self { mix, ..self }
    }

    fn after(self, change: Change) -> Self {
        Self { change: Some(change), ..self }
    }
}

/// A calm service is flooded, loses half of its workers, and is calm again.
pub fn flood() -> Vec<Phase> {
    vec![
        Phase::new(Shown::Lost("70% load"), 0.7, 2, 10),
        Phase::new(Shown::Goodput("3 times the capacity"), 3.0, 15, 12),
        Phase::new(Shown::Critical("A tenth of the calls are critical"), 3.0, 2, 10)
            .of(SOME_CRITICAL),
        Phase::new(Shown::LightClients("One client sends 90%"), 3.0, 2, 10).of(ONE_HEAVY),
        Phase::new(Shown::Goodput("Capacity halves"), 3.0, 15, 12).after(Change::HalveWorkers),
        Phase::new(Shown::Lost("Overload ends"), 0.35, 2, 10),
    ]
}

/// The load rises in steps. Then a new limiter meets a service that already has a backlog.
pub fn ramp() -> Vec<Phase> {
    let point = |load, settling| Phase::new(Shown::Point, load, settling, 8).of(SOME_CRITICAL);
    vec![
        point(0.5, 2),
        point(1.0, 7),
        point(1.5, 15),
        point(2.0, 7),
        point(3.0, 7),
        point(4.0, 7),
        Phase::new(Shown::Nothing, 3.0, 2, 0).after(Change::LimiterOff),
        Phase::new(Shown::Goodput("The limiter starts in overload"), 3.0, 15, 12)
            .after(Change::LimiterOn),
    ]
}

pub async fn run(
    service: &mut Service,
    phases: &[Phase],
    baseline: Baseline,
    seed: u64,
) -> Vec<Measured> {
    let (mut random, mut calls) = (fastrand::Rng::with_seed(seed), Vec::new());
    let (mut windows, mut end) = (Vec::<Range<Duration>>::new(), Duration::ZERO);
    for phase in phases {
        for length in [phase.settling, phase.measuring] {
            let rate = phase.load * baseline.capacity;
            calls.extend(load::arrivals(&mut random, end, length, rate, phase.mix));
            end += length;
        }
        windows.push(end - phase.measuring..end);
    }

    let start = Instant::now();
    let sending = tokio::spawn(load::offer(service.url.clone(), calls, start));
    for (phase, window) in phases.iter().zip(&windows) {
        sleep_until(start + window.start - phase.settling).await;
        if let Some(change) = phase.change {
            service.apply(change).await;
        }
    }
    let calls = sending.await.unwrap();
    log_each_second(&service.name, &calls);

    let mut capacity = baseline.capacity;
    let measure = |(&phase, window): (&Phase, Range<Duration>)| {
        if phase.change == Some(Change::HalveWorkers) {
            capacity /= 2.0;
        }
        let calls = calls.iter().filter(|(call, _)| window.contains(&call.due)).copied().collect();
        Measured { phase, calls, possible: capacity * phase.measuring.as_secs_f64() }
    };
    phases.iter().zip(windows).map(measure).collect()
}

fn log_each_second(name: &str, calls: &[(Call, Outcome)]) {
    eprintln!("{name}, as second:served/refused/failed/median ms");
    for second in calls.chunk_by(|(one, _), (next, _)| one.due.as_secs() == next.due.as_secs()) {
        let count = |outcome| second.iter().filter(|(_, ended)| *ended == outcome).count();
        let mut served = Vec::from_iter(second.iter().filter_map(|(_, ended)| ended.latency()));
        served.sort();
        eprint!(
            " {}:{}/{}/{}/{}",
            second[0].0.due.as_secs(),
            served.len(),
            count(Outcome::Refused),
            count(Outcome::Failed),
            served.get(served.len() / 2).map_or(0, Duration::as_millis)
        );
    }
    eprintln!();
}
