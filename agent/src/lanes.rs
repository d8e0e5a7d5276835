//! Each thread's lanes, to the methods that it has called.

use std::cell::RefCell;

use foldhash::HashMap;
use tidegate_shared::call::{Call, MethodCall};
use tidegate_shared::engine::{Engine, Lane};

const SLOTS: usize = 128;
/// A thread that has called more methods than this forgets the ones that are not in a slot.
const MAX_DISPLACED: usize = 4_096;

/// A method's whole name, hashed with its agent's own seed.
pub(crate) type NameHash = u64;

type Named = Box<(NameHash, Lane)>;

struct Lanes {
    /// Each name has one slot, so that finding its lane takes no search.
    slots: [Option<Named>; SLOTS],
    /// Those whose slot another name has taken since.
    displaced: Option<HashMap<NameHash, Named>>,
}

thread_local! {
    static LANES: RefCell<Lanes> =
        const { RefCell::new(Lanes { slots: [const { None }; SLOTS], displaced: None }) };
}

/// Runs `work` on this thread's lane, if it has one from the engine with that serial.
#[inline(always)]
pub(crate) fn if_open<R>(
    name: NameHash,
    serial: u64,
    work: impl FnOnce(&mut Lane) -> R,
) -> Option<R> {
    let found = LANES.try_with(
        #[inline(always)]
        |lanes| {
            let mut lanes = lanes.try_borrow_mut().ok()?;
            let lane = lanes.find(name)?;
            if lane.serial() == serial { Some(work(lane)) } else { None }
        },
    );
    found.ok().flatten()
}

/// Gives this thread a new lane to a method, unless the thread is ending.
#[cold]
pub(crate) fn open(name: NameHash, method: MethodCall, engine: &Engine) {
    let lane = Box::new((name, engine.lane(&Call::method(method))));
    let _thread_is_ending = LANES.try_with(|lanes| lanes.borrow_mut().seat(lane));
}

impl Lanes {
    #[inline(always)]
    fn find(&mut self, name: NameHash) -> Option<&mut Lane> {
        let slot = name as usize % SLOTS;
        if self.slots[slot].as_ref().is_none_or(|named| named.0 != name) {
            self.recall(name)?;
        }
        Some(&mut self.slots[slot].as_mut()?.1)
    }

    #[cold]
    fn recall(&mut self, name: NameHash) -> Option<()> {
        let named = self.displaced.as_mut()?.remove(&name)?;
        self.seat(named);
        Some(())
    }

    fn seat(&mut self, named: Named) {
        let name = named.0;
        let earlier = self.slots[name as usize % SLOTS].replace(named);
        if let Some(other) = earlier.filter(|earlier| earlier.0 != name) {
            let displaced = self.displaced.get_or_insert_default();
            if displaced.len() == MAX_DISPLACED {
                displaced.clear();
            }
            displaced.insert(other.0, other);
        }
    }
}
