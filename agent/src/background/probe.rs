//! Probes: readings of the service's memory and CPU, and of its stores.

mod cgroup;
mod process;
#[cfg(feature = "redis")]
mod redis_probe;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cgroup::CpuUse;
use process::ProcessProbe;
use tidegate_shared::time::Nanos;

use crate::logging::log;
use crate::state::core::Core;
use crate::task::Offloaded;
use crate::{StartError, clock};

/// What `heap` and `cpu` limits measure.
#[cfg_attr(not(feature = "sidecar"), expect(dead_code, reason = "only sidecars measure others"))]
#[derive(Default)]
pub(crate) enum ProbeTarget {
    #[default]
    ThisProcess,
    Process(u32),
    Cgroup(PathBuf),
    Nothing,
}

pub(crate) struct Probes {
    /// Even `/proc` can block, while the process that it describes waits for a disk.
    load: Offloaded<LoadProbe>,
    #[cfg(feature = "redis")]
    stores: Vec<redis_probe::RedisProbe>,
}

struct LoadProbe {
    core: Arc<Core>,
    target: ProbeTarget,
    /// `--watch-cpus`
    cpus: Option<f64>,
    process: ProcessProbe,
    /// The CPU time used at the last sample, and when that was.
    last_cpu: Option<(Duration, Nanos)>,
}

impl Probes {
    /// Takes the first readings, so that cached rules have them from their first call.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub fn new(
        core: &Arc<Core>,
        target: ProbeTarget,
        cpus: Option<f64>,
        stores: &[(String, String)],
    ) -> Result<Self, StartError> {
        let process = ProcessProbe::default();
        let mut load = LoadProbe { core: core.clone(), target, cpus, process, last_cpu: None };
        load.sample();
        Ok(Self {
            load: Offloaded::new(load),
            #[cfg(feature = "redis")]
            stores: stores.iter().map(redis_probe::RedisProbe::new).collect::<Result<_, _>>()?,
        })
    }

    /// Each probe is a job of its own, so that a silent one delays no other.
    pub async fn run(&self, core: &Core) {
        let supervisor = &core.supervisor;
        let load =
            supervisor.run("probe", async || self.load.run_at_each_tick(LoadProbe::sample).await);
        #[cfg(feature = "redis")]
        let load = {
            let stores = self.stores.iter();
            let stores = stores.map(|it| supervisor.run("probe", async || it.watch(core).await));
            futures_util::future::join(load, futures_util::future::join_all(stores))
        };
        load.await;
    }
}

impl LoadProbe {
    fn sample(&mut self) {
        let supplied = self.core.supplied;
        if supplied.heap && supplied.cpu {
            return;
        }
        let (heap, cpu) = match &self.target {
            ProbeTarget::ThisProcess => self.process.measure(std::process::id(), self.cpus),
            ProbeTarget::Process(pid) => self.process.measure(*pid, self.cpus),
            ProbeTarget::Cgroup(dir) => {
                let given =
                    |found: CpuUse| CpuUse { allowed: self.cpus.unwrap_or(found.allowed), ..found };
                (cgroup::memory(dir), cgroup::cpu(dir).map(given))
            }
            ProbeTarget::Nothing => {
                let why = "this agent has nothing to measure; start it with --watch-pid, --watch-cgroup or --watch-metrics";
                (Err(why.to_owned()), Err(why.to_owned()))
            }
        };
        let (core, now) = (self.core.clone(), clock::now());
        let engine = core.engine.load();
        let mut faults = core.notices.faults.lock();
        if !supplied.heap {
            engine.host().record_heap(heap.as_ref().ok().copied(), now);
            faults.heap = heap.err();
        }
        if supplied.cpu {
            return;
        }
        engine.host().record_cpu(self.cpu_percent(cpu.as_ref().ok(), now), now);
        let is_news = faults.cpu.is_none() && !matches!(self.target, ProbeTarget::Nothing);
        if let Some(why) = cpu.as_ref().err().filter(|_| is_news).cloned() {
            log!(warn, "{why}; a limit without readings admits every call");
        }
        faults.cpu = cpu.err();
    }

    fn cpu_percent(&mut self, cpu: Option<&CpuUse>, now: Nanos) -> Option<f64> {
        let last = std::mem::replace(&mut self.last_cpu, cpu.map(|cpu| (cpu.time, now)));
        let CpuUse { time, allowed } = cpu?;
        let Some((earlier, at)) = last.filter(|(_, at)| *at < now) else { return Some(0.0) };
        // Not capped: a quota is enforced in slices, so one sample runs over and the next under.
        Some(100.0 * time.saturating_sub(earlier).div_duration_f64((now - at).into()) / allowed)
    }
}
