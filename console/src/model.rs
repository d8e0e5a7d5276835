//! What the database holds, as plain values.

mod account;
mod canary;
mod canary_limits;
pub(crate) mod error;
mod event;
pub(crate) mod secret;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidegate_shared::file::Entry;
use tidegate_shared::keeper::Saved;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::{Action, Rule};

pub(crate) use self::account::{Access, Account, Role, Scope, Topic, Webhook};
pub(crate) use self::canary::{CanaryKey, CanaryRecord, Ending, Judged, Weight};
pub(crate) use self::canary_limits::{Guard, Terms};
use self::error::{Error, Result};
pub(crate) use self::event::{ChangeMark, Deed, Event};
use self::secret::{NewToken, digest, random_id, random_secret};

/// An app's stored state at one moment. A write edits a copy, stores the difference and then
/// publishes the copy, so reads and pushes never wait for the database, nor fail with it.
#[derive(Debug, Clone, Default)]
pub(crate) struct App {
    pub name: String,
    /// Random for each write. A write is stored only over the version that it began from.
    pub version: String,
    /// By id.
    pub rules: BTreeMap<String, Arc<StoredRule>>,
    /// Saved actions by name.
    pub behaviors: BTreeMap<String, Arc<Action>>,
    /// By id.
    pub tokens: BTreeMap<String, AgentToken>,
    /// Over all its rules and canaries.
    pub switch: Switch,
    pub applied: Arc<Marks>,
}

/// By name: a fingerprint of what a rules file last said. Anything else was done by hand.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marks {
    pub rules: BTreeMap<String, String>,
    pub behaviors: BTreeMap<String, String>,
}

/// A rule, with where it is switched on.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct StoredRule {
    pub id: String,
    pub name: String,
    pub revision: String,
    /// None for a rule that is only a canary.
    pub rule: Option<Rule>,
    /// The size of `rule` as JSON.
    pub bytes: usize,
    /// The setting of machines that have none of their own.
    pub enabled: bool,
    /// Machines' own settings.
    pub machines: BTreeMap<String, bool>,
    /// A canary runs only while its machine's base stays the one that it was made against.
    pub base: String,
    /// Machines' own bases. Only a new `base` may clear one: falling back to the old `base` would
    /// revive an ended canary on an agent that was away.
    pub bases: BTreeMap<String, String>,
    pub canaries: BTreeMap<CanaryKey, CanaryRecord>,
}

/// A version of a rule that was once submitted.
#[derive(Debug, Clone)]
pub(crate) struct Revision {
    pub revision: String,
    pub rule: Rule,
    pub author: String,
    pub at: Timestamp,
}

/// A token that opens an app's push channel.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct AgentToken {
    pub id: String,
    pub digest: String,
    pub author: String,
    pub created_at: Timestamp,
}

/// What is remembered of a machine while it is away.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct MachineRecord {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub version: String,
    pub last_seen: Timestamp,
}

/// A budget, with what names its pool.
pub(crate) struct SavedBudget {
    pub rule: String,
    pub pool: String,
    pub budget: Saved,
}

impl App {
    /// Adds an agent token. The others stay valid, so that rotation has no gap.
    pub fn add_token(&mut self, author: &str) -> NewToken {
        let (id, token) = (random_id(), random_secret());
        let (author, created_at) = (author.to_owned(), Timestamp::now());
        let stored = AgentToken { id: id.clone(), digest: digest(&token), author, created_at };
        self.tokens.insert(id.clone(), stored);
        NewToken { id, token }
    }

    pub fn rule(&self, id: &str) -> Result<&Arc<StoredRule>> {
        self.rules.get(id).ok_or_else(|| Error::not_found("rule", id))
    }

    pub fn rule_mut(&mut self, id: &str) -> Result<&mut StoredRule> {
        self.rules.get_mut(id).map(Arc::make_mut).ok_or_else(|| Error::not_found("rule", id))
    }

    /// The stored rules that answer with a behaviour, with their ids.
    pub fn users_of(&self, behavior: &str) -> impl Iterator<Item = (&String, &Rule)> {
        let rules = self.rules.iter().filter_map(|(id, stored)| Some((id, stored.rule.as_ref()?)));
        rules.filter(move |(_, rule)| rule.behavior() == Some(behavior))
    }

    /// Whether agents would get the same snapshots from both.
    pub fn pushes_the_same_as(&self, other: &Self) -> bool {
        let same = |(a, b): (&Arc<StoredRule>, &Arc<StoredRule>)| {
            Arc::ptr_eq(a, b) || (a.runs_the_same_as(b) && a.bases == b.bases)
        };
        self.behaviors == other.behaviors
            && self.switch == other.switch
            && self.rules.len() == other.rules.len()
            && self.rules.values().zip(other.rules.values()).all(same)
    }
}

impl StoredRule {
    /// A new rule: disabled, and with no content yet.
    pub fn named(name: &str) -> Self {
        Self {
            id: random_id(),
            name: name.to_owned(),
            revision: random_id(),
            rule: None,
            bytes: 0,
            enabled: false,
            machines: BTreeMap::new(),
            base: random_id(),
            bases: BTreeMap::new(),
            canaries: BTreeMap::new(),
        }
    }

    /// The rule as a rules file has it, unless it is only a canary.
    pub fn entry(&self) -> Option<Entry> {
        Some(Entry { enabled: self.enabled, rule: self.rule.clone()? })
    }

    /// Makes `rule` the new revision, which ends every canary.
    pub fn revise(&mut self, rule: Rule, now: Timestamp, why: impl Fn(&CanaryKey) -> Ending) {
        self.name = rule.name.clone();
        self.revision = random_id();
        self.bytes = rule.to_json().to_string().len();
        self.rule = Some(rule);
        self.end_canaries(now, why);
    }

    pub fn enabled_on(&self, machine: &str) -> bool {
        self.machines.get(machine).copied().unwrap_or(self.enabled)
    }

    pub fn enabled_anywhere(&self) -> bool {
        self.enabled || self.machines.values().any(|&enabled| enabled)
    }

    /// Whether it is enabled anywhere, and not past its time.
    pub fn is_in_force(&self) -> bool {
        let now = std::time::SystemTime::now();
        self.enabled_anywhere() && !self.rule.as_ref().is_some_and(|rule| rule.has_expired(now))
    }

    pub fn base_on(&self, machine: &str) -> &str {
        self.bases.get(machine).unwrap_or(&self.base)
    }

    /// Sets the switch for all machines, which clears their own settings.
    pub fn switch_all(&mut self, enabled: bool) {
        self.enabled = enabled;
        self.machines.clear();
    }

    fn runs_the_same_as(&self, other: &Self) -> bool {
        (&self.id, &self.revision, &self.base, self.enabled, &self.machines)
            == (&other.id, &other.revision, &other.base, other.enabled, &other.machines)
    }
}
