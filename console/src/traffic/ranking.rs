//! The busiest and most refused of some names, however many there are.

use std::cmp::Reverse;

use tidegate_shared::protocol::Busy;

use super::series::Step;

/// An agent names its 20 busiest, and then its 10 most refused.
pub(crate) const LONGEST_FROM_AN_AGENT: usize = 20;
const KEPT_BUSIEST: usize = 30;
const KEPT_MOST_REFUSED: usize = 10;
const MAX_NAME_BYTES: usize = 400;
/// What an allocator adds to each name.
const NAME_OVERHEAD: usize = 16;

/// In name order.
#[derive(Default)]
pub(crate) struct Ranking(Vec<Busy>);

impl Ranking {
    /// Reads an agent's list, which may be of any length and hold anything.
    /// A series copies what it keeps, so the list's spare room is not held.
    pub fn of(mut list: Vec<Busy>) -> Self {
        list.truncate(KEPT_BUSIEST + KEPT_MOST_REFUSED);
        list.retain(|busy| busy.calls > 0);
        for busy in &mut list {
            busy.name.truncate(busy.name.floor_char_boundary(MAX_NAME_BYTES));
            busy.refused = busy.refused.min(busy.calls);
        }
        Self::summed(list)
    }

    /// Adds rankings up, and forgets no name.
    pub fn sum<'a>(rankings: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::summed(rankings.into_iter().flat_map(Self::all).cloned().collect())
    }

    fn summed(mut list: Vec<Busy>) -> Self {
        list.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        list.dedup_by(|busy, kept| {
            let is_repeated = busy.name == kept.name;
            if is_repeated {
                add(kept, busy);
            }
            is_repeated
        });
        Self(list)
    }

    pub fn all(&self) -> &[Busy] {
        &self.0
    }

    /// None if it does not list the name.
    pub fn calls(&self, name: &str) -> Option<u64> {
        let index = self.0.binary_search_by(|busy| busy.name.as_str().cmp(name)).ok()?;
        self.0.get(index).map(|busy| busy.calls)
    }

    /// The names that are highest by some count, without those for which it is zero.
    pub fn top(&self, most: usize, count: impl Fn(&Busy) -> u64) -> Vec<Busy> {
        let mut ranked = Vec::from_iter(self.0.iter().filter(|busy| count(busy) > 0));
        ranked.sort_by_key(|busy| Reverse(count(busy)));
        ranked.into_iter().take(most).cloned().collect()
    }
}

impl Step for Ranking {
    fn merge(&mut self, other: &Self) {
        if self.0.is_empty() {
            self.0 = other.0.clone();
            return;
        }
        for busy in &other.0 {
            match self.0.binary_search_by(|held| held.name.cmp(&busy.name)) {
                Ok(index) => add(&mut self.0[index], busy),
                Err(index) => self.0.insert(index, busy.clone()),
            }
        }
        if self.0.len() > KEPT_BUSIEST + KEPT_MOST_REFUSED {
            self.0.sort_by_key(|busy| Reverse(busy.calls));
            self.0[KEPT_BUSIEST..].sort_by_key(|busy| Reverse(busy.refused));
            self.0.truncate(KEPT_BUSIEST + KEPT_MOST_REFUSED);
            self.0.sort_by(|a, b| a.name.cmp(&b.name));
        }
        self.0.shrink_to_fit();
    }

    fn heap_bytes(&self) -> usize {
        self.0.iter().map(|busy| size_of::<Busy>() + busy.name.len() + NAME_OVERHEAD).sum()
    }
}

fn add(held: &mut Busy, more: &Busy) {
    held.calls = held.calls.saturating_add(more.calls);
    held.refused = held.refused.saturating_add(more.refused);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(name: &str, calls: u64, refused: u64) -> Busy {
        Busy { name: name.to_owned(), calls, refused }
    }

    #[test]
    fn an_agent_s_list_is_put_in_order_and_kept_without_its_excess() {
        let (long, cut) = ("€".repeat(9_000), "€".repeat(133));
        let mut list = vec![busy("b", 1, 7), busy(&long, 2, 0), busy("a", 0, 0), busy("b", 3, 1)];
        list.resize(9_000, busy(&cut, 1, 0));
        let mut kept = Ranking::default();
        kept.merge(&Ranking::of(list));
        assert_eq!(kept.all(), [busy("b", 4, 2), busy(&cut, 38, 0)]);
        assert_eq!((kept.0.capacity(), kept.0[1].name.capacity()), (2, cut.len()));
    }

    #[test]
    fn the_busiest_and_most_refused_outlast_a_thousand_machines_worth_of_other_names() {
        let mut ranking = Ranking::default();
        for machine in 0..1_000 {
            let mut list = vec![busy("busy", 9, 0), busy("refused", 1, 1)];
            list.extend((0..28).map(|n| busy(&format!("{machine}.{n}"), 5, 0)));
            ranking.merge(&Ranking::of(list));
        }
        assert_eq!(ranking.all().len(), KEPT_BUSIEST + KEPT_MOST_REFUSED);
        assert_eq!(ranking.top(1, |it| it.calls), [busy("busy", 9_000, 0)]);
        assert_eq!(ranking.top(9, |it| it.refused), [busy("refused", 1_000, 1_000)]);
    }
}
