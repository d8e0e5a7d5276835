//! The engine: the rules in force on one machine, ready to decide calls.
//!
//! An engine never changes. [`Engine::with_rules`] makes the next one, which takes over what each
//! limit has counted, so an agent can swap them without a lock.

mod counters;
mod decision;
mod index;
mod permit;
mod running;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use counters::Counters;
pub use decision::{Decision, Refusal, Waiting};
use foldhash::HashMap;
use index::{Candidates, Index};
pub use permit::Permit;
pub use running::{Active, Running};

use crate::call::{Call, Key};
use crate::limit::Limiter;
pub use crate::limit::{
    Host, KEEPER_TIMEOUT, MAX_TRACKED_KEYS, MAX_WAITING_CALLS, Member, Membership, Outcome,
    Remaining, SharedMember, Trouble,
};
use crate::rule::Mode;
use crate::time::Nanos;

/// The rules in force on one machine.
#[derive(Default)]
pub struct Engine {
    /// In name order.
    rules: Vec<Arc<Running>>,
    by_name: HashMap<String, usize>,
    by_id: HashMap<String, usize>,
    index: Index,
    any_reads_body: bool,
    host: Arc<Host>,
}

impl Engine {
    /// The engine that follows this one, and runs exactly `rules`.
    pub fn with_rules(&self, rules: impl IntoIterator<Item = Active>, now: Nanos) -> Self {
        let mut rules: Vec<Arc<Running>> = (rules.into_iter())
            .map(|active| {
                // A file's rule has its name for an id, and hands its counts to the console's.
                let earlier = self.by_id(&active.id).or_else(|| self.by_id(&active.rule.name));
                Running::start(active, earlier, &self.host, now)
            })
            .collect();
        rules.sort_by(|a, b| a.rule().name.cmp(&b.rule().name));
        Self {
            by_name: rules.iter().map(|rule| rule.rule().name.clone()).zip(0..).collect(),
            by_id: rules.iter().map(|rule| rule.id().to_owned()).zip(0..).collect(),
            index: Index::new(&rules),
            any_reads_body: rules.iter().any(|rule| rule.reads_body),
            host: self.host.clone(),
            rules,
        }
    }

    pub fn rules(&self) -> &[Arc<Running>] {
        &self.rules
    }

    pub fn by_id(&self, id: &str) -> Option<&Arc<Running>> {
        self.by_id.get(id).map(|index| &self.rules[*index])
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

    /// What the rules at the call's place read from calls. A key can come more than once.
    pub fn keys(&self, call: &Call) -> impl Iterator<Item = &Key> {
        let mut candidates = Candidates::new();
        self.index.find(call, &self.rules, &mut candidates);
        candidates.into_iter().flat_map(|it| self.rules[it.rule as usize].rule().keys())
    }

    /// Where the machine's readings go.
    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Lets limits follow the latest readings and forget idle keys. Call it several times a second.
    pub fn maintain(&self, now: Nanos) {
        for limiter in self.rules.iter().flat_map(|rule| &rule.limiters) {
            limiter.maintain(&self.host, now);
        }
    }

    /// This machine's part in each cluster limit.
    pub fn members(&self) -> impl Iterator<Item = SharedMember> {
        self.rules.iter().flat_map(|rule| &rule.limiters).filter_map(Limiter::member)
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
