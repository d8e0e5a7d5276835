//! Choosing machines by label or percentage, as people type it.
//!
//! Machines come and go between showing a choice and acting on it. So the page that shows one
//! carries the names along, and the action goes by those.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate_shared::file::Labels;

use crate::apps::commands::Choice;
use crate::apps::queries::MachineView;
use crate::fleet::Hub;
use crate::model::error::Error;
use crate::web::pages::layout::with_parameter;
use crate::web::pages::rule_form::{FormInput, InputFormat};

const MAX_SUGGESTIONS: usize = 50;

/// The text of the two fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    pub labels: String,
    pub percent: String,
}

/// The field that can mend a selector, and a sentence for the user.
pub type Flaw = (&'static str, String);

#[derive(Serialize, Deserialize)]
struct ShownSelection {
    selector: Selector,
    machines: BTreeSet<String>,
}

impl Selector {
    pub fn read(fields: &FormInput) -> Self {
        let text = |name| fields.get(name).to_owned();
        Self { labels: text("labels"), percent: text("percent") }
    }

    pub fn is_blank(&self) -> bool {
        self.labels.trim().is_empty() && self.percent.trim().is_empty()
    }

    /// Its labels, if they are well formed and it has no percentage.
    pub fn labels_alone(&self) -> Option<Labels> {
        labels(&self.labels).ok().filter(|it| !it.is_empty() && self.percent.trim().is_empty())
    }

    /// The machines that it means now.
    pub fn resolve(&self, hub: &Hub) -> Result<BTreeSet<String>, Flaw> {
        let in_labels = |why| ("labels", format!("“Labels” {why}."));
        let in_percent = |why| ("percent", format!("“Percentage” {why}."));
        let labels = labels(&self.labels).map_err(in_labels)?;
        let percent = InputFormat::Decimal.read(&self.percent).map_err(in_percent)?.as_f64();
        if labels.is_empty() && percent.is_none() {
            return Err(("labels", "Give labels, a percentage or both.".to_owned()));
        }
        let choice = Choice::Selector { labels, percent };
        choice.resolve(hub).map_err(|error| match &error {
            Error::Invalid(problems) => match problems.first() {
                it if it.field == "machines.percent" => in_percent(it.message.clone()),
                it => ("labels", format!("This choice {}.", it.message)),
            },
            _ => ("labels", error.to_string()),
        })
    }

    /// The value of the hidden field `shown`, on a page that says this means `machines`.
    pub fn pin(&self, machines: &BTreeSet<String>) -> String {
        json!(ShownSelection { selector: self.clone(), machines: machines.clone() }).to_string()
    }

    /// The machines that a page showed, if it was for this very selector.
    pub fn pinned(&self, shown: &str) -> Option<BTreeSet<String>> {
        let shown: ShownSelection = serde_json::from_str(shown).ok()?;
        (shown.selector == *self).then_some(shown.machines)
    }
}

fn labels(text: &str) -> Result<Labels, String> {
    let (items, mut labels) = (InputFormat::List.read(text)?, BTreeMap::new());
    for item in items.as_array().into_iter().flatten().filter_map(Value::as_str) {
        let (key, value) = (item.split_once('=').filter(|(key, _)| !key.is_empty()))
            .ok_or_else(|| format!("needs KEY=VALUE, as in zone=east, in place of “{item}”"))?;
        if labels.insert(key.to_owned(), value.to_owned()).is_some_and(|other| other != value) {
            return Err(format!("gives “{key}” two values, and a machine has only one; keep one"));
        }
    }
    Ok(labels)
}

/// The page that asks to `enable`, `disable` or `clear` the rule at `rule_url` for these labels.
pub fn setting_url(rule_url: &str, verb: &str, labels: &Labels) -> String {
    let url = format!("{rule_url}/change?do={verb}-labels");
    with_parameter(&url, "setting", &json!(labels).to_string())
}

/// The commonest labels of online machines, spelt for the field.
pub fn suggestions<'a>(machines: impl IntoIterator<Item = &'a MachineView>) -> Vec<String> {
    let mut uses = BTreeMap::<_, usize>::new();
    for label in machines.into_iter().filter(|it| it.online).flat_map(|it| &it.labels) {
        *uses.entry(label).or_default() += 1;
    }
    let mut uses = Vec::from_iter(uses);
    uses.sort_by_key(|(_, machines)| std::cmp::Reverse(*machines));
    let spell = |((key, value), _)| InputFormat::List.show(&json!([format!("{key}={value}")]));
    uses.into_iter().take(MAX_SUGGESTIONS).map(spell).collect()
}
