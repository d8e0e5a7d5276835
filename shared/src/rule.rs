//! The rule model. One JSON shape serves the API, the database and the wire.

mod accepts;
mod action;
mod call_type;
mod condition;
mod doubt;
mod explain;
pub mod fields;
mod headers;
mod limit;
mod lookalike;
mod problem;
pub(crate) mod read;
mod sentence;
mod slips;
mod target;
#[cfg(test)]
mod tests;
mod wording;

use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use action::{Action, DEFAULT_JSON_BODY, DEFAULT_XML_BODY, check_behavior_name};
pub use call_type::CallType;
pub use condition::{Condition, Operator, Relation};
use fields::value::RuleContext;
pub use fields::value::{Mentions, Percent};
pub use headers::{Headers, MAX_HEADERS_BYTES};
pub use limit::*;
pub use lookalike::Lookalike;
pub use problem::{Problem, Problems};
pub use read::{MAX_ITEMS, MAX_RULE_BYTES, MAX_WHOLE, check_name, nearest_name};
use read::{Object, Origin, check_text, is_default, words};
pub(crate) use target::COMMON_METHODS;
pub use target::Target;
pub use wording::{duration_in_words, with_commas};

pub use crate::call::{Key, Place, split_signature};

pub const MAX_RULES: usize = 10_000;
pub const MAX_BEHAVIORS: usize = 1_000;
/// What an app's regexes may compile to. A few characters can take megabytes, in every agent.
pub const MAX_APP_REGEX_BYTES: usize = 64 << 20;
const MAX_TARGETS: usize = 100;
const MAX_LIMITS: usize = 16;

/// A valid rule. Cloning is cheap, and serialising leaves out every field at its default.
///
/// Its compiled paths, sets and regexes can take a hundred times its text. Only [`Rule::from_json`]
/// keeps them. After any other reader, each is compiled again if a call is ever tested against it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Rule(Arc<Definition>);

/// The fields of a [`Rule`].
#[derive(Debug, PartialEq, Serialize)]
pub struct Definition {
    /// Unique in its app.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(rename = "type")]
    pub call_type: CallType,
    /// A call matches if any of these does.
    pub targets: Vec<Target>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Target>,
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "is_default")]
    pub traffic: Traffic,
    /// A call is refused if any of these refuses it.
    pub limits: Vec<Limit>,
    #[serde(skip_serializing_if = "is_default")]
    pub action: Action,
    /// The time after which the rule is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

words! {
    /// Whether a rule refuses or only counts.
    pub enum Mode {
        Block = "block",
        /// Counts what it would refuse, and never refuses or delays.
        Monitor = "monitor",
    }
}

words! {
    /// Whether a rule is about real traffic, load tests or both.
    pub enum Traffic {
        All = "all",
        Normal = "normal",
        Stress = "stress",
    }
}

impl Rule {
    /// Reads a rule that was stored or pushed, and reports everything that is wrong with it at once.
    pub fn from_json(json: &Value) -> Result<Self, Problems> {
        Self::from_origin(Origin::Stored, json)
    }

    /// The same for a rule that is to be held or shown, and not run.
    pub fn from_kept(json: &Value) -> Result<Self, Problems> {
        Self::from_origin(Origin::Kept, json)
    }

    /// The same for a rule that someone has written. A slip, such as two paths in one, is a fault too.
    pub fn from_input(json: &Value) -> Result<Self, Problems> {
        Self::from_origin(Origin::Input, json)
    }

    pub(crate) fn from_origin(origin: Origin, json: &Value) -> Result<Self, Problems> {
        check_text("rule", json)?;
        let rule = read::document_from(origin, json, "rule", |node| node.object(Definition::read))?;
        let mut rule = Self(Arc::new(rule));
        rule.accepts(&rule.action)?;
        // The checks of limits and of the action may have compiled some again.
        if let Some(own) = Arc::get_mut(&mut rule.0).filter(|_| origin != Origin::Stored) {
            own.targets.iter_mut().chain(&mut own.except).for_each(Target::drop_compiled);
        }
        check_text("rule", &rule.to_json())?;
        Ok(rule)
    }

    /// The rule as JSON, without the fields that are at their default.
    pub fn to_json(&self) -> Value {
        serde_json::json!(self)
    }

