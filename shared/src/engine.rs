//! The engine: the rules in force on one machine, ready to decide calls.
//!
//! An engine never changes. [`Engine::with_rules`] makes the next one, which takes over what each
//! limit has counted, so an agent can swap them without a lock.

mod counters;
mod decision;
mod index;
mod lookup;
mod permit;
mod running;
mod saved;
mod spelling;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use counters::Counters;
pub use decision::{Decision, Refusal, Waiting};
use foldhash::{HashMap, HashSet};
use index::{Candidates, Index};
use indexmap::IndexMap;
pub use permit::Permit;
pub use running::{Active, Running, Standing};
pub use saved::{Clocks, SavedCounts};

use crate::call::{Call, Key};
use crate::limit::{Earlier, Limiter};
pub use crate::limit::{
    Host, KEEPER_TIMEOUT, KeyedBudget, KeyedLimit, MAX_TRACKED_KEYS, MAX_WAITING_CALLS, Member,
    Membership, Outcome, Remaining, SharedMember, Trouble, count_calls, pool_name, reset_digests,
};
use crate::protocol::cluster::Usage;
use crate::rule::Mode;
use crate::time::Nanos;

/// The rules in force on one machine.
#[derive(Default)]
pub struct Engine {
    /// Those in force, in name order.
    rules: Vec<Arc<Running>>,
    /// The same, and those that only keep their counts.
    versions: Vec<Arc<Running>>,
    by_name: HashMap<String, usize>,
    by_id: HashMap<String, usize>,
    index: Index,
    any_reads_body: bool,
    host: Arc<Host>,
}

impl Engine {
    /// The engine that follows this one, and has exactly these versions. A rule that has a canary
    /// comes twice, so that its stored counts, bans and breakers are there when the canary ends.
    pub fn with_rules(&self, versions: impl IntoIterator<Item = Active>, now: Nanos) -> Self {
        let mut earlier = HashMap::<&str, Earlier<&Arc<Running>>>::default();
        for running in &self.versions {
            let Earlier { stored, canary } = earlier.entry(running.id()).or_insert(Earlier::NONE);
            *if running.active().canary.is_some() { canary } else { stored } = Some(running);
        }
        let mut by_id = IndexMap::<String, [Option<Active>; 2]>::new();
        for active in versions {
            let is_canary = active.canary.is_some();
            let both = by_id.entry(active.id.clone()).or_default();
            both[usize::from(is_canary)] = Some(active);
        }
        let (mut rules, mut versions) = (Vec::new(), Vec::new());
        for (id, both) in by_id {
            // A file's rule has its name for an id, and hands its counts to the console's.
            let by_name = || earlier.get(&*both[0].as_ref()?.rule.name);
            let earlier = earlier.get(&*id).or_else(by_name).map_or(Earlier::NONE, |it| *it);
            let [stored, canary] = Running::follow(both, earlier, &self.host, now);
            let shown = canary.as_ref().or(stored.as_ref());
            rules.extend(shown.filter(|it| it.active().standing == Standing::InForce).cloned());
            versions.extend([stored, canary].into_iter().flatten());
        }
        rules.sort_by(|a, b| a.rule().name.cmp(&b.rule().name));
        let by_id: HashMap<_, _> = rules.iter().map(|rule| rule.id().to_owned()).zip(0..).collect();
        // A canary that renames its rule also answers to the stored name, which other rules list.
        let named = versions.iter().chain(&rules);
        let by_name = named.filter_map(|it| Some((it.rule().name.clone(), *by_id.get(it.id())?)));
        Self {
            by_name: by_name.collect(),
            by_id,
            index: Index::new(&rules),
            any_reads_body: rules.iter().any(|rule| rule.reads_body),
            host: self.host.clone(),
            rules,
            versions,
        }
    }

    pub fn rules(&self) -> &[Arc<Running>] {
        &self.rules
    }

    pub fn by_id(&self, id: &str) -> Option<&Arc<Running>> {
        self.by_id.get(id).map(|index| &self.rules[*index])
    }

    /// How a rule's cluster rate limits stand. A canary also spends of the stored rule's.
    pub fn usage(&self, running: &Running, now: Nanos) -> Vec<Usage> {
        let behind = self.stored_behind(running).into_iter().flat_map(|stored| stored.usage(now));
        running.usage(now).chain(behind.map(|it| Usage { is_behind_canary: true, ..it })).collect()
    }

