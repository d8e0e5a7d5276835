//! The order in which calls get a place.

use crate::rule::Priority;

/// A call's priority, and then how heavy its user is. The lowest gets a place first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u8);

impl Rank {
    /// Each weight sends twice the share of calls that the one before does.
    pub const WEIGHTS: usize = 10;
    pub const PRIORITIES: [Priority; 4] =
        [Priority::Critical, Priority::High, Priority::Normal, Priority::Low];
    pub const COUNT: usize = Self::PRIORITIES.len() * Self::WEIGHTS;
    pub const GROUPS: usize = Self::PRIORITIES.len() * 2;

    pub fn of(priority: Priority) -> Self {
        Self(priority as u8 * Self::WEIGHTS as u8)
    }

    pub fn weighing(self, weight: u8) -> Self {
        Self(self.0 + weight)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn priority(self) -> Priority {
        Self::PRIORITIES[self.index() / Self::WEIGHTS]
    }

    /// Calls that are shed together, and so may cost the service more or less than the others do:
    /// each priority's heavy users, and the rest of it.
    pub fn group(self) -> usize {
        self.priority() as usize * 2
            + usize::from(self.index() % Self::WEIGHTS >= Self::WEIGHTS - 3)
    }
}
