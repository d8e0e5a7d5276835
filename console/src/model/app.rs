//! An app as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidegate_shared::digest::AppKey;
use tidegate_shared::keeper::Saved;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::{Action, Rule};

use super::error::{Error, Result};
use super::resets::Resets;
use super::rule::StoredRule;
use super::secret::{NewToken, digest, random_id, random_secret};

/// An app's stored state at one moment. A write edits a copy, stores the difference and then
/// publishes the copy, so reads and pushes never wait for the database, nor fail with it.
#[derive(Debug, Clone)]
pub(crate) struct App {
    pub name: String,
    /// Tells it from earlier apps of its name. It may be empty for the first.
    pub id: String,
    /// For digests of clients' values. It derives from the console's secret, and is never stored.
    pub key: AppKey,
    /// The id of its latest change's event. A write is stored only over the version that it began from.
    pub version: i64,
    /// By id.
    pub rules: BTreeMap<String, Arc<StoredRule>>,
    /// Saved actions by name.
    pub behaviors: BTreeMap<String, Arc<Action>>,
    /// By id.
    pub tokens: BTreeMap<String, AgentToken>,
    /// Over all its rules and canaries.
    pub switch: Switch,
    pub applied: Arc<Marks>,
    pub resets: Resets,
}

/// By name: a fingerprint of what a rules file last said. Anything else was done by hand.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marks {
    pub rules: BTreeMap<String, String>,
    pub behaviors: BTreeMap<String, String>,
    /// By rule name. They are apart from the rule, since a file may leave them out.
    pub label_settings: BTreeMap<String, String>,
    /// To a pipeline an import is an edit by hand, and to the next import it is not. So from the
    /// first import on, these marks count imports too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_imports: Option<Box<Marks>>,
}

impl Marks {
    pub fn of_any_file(&self) -> &Self {
        self.with_imports.as_deref().unwrap_or(self)
    }
}

/// A token that opens an app's push channel.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct AgentToken {
    pub id: String,
    pub digest: String,
    pub author: String,
    pub created_at: Timestamp,
}

/// A budget, with what names its pool.
pub(crate) struct SavedBudget {
    pub rule: String,
    pub pool: String,
    pub budget: Saved,
}

/// Its key is random, so that none is ever one that can be guessed.
impl Default for App {
    fn default() -> Self {
        let (name, id, version, rules, behaviors, tokens, switch, applied, resets) =
            Default::default();
        let key = AppKey(rand::random());
        Self { name, id, key, version, rules, behaviors, tokens, switch, applied, resets }
    }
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

    /// The stored rules that depend on each name.
    pub fn dependents(&self) -> BTreeMap<&str, Vec<&StoredRule>> {
        let mut dependents = BTreeMap::<_, Vec<_>>::new();
        for stored in self.rules.values() {
            for name in BTreeSet::from_iter(stored.rule.iter().flat_map(Rule::dependencies)) {
                dependents.entry(name).or_default().push(&**stored);
            }
        }
        dependents
    }

    /// Whether agents would get the same snapshots from both.
    pub fn pushes_the_same_as(&self, other: &Self) -> bool {
        let same = |(a, b): (&Arc<StoredRule>, &Arc<StoredRule>)| {
            Arc::ptr_eq(a, b)
                || (&a.id, &a.revision, &a.base, &a.bases, &a.settings)
                    == (&b.id, &b.revision, &b.base, &b.bases, &b.settings)
        };
        self.behaviors == other.behaviors
            && self.switch == other.switch
            && self.resets == other.resets
            && self.rules.len() == other.rules.len()
            && self.rules.values().zip(other.rules.values()).all(same)
    }
}
