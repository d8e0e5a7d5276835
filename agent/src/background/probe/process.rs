//! Measures one process.

use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::cgroup;
use super::measure::{CpuUse, Measured};

/// A quota or CPU set can change while the process runs, but seldom does.
const SAMPLES_BETWEEN_QUOTA_READS: u32 = 8;

pub(super) struct ProcessProbe {
    pid: u32,
    system: Option<System>,
    /// Once the process has ended, its number may go to a stranger that started later.
    started: Option<u64>,
    allowed_cpus: f64,
    samples: u32,
}

impl ProcessProbe {
    pub fn new(pid: u32) -> Self {
        Self { pid, system: System::new().ok(), started: None, allowed_cpus: 1.0, samples: 0 }
    }

    /// Resident memory in bytes, and CPU use.
    pub fn measure(&mut self) -> (Measured<u64>, Measured<CpuUse>) {
        let Some((memory, time)) = self.read() else {
            let why = format!("process {} is not running, or cannot be read", self.pid);
            return (Err(why.clone()), Err(why));
        };
        if self.samples.is_multiple_of(SAMPLES_BETWEEN_QUOTA_READS) {
            self.allowed_cpus = cgroup::cpus_allowed_to(self.pid);
        }
        self.samples = self.samples.wrapping_add(1);
        (Ok(memory), Ok(CpuUse { time, allowed: self.allowed_cpus }))
    }

    fn read(&mut self) -> Option<(u64, Duration)> {
        let pid = Pid::from_u32(self.pid);
        let wanted = ProcessRefreshKind::nothing().with_memory().with_cpu().without_tasks();
        let system = self.system.as_mut()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let process =
            system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie)?;
        let is_ours = *self.started.get_or_insert(process.start_time()) == process.start_time();
        is_ours.then(|| (process.memory(), Duration::from_millis(process.accumulated_cpu_time())))
    }
}
