//! Each thread's lanes, to the methods that it has called.

use std::cell::RefCell;

use hashbrown::HashTable;
use tidegate_shared::call::{Call, MethodCall};
use tidegate_shared::engine::Lane;

use crate::core::Core;

/// A thread that has called more methods than this starts afresh.
const MAX_LANES: usize = 4_096;

/// A method's whole name, hashed with its agent's own seed.
pub(crate) type NameHash = u64;

thread_local! {
    static LANES: RefCell<HashTable<(NameHash, Lane)>> = const { RefCell::new(HashTable::new()) };
}

/// Runs `work` on this thread's lane, if it has one from the engine with that serial.
#[inline(always)]
pub(crate) fn if_open<R>(
    name: NameHash,
    serial: u64,
    work: impl FnOnce(&mut Lane) -> R,
) -> Option<R> {
    let found = LANES.try_with(|lanes| {
        let mut lanes = lanes.try_borrow_mut().ok()?;
        let (_, lane) = lanes.find_mut(name, |(own, _)| *own == name)?;
        (lane.serial() == serial).then(|| work(lane))
    });
    found.ok().flatten()
}

/// Gives this thread a new lane to a method, unless the thread is ending.
#[cold]
pub(crate) fn open(name: NameHash, method: MethodCall, core: &Core) {
    let _thread_is_ending = LANES.try_with(|lanes| {
        let lane = core.engine.load().lane(&Call::method(method));
        let mut lanes = lanes.borrow_mut();
        if lanes.len() == MAX_LANES {
            lanes.clear();
        }
        lanes.entry(name, |(own, _)| *own == name, |(own, _)| *own).insert((name, lane));
    });
}
