//! A simulated service: workers, with a queue before them. Times are in seconds.

use std::collections::VecDeque;

use fastrand::Rng;

#[derive(Debug, Clone, Copy)]
pub enum Spread {
    /// Log-normal, with this standard deviation of the logarithm.
    LogNormal(f64),
    Exponential,
}

#[derive(Debug, Clone, Copy)]
pub struct Service {
    pub workers: usize,
    /// The mean work of a call.
    pub seconds: f64,
    pub spread: Spread,
    /// The share of calls that take 40 times as long.
    pub slow_share: f64,
    /// How much slower all work gets for each worker's worth of calls in the queue.
    pub crowding: f64,
    /// With this many calls in the queue, others fail at once.
    pub longest_queue: usize,
    /// A call fails, after this long, if the work in the queue would take longer.
    pub longest_wait: f64,
    /// The share of calls that fail at once whatever the load.
    pub failing_share: f64,
    /// All work stops for the first of these, once in the second.
    pub pauses: Option<(f64, f64)>,
}

/// The calls that the service has.
#[derive(Default)]
pub struct Floor {
    busy: usize,
    queue: VecDeque<(usize, f64)>,
    queued_work: f64,
}

impl Service {
    pub const fn new(workers: usize, seconds: f64) -> Self {
        Self {
            workers,
            seconds,
            spread: Spread::LogNormal(0.5),
            slow_share: 0.0,
            crowding: 0.0,
            longest_queue: usize::MAX,
            longest_wait: f64::INFINITY,
            failing_share: 0.0,
            pauses: None,
        }
    }

    /// The calls that it can take each second.
    pub fn capacity(&self) -> f64 {
        let running = self.pauses.map_or(1.0, |(length, period)| 1.0 - length / period);
        let work = self.seconds * (1.0 + 39.0 * self.slow_share) * (1.0 - self.failing_share);
        self.workers as f64 * running / work
    }

    pub fn draw_work(&self, rng: &mut Rng) -> f64 {
        let exponential = -(1.0 - rng.f64()).ln();
        let factor = match self.spread {
            Spread::Exponential => exponential,
            Spread::LogNormal(sigma) => {
                let normal = (2.0 * exponential).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
                (sigma * normal - sigma * sigma / 2.0).exp()
            }
        };
        self.seconds * factor * if rng.f64() < self.slow_share { 40.0 } else { 1.0 }
    }

    /// When work that starts `now` is done.
    fn done_at(&self, now: f64, work: f64) -> f64 {
        let Some((length, period)) = self.pauses else { return now + work };
        let running = period - length;
        let worked = (now / period).floor() * running + (now % period).min(running) + work;
        (worked / running).floor() * period + worked % running
    }
}

impl Floor {
    /// Queues a call, or says after how long it fails.
    pub fn take(
        &mut self,
        service: &Service,
        call: usize,
        work: f64,
        rng: &mut Rng,
    ) -> Option<f64> {
        if self.queue.len() >= service.longest_queue || rng.f64() < service.failing_share {
            return Some(0.0);
        }
        if self.queued_work / service.workers as f64 > service.longest_wait {
            return Some(service.longest_wait);
        }
        self.queue.push_back((call, work));
        self.queued_work += work;
        None
    }

    /// Gives a free worker the next call, and says when that is done.
    pub fn start(&mut self, service: &Service, now: f64) -> Option<(usize, f64)> {
        let (call, work) = self.queue.pop_front_if(|_| self.busy < service.workers)?;
        self.busy += 1;
        self.queued_work -= work;
        let crowded = 1.0 + service.crowding * self.queue.len() as f64 / service.workers as f64;
        Some((call, service.done_at(now, work * crowded)))
    }

    pub fn finish(&mut self) {
        self.busy -= 1;
    }
}
