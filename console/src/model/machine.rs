//! A machine as it is stored.

use jiff::Timestamp;
use tidegate_shared::file::Labels;

const MAX_FORMER_LABELS: usize = 8;

/// What is remembered of a machine while it is away.
#[derive(Clone, Default)]
pub(crate) struct MachineRecord {
    pub name: String,
    pub labels: Labels,
    /// Oldest first, each with the microsecond at which it came back with others.
    pub former_labels: Vec<(u64, Labels)>,
    pub version: String,
    /// The agent token that it last connected with. Empty if that is unknown.
    pub token_id: String,
    pub last_seen: Timestamp,
}

impl MachineRecord {
    /// Takes over the history of the record that this one replaces.
    pub fn succeed(&mut self, earlier: &Self) {
        self.former_labels = earlier.former_labels.clone();
        if self.labels != earlier.labels {
            let until = self.last_seen.as_microsecond().unsigned_abs();
            self.former_labels.push((until, earlier.labels.clone()));
            self.former_labels.drain(..self.former_labels.len().saturating_sub(MAX_FORMER_LABELS));
        }
    }

    pub fn labels_at(&self, microsecond: u64) -> &Labels {
        let former = self.former_labels.iter().find(|(until, _)| microsecond < *until);
        former.map_or(&self.labels, |(_, labels)| labels)
    }
}
