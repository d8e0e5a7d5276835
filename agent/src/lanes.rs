//! Each thread's lanes, to the methods that it has called.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use tidegate_shared::call::{Call, MethodCall};
use tidegate_shared::engine::{Engine, Lane};

const SLOTS: usize = 128;
/// A thread that has called more methods than this forgets the ones that are not in a slot.
const MAX_DISPLACED: usize = 4_096;

/// A method's whole name, hashed with its agent's own seed.
pub(crate) type NameHash = u64;

type Named = Box<(NameHash, Lane)>;

thread_local! {
    /// Each name has one slot, so that finding its lane takes no search.
    static SEATED: [Cell<Option<Named>>; SLOTS] = const { [const { Cell::new(None) }; SLOTS] };
    /// Those whose slot another name has taken since.
    static DISPLACED: RefCell<HashMap<NameHash, Named>> = RefCell::default();
}

/// Runs `work` on this thread's lane, if it has one from the engine with that serial.
#[inline(always)]
pub(crate) fn if_open<R>(
    name: NameHash,
    serial: u64,
    work: impl FnOnce(&mut Lane) -> R,
) -> Option<R> {
    // Taken out and put back, since `work` would not be inlined inside a thread-local's closure.
    let mut named = match swap(name, None) {
        Some(named) if named.0 == name => named,
        other => recall(name, other)?,
    };
    if named.1.serial() != serial {
        return None;
    }
    let result = work(&mut named.1);
    swap(name, Some(named));
    Some(result)
}

/// Gives this thread a new lane to a method, unless the thread is ending.
#[cold]
pub(crate) fn open(name: NameHash, method: MethodCall, engine: &Engine) {
    swap(name, Some(Box::new((name, engine.lane(&Call::method(method))))));
}

#[inline(always)]
fn swap(name: NameHash, named: Option<Named>) -> Option<Named> {
    SEATED.try_with(|slots| slots[name as usize % SLOTS].replace(named)).ok()?
}

#[cold]
fn recall(name: NameHash, in_its_slot: Option<Named>) -> Option<Named> {
    let recalled = DISPLACED.try_with(|displaced| {
        let mut displaced = displaced.borrow_mut();
        let own = displaced.remove(&name);
        if displaced.len() == MAX_DISPLACED {
            displaced.clear();
        }
        displaced.extend(in_its_slot.map(|other| (other.0, other)));
        own
    });
    recalled.ok()?
}
