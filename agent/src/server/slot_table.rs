//! The connections that hold a slot, and the order in which they can be evicted.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use tidegate_shared::time::Nanos;
use tokio::sync::Notify;

/// A handshake and a head from far away can take this long.
const FIRST_REQUEST: Nanos = Nanos::seconds(2);
/// A spare connection's answers are short, so a call that outlasts this is not being read.
const SPARE_CALL: Nanos = Nanos::millis(200);

/// How many connections a group may have.
#[derive(Clone, Copy)]
pub enum Cap {
    /// At most so many.
    Connections(usize),
    /// The same, and half of the files at most, since each can need another for the service.
    Proxied(usize),
    /// A few outside the budgets, on which a listener answers 503 and its health routes.
    Spare,
}

/// The slots of one listener, or of the connections to the service.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SlotGroup(pub(super) usize);

#[derive(Clone, Copy)]
pub(super) struct Files {
    pub all: usize,
    /// For each listener, besides those.
    pub spare: usize,
}

#[derive(Default)]
pub(super) struct SlotTable {
    pub groups: Vec<(Cap, HashMap<u64, Arc<SlotState>>)>,
    pub last_id: u64,
    /// A search of a large table that found nothing is not made again at once.
    pub futile_until: Nanos,
}

pub(super) struct SlotState {
    pub id: u64,
    pub usage: Mutex<SlotUsage>,
    /// Closes the connection, or declines to.
    pub close: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
    pub alert: Notify,
}

#[derive(Clone, Copy)]
pub(super) struct SlotUsage {
    pub group: SlotGroup,
    pub bytes: usize,
    pub is_spare: bool,
    pub is_closed: bool,
    pub calls: usize,
    /// When it last became idle, or stopped being so.
    pub since: Nanos,
    pub stage: ConnectionStage,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum ConnectionStage {
    Silent,
    /// It has sent bytes, but no whole request yet.
    Opening,
    Used,
}

impl SlotTable {
    pub fn files(&self) -> usize {
        self.groups.iter().filter(|(cap, _)| !cap.is_spare()).map(|(_, all)| all.len()).sum()
    }

    pub fn spare_groups(&self) -> usize {
        self.groups.iter().filter(|(cap, _)| cap.is_spare()).count()
    }
}

impl SlotUsage {
    /// Its turn to be evicted, if it can be.
    pub fn rank(&self, now: Nanos) -> Option<(u8, Nanos)> {
        let age = now - self.since;
        let class = match self.stage {
            _ if self.calls > 0 && !(self.is_spare && age > SPARE_CALL) => return None,
            _ if self.is_spare => 0,
            ConnectionStage::Silent => 0,
            ConnectionStage::Opening if age > FIRST_REQUEST => 0,
            ConnectionStage::Used => 1,
            ConnectionStage::Opening => 2,
        };
        Some((class, self.since))
    }
}

impl Cap {
    pub(super) fn is_spare(self) -> bool {
        matches!(self, Self::Spare)
    }

    pub(super) fn connections(self, files: Files) -> usize {
        match self {
            Self::Connections(most) => most,
            Self::Proxied(most) => most.min(files.all / 2),
            Self::Spare => files.spare,
        }
    }
}
