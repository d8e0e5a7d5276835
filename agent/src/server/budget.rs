//! A process's one budget of memory, and its one of open files.
//!
//! Memory is charged by what each buffer can come to hold, not measured. An allocator keeps freed
//! pages, so a measure could stay high long after a flood, and go on refusing calls.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::slot_table::{Files, SlotTable};

/// Bounds a message's head, and each buffer that a body passes through.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;
pub(crate) const MAX_HEADERS: usize = 1_024;
/// What the sender on an HTTP/2 stream may be ahead of us.
pub(crate) const STREAM_WINDOW: u32 = 256 << 10;
/// An open connection, with its smallest buffers.
pub(super) const CONNECTION_BYTES: usize = 24 << 10;
/// What TLS adds to it, and what HTTP/2 does.
pub(super) const LAYER_BYTES: usize = 32 << 10;
/// An open call, with a small body each way.
pub(super) const CALL_BYTES: usize = 16 << 10;
/// The buffers on both sides of a body whose receiver is slower than its sender.
pub(super) const HELD_UP_BYTES: usize = 384 << 10;
const MOST_BY_DEFAULT: u64 = 1 << 30;

/// What connections and calls may take.
pub struct ResourceBudget {
    memory: usize,
    used: AtomicUsize,
    /// The part of `used` that is for calls which wait, and for bodies that are kept.
    waiting: AtomicUsize,
    /// What the program needs besides connections.
    own_files: usize,
    pub(super) table: Mutex<SlotTable>,
}

impl ResourceBudget {
    /// Raises the limit on open files as far as it may. With no `memory`, it takes a third of what
    /// the process may use, and 1 GiB at most.
    pub fn new(memory: Option<usize>, own_files: usize) -> Self {
        let _best_effort = rlimit::increase_nofile_limit(u64::MAX);
        Self {
            memory: memory.unwrap_or_else(|| (memory_cap() / 3).min(MOST_BY_DEFAULT) as usize),
            used: 0.into(),
            waiting: 0.into(),
            own_files,
            table: Mutex::default(),
        }
    }

    /// The bytes that are charged, and the most that may be.
    pub(crate) fn memory(&self) -> (usize, usize) {
        (self.used.load(Relaxed), self.memory)
    }

    /// The files that connections have, and the most that they may.
    pub(crate) fn files(&self) -> (usize, usize) {
        let table = self.table.lock();
        (table.files(), self.files_allowed(&table).all)
    }

    /// The limit is read each time, since `prlimit` can change it.
    pub(super) fn files_allowed(&self, table: &SlotTable) -> Files {
        let limit = file_limit();
        let spare = (limit / 32).clamp(4, 32);
        let all = limit.saturating_sub(self.own_files + spare * table.spare_groups());
        Files { all: all.max(limit / 4), spare }
    }

    pub(super) fn fits(&self, bytes: usize) -> bool {
        self.used.load(Relaxed) + bytes <= self.memory
    }

    /// A queue on one route must leave memory for the others.
    pub(super) fn waiting_fits(&self) -> bool {
        self.waiting.load(Relaxed) <= self.memory / 4
    }

    /// Calls that were admitted small have since grown far past the budget.
    pub(super) fn is_exhausted(&self) -> bool {
        self.used.load(Relaxed) > self.memory + self.memory / 2
    }

    pub(super) fn recharge(&self, from: usize, to: usize) {
        shift(&self.used, from, to);
    }

    pub(super) fn recharge_waiting(&self, from: usize, to: usize) {
        shift(&self.waiting, from, to);
    }
}

fn shift(total: &AtomicUsize, from: usize, to: usize) {
    if from != to {
        total.fetch_add(to.wrapping_sub(from), Relaxed);
    }
}

fn memory_cap() -> u64 {
    let of_cgroup = || {
        let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
        Some(system.process(pid)?.cgroup_limits()?.total_memory)
    };
    let caps = of_cgroup().into_iter();
    #[cfg(unix)]
    let caps = caps.chain(
        [rlimit::Resource::AS, rlimit::Resource::DATA].iter().filter_map(|it| it.get_soft().ok()),
    );
    caps.min().unwrap_or(u64::MAX)
}

fn file_limit() -> usize {
    #[cfg(unix)]
    if let Ok(limit) = rlimit::Resource::NOFILE.get_soft() {
        return limit.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}
