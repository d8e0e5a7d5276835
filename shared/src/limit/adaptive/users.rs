//! How heavy each user is, in 8 KiB however many there are: a count-min sketch of recent calls.

use super::rank::Rank;
use crate::limit::offer::KeyHash;

const COLUMNS: usize = 2_048;
/// When this many calls are counted, all counts are halved.
const MEMORY: u16 = 4_096;
/// Shares are of at least this many calls, or the first users would all look heavy.
const FEWEST_CALLS: u16 = 1 << (Rank::WEIGHTS - 1);

pub(super) struct Users {
    rows: [[u16; COLUMNS]; 2],
    calls: u16,
}

impl Default for Users {
    fn default() -> Self {
        Self { rows: [[0; COLUMNS]; 2], calls: 0 }
    }
}

impl Users {
    /// Counts a call, and returns its user's weight. The hash is keyed, so nobody can aim at a cell.
    pub fn count(&mut self, user: KeyHash) -> u8 {
        if self.calls == MEMORY {
            self.rows.as_flattened_mut().iter_mut().for_each(|count| *count /= 2);
            self.calls /= 2;
        }
        self.calls += 1;
        let [first, second] = [user, user >> 32].map(|bits| bits as usize % COLUMNS);
        let count = self.rows[0][first].min(self.rows[1][second]) + 1;
        // Raising only the cells that are too low keeps light users out of a heavy one's shadow.
        for (row, column) in self.rows.iter_mut().zip([first, second]) {
            row[column] = row[column].max(count);
        }
        let halvings = (self.calls.max(FEWEST_CALLS) / count).max(1).ilog2();
        (Rank::WEIGHTS as u8 - 1).saturating_sub(halvings as u8)
    }
}
