//! The JSON that several routes share.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::file::LabelSettings;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;

use super::error::{ApiError, Result};
use super::extract::parse;
use crate::apps::commands::{Choice, Deliveries, Delivery, WrittenRule};
use crate::model::StoredRule;

/// A stored rule.
#[derive(Serialize, ToSchema)]
pub(super) struct Stored {
    id: String,
    name: String,
    revision: String,
    /// Its version, which also covers where it is enabled and its canaries.
    etag: String,
    /// The setting of machines that have none of their own, and match no label setting.
    enabled: bool,
    /// Machines' own settings.
    machines: BTreeMap<String, bool>,
    /// Oldest first. A later one beats an earlier, and a machine's own setting beats them all.
    #[schema(value_type = Vec<crate::schema::LabelSetting>)]
    label_settings: LabelSettings,
    /// Null for a rule that is only a canary.
    #[schema(value_type = Option<crate::schema::Rule>, required)]
    rule: Option<Rule>,
}

/// A stored rule after a write.
#[derive(Serialize, ToSchema)]
pub(super) struct Written {
    #[serde(flatten)]
    stored: Stored,
    #[serde(flatten)]
    answers: Answers,
    /// False if the rule, its settings and its canaries were as asked already.
    changed: bool,
    /// The machines on which the write ended a canary of the rule.
    canary_ended_on: BTreeSet<String>,
    /// The token of the canary that was pushed.
    #[serde(skip_serializing_if = "Option::is_none")]
    canary: Option<String>,
    /// The machines that have a new label setting's labels, but keep their own, opposite setting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    overruled: Vec<String>,
}

/// What the machines made of a write.
#[derive(Serialize, ToSchema)]
pub(super) struct Answers {
    /// By machine: `applied`, `rejected`, `pending` or `offline`.
    delivery: BTreeMap<String, &'static str>,
    /// By machine: why it rejected the write.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    errors: BTreeMap<String, String>,
}

/// A list of machine names, or a selector.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum Machines {
    Names(Vec<String>),
    Selector(Selector),
}

/// The online machines that have all the labels, or a share of them, rounded up.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Selector {
    #[serde(default)]
    labels: BTreeMap<String, String>,
    percent: Option<f64>,
}

impl Machines {
    /// An untagged enum's own errors would not name the field at fault.
    pub fn choice(json: Value) -> Result<Choice> {
        match json {
            Value::Array(_) => parse(json, "machines").map(Choice::Names),
            Value::Object(_) => parse(json, "machines")
                .map(|Selector { labels, percent }| Choice::Selector { labels, percent }),
            _ => Err(ApiError::invalid("machines", "must be a list of names or a selector")),
        }
    }
}

impl From<&StoredRule> for Stored {
    fn from(stored: &StoredRule) -> Self {
        Self {
            id: stored.id.clone(),
            name: stored.name.clone(),
            revision: stored.revision.clone(),
            etag: stored.version(),
            enabled: stored.settings.enabled,
            machines: stored.settings.machines.clone(),
            label_settings: stored.settings.by_label.clone(),
            rule: stored.rule.clone(),
        }
    }
}

impl From<WrittenRule> for Written {
    fn from(written: WrittenRule) -> Self {
        let WrittenRule { stored, changed, canary_ended_on, delivery, canary, overruled } = written;
        let (stored, answers) = (Stored::from(&*stored), delivery.into());
        Self { stored, answers, changed, canary_ended_on, canary, overruled }
    }
}

impl From<Deliveries> for Answers {
    fn from(deliveries: Deliveries) -> Self {
        let delivery = deliveries.iter().map(|(name, it)| (name.clone(), it.word())).collect();
        let errors = deliveries.into_iter().filter_map(|(name, delivery)| match delivery {
            Delivery::Rejected(why) => Some((name, why)),
            _ => None,
        });
        Self { delivery, errors: errors.collect() }
    }
}

/// The answer to a deletion that has nothing else to say.
#[derive(Serialize, ToSchema)]
pub(super) struct Deleted {
    /// The name or id of what is gone.
    pub deleted: String,
}