    /// Whether any rule is about a method of this interface.
    pub fn has_interface(&self, interface: &str) -> bool {
        self.index.interfaces.contains_key(interface)
    }

    /// The strictest mode among the rules at the call's place that need its body or arguments.
    #[inline]
    pub fn reads_body(&self, call: &Call) -> Option<Mode> {
        let mut candidates = self.any_reads_body.then(Candidates::new)?;
        self.index.find(call, &self.rules, &mut candidates);
        let rules = candidates.iter().map(|it| &self.rules[it.rule as usize]);
        let readers = rules.filter(|rule| rule.reads_body && rule.passes(call.filter));
        let blocks = readers.map(|rule| rule.blocks).max()?;
        Some(if blocks { Mode::Block } else { Mode::Monitor })
    }

    /// Whether any target is at the call's place.
    pub fn has_rules_at(&self, call: &Call) -> bool {
        let mut candidates = Candidates::new();
        self.index.find(call, &self.rules, &mut candidates);
        !candidates.is_empty()
    }

    /// What the rules at the call's place read from calls. A key can come more than once.
    pub fn keys(&self, call: &Call) -> impl Iterator<Item = &Key> {
        let mut candidates = Candidates::new();
        self.index.find(call, &self.rules, &mut candidates);
        candidates.into_iter().flat_map(|it| self.rules[it.rule as usize].keys())
    }

    /// The lowest threshold of the `heap` limits that can refuse a call.
    pub fn heap_threshold_mb(&self) -> Option<u64> {
        let limiters = self.rules.iter().filter(|rule| rule.blocks).flat_map(|rule| &rule.limiters);
        limiters.filter_map(Limiter::heap_threshold_mb).min()
    }

    /// Where the machine's readings go.
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Lets limits follow the latest readings and forget idle keys. Call it several times a second.
    pub fn maintain(&self, now: Nanos) {
        for running in &self.versions {
            let is_in_force = self.by_id(running.id()).is_some_and(|it| Arc::ptr_eq(it, running));
            running.limiters.iter().for_each(|it| it.maintain(&self.host, is_in_force, now));
        }
    }

    /// This machine's part in each cluster limit, whether or not that is in force.
    pub fn members(&self) -> impl Iterator<Item = SharedMember> {
        let mut seen = HashSet::default();
        let all = self.versions.iter().flat_map(|rule| &rule.limiters).flat_map(Limiter::members);
        all.filter(move |member| seen.insert(Arc::as_ptr(member).addr()))
    }

    /// What keeps a rule's limits from doing all that they say.
    pub fn troubles<'a>(
        &'a self,
        running: &'a Running,
        now: Nanos,
    ) -> impl Iterator<Item = Trouble> + 'a {
        let named = running.rule().limits.iter().flat_map(|limit| limit.mentions().rules);
        let can_break = move |limiter: &Limiter| limiter.is_broken(now).is_some();
        let never_broken =
            named.filter(move |name| !self.resource(running, name).iter().any(can_break));
        let own = running.limiters.iter().filter_map(move |limiter| limiter.trouble(now));
        own.chain(never_broken.map(|name| Trouble::NeverBroken(name.to_owned())))
    }

    /// The stored version of a rule that runs as a canary.
    fn stored_behind(&self, running: &Running) -> Option<&Running> {
        running.active().canary.as_ref()?;
        let mut versions = self.versions.iter().map(Arc::as_ref);
        versions.find(|it| it.id() == running.id() && it.active().canary.is_none())
    }

    fn is_broken(&self, asking: &Running, name: &str, now: Nanos) -> bool {
        self.resource(asking, name).iter().any(|limiter| limiter.is_broken(now) == Some(true))
    }

    /// The limiters of the rule called `name`. A monitor must cause no refusal, so only another
    /// monitor can see it.
    fn resource(&self, asking: &Running, name: &str) -> &[Limiter] {
        let resource = self.by_name.get(name).map(|index| &self.rules[*index]);
        resource
            .filter(|resource| resource.blocks || !asking.blocks)
            .map_or(&[], |resource| &resource.limiters)
    }
}
