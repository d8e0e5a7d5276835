//! Measures one process.

use std::path::Path;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::cgroup::{self, CpuUse};

/// A quota or CPU set can change while the process runs, but seldom does.
const SAMPLES_BETWEEN_QUOTA_READS: u32 = 8;

#[derive(Default)]
pub(super) struct ProcessProbe {
    system: Option<System>,
    /// Once the process has ended, its number may go to a stranger that started later.
    started: Option<u64>,
    allowed_cpus: Option<Result<f64, String>>,
    samples: u32,
}

impl ProcessProbe {
    /// Resident memory in bytes, and CPU use. `cpus` is how many it may use, if that is given.
    pub fn measure(
        &mut self,
        pid: u32,
        cpus: Option<f64>,
    ) -> (Result<u64, String>, Result<CpuUse, String>) {
        let Some((memory, time)) = self.read(Pid::from_u32(pid)) else {
            let why = format!("process {pid} is not running, or cannot be read");
            return (Err(why.clone()), Err(why));
        };
        if self.samples.is_multiple_of(SAMPLES_BETWEEN_QUOTA_READS) {
            self.allowed_cpus = None;
        }
        self.samples = self.samples.wrapping_add(1);
        let find = || cpus.map_or_else(|| cgroup::cpus_allowed_to(Path::new("/proc"), pid), Ok);
        let allowed = self.allowed_cpus.get_or_insert_with(find).clone();
        (Ok(memory), allowed.map(|allowed| CpuUse { time, allowed }))
    }

    fn read(&mut self, pid: Pid) -> Option<(u64, Duration)> {
        self.system = self.system.take().or_else(|| System::new().ok());
        let wanted = ProcessRefreshKind::nothing().with_memory().with_cpu().without_tasks();
        let system = self.system.as_mut()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
        let process =
            system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie)?;
        let is_ours = *self.started.get_or_insert(process.start_time()) == process.start_time();
        is_ours.then(|| (process.memory(), Duration::from_millis(process.accumulated_cpu_time())))
    }
}
