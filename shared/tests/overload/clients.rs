//! Simulated clients, and how their calls fared.

/// Calls that arrive at random, whatever becomes of the earlier ones.
#[derive(Debug, Clone, Copy)]
pub struct Flow {
    pub per_second: f64,
    pub path: &'static str,
    /// How many addresses send them.
    pub users: u32,
    /// Their work, as a multiple of the service's usual. With none, they need no worker.
    pub cost: f64,
    /// For how long each stays in flight after its work, holding no worker.
    pub lingers: f64,
    /// When their clients give up, if not at the usual time.
    pub timeout: Option<f64>,
    /// How often a call that fails, is refused or times out is sent again.
    pub retries: u8,
    /// Whether the limit hears of a client that times out, while the service works on.
    pub abandons: bool,
}

impl Flow {
    pub const fn new(per_second: f64) -> Self {
        let (cost, lingers, retries, abandons) = (1.0, 0.0, 0, false);
        Self { per_second, path: "/", users: 200, cost, lingers, timeout: None, retries, abandons }
    }
}

/// How the calls that were sent during some time fared. A retry counts as a call.
#[derive(Debug, Clone, Default)]
pub struct Fates {
    pub seconds: f64,
    pub sent: u64,
    pub refused: u64,
    /// Of those that succeeded before their clients timed out, with any wait.
    pub latencies: Vec<f64>,
}

impl Fates {
    pub fn refused_percent(&self) -> f64 {
        100.0 * self.refused as f64 / self.sent as f64
    }

    pub fn succeeded_percent(&self) -> f64 {
        100.0 * self.latencies.len() as f64 / self.sent as f64
    }

    pub fn goodput(&self) -> f64 {
        self.latencies.len() as f64 / self.seconds
    }

    pub fn percentile(&self, share: f64) -> f64 {
        let mut sorted = self.latencies.clone();
        sorted.sort_by(f64::total_cmp);
        let index = ((sorted.len() as f64 * share) as usize).min(sorted.len().saturating_sub(1));
        sorted.get(index).copied().unwrap_or(f64::INFINITY)
    }

    pub fn of_all(flows: &[Self]) -> Self {
        Self {
            seconds: flows[0].seconds,
            sent: flows.iter().map(|it| it.sent).sum(),
            refused: flows.iter().map(|it| it.refused).sum(),
            latencies: flows.iter().flat_map(|it| it.latencies.iter().copied()).collect(),
        }
    }
}