    pub fn has_expired(&self, now: std::time::SystemTime) -> bool {
        let since_epoch = now.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        self.expires_at.is_some_and(|at| at.as_nanosecond() <= since_epoch.as_nanos() as i128)
    }

    /// The memory that the rule's compiled regular expressions take.
    pub fn regex_bytes(&self) -> usize {
        self.conditions().map(Condition::regex_bytes).sum()
    }

    /// Whether a limit of this rule follows the rule called `name`.
    pub fn depends_on(&self, name: &str) -> bool {
        self.dependencies().any(|listed| listed == name)
    }

    /// The names of the rules that its limits follow.
    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.limits.iter().flat_map(|limit| limit.mentions().rules)
    }

    /// This rule, after the rule that it knows as `old` has been renamed.
    pub fn following(&self, old: &str, new: &str) -> Result<Self, Problems> {
        let mut json = self.to_json();
        let written = json["limits"].as_array_mut().into_iter().flatten();
        for (limit, written) in self.limits.iter().zip(written) {
            let fields = LimitKind::named(limit.kind()).into_iter().flat_map(|it| &it.table.fields);
            for field in fields.filter(|field| field.value_type.names_rules()) {
                let names = match written.get_mut(field.name) {
                    Some(Value::Array(names)) => &mut names[..],
                    one => one.map_or(&mut [][..], std::slice::from_mut),
                };
                names.iter_mut().filter(|name| *name == old).for_each(|name| *name = new.into());
            }
        }
        Self::from_kept(&json)
    }

    /// The saved action that this rule answers with, if it uses one.
    pub fn behavior(&self) -> Option<&str> {
        match &self.action {
            Action::Behavior { name } => Some(name),
            _ => None,
        }
    }
}

impl Definition {
    /// Every key that the rule reads.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        let of_limits = self.limits.iter().flat_map(|limit| limit.mentions().keys);
        self.conditions().map(|condition| &condition.key).chain(of_limits)
    }

    /// Its adaptive limit. It has at most one.
    pub fn adaptive(&self) -> Option<&Adaptive> {
        self.limits.iter().find_map(Limit::adaptive)
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let own = self.limits.iter().flat_map(|limit| limit.mentions().targets);
        self.targets.iter().chain(&self.except).chain(own).flat_map(|target| &target.conditions)
    }

    fn read(object: &Object) -> Option<Self> {
        let name = object.required("name", |node| node.name());
        let description = object.or_default("description", |node| node.text(0..=2_000));
        let mode = object.or_default("mode", |node| node.word());
        let traffic = object.or_default("traffic", |node| node.word());
        let action = object.or_default("action", Action::read);
        let expires_at = object.optional("expires_at", |node| {
            node.parsed(|time| {
                time.parse()
                    .map_err(|_| "must be a time with its offset, as in 2030-01-31T18:00:00Z")
            })
        });
        let Some(call_type) = object.required("type", |node| node.word()) else {
            object.skip(&["targets", "except", "limits"]);
            return None;
        };
        let target = |node: &read::Node| Target::read(node, call_type);
        let list = |node: &read::Node, least| {
            Target::read_list(node, least..=MAX_TARGETS, call_type, target)
        };
        let targets = object.required("targets", |node| list(node, 1));
        let except = object.or_default("except", |node| list(node, 0));
        let context = RuleContext { call_type, name: name.as_deref(), targets: targets.as_deref() };
        let limits = object.required("limits", |node| {
            let limits = node.list(1..=MAX_LIMITS, |node| Limit::read(node, context))?;
            for (index, _) in (0..).zip(&limits).filter(|(_, it)| it.adaptive().is_some()).skip(1) {
                let why = "is adaptive again, and a rule can have only one adaptive limit; move \
                           its settings to the first";
                object.refuse(&format!("limits[{index}].kind"), why);
            }
            Some(limits)
        });
        let (name, targets, limits) = (name?, targets?, limits?);
        Some(Self {
            name,
            description,
            call_type,
            targets,
            except,
            mode,
            traffic,
            limits,
            action,
            expires_at,
        })
    }
}

impl Traffic {
    pub(crate) fn includes(self, call: &crate::call::Call) -> bool {
        match self {
            Self::All => true,
            Self::Normal => !call.stress,
            Self::Stress => call.stress,
        }
    }
}

impl Deref for Rule {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_kept(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
