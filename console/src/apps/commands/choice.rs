//! Choosing machines.

use std::collections::BTreeSet;

use tidegate_shared::file::{Labels, has_labels, spell_labels};

use crate::fleet::{Hub, Live};
use crate::model::error::{Error, Result};

/// Some of an app's machines. A choice of none is an error, and never means all.
pub(crate) enum Choice {
    /// Machines that the console knows, online or not.
    Names(Vec<String>),
    /// The online machines that have all these labels, or a share of them, rounded up.
    Selector { labels: Labels, percent: Option<f64> },
}

impl Choice {
    /// Its labels, if it has no percentage. Enabling and disabling store those as they are.
    pub fn labels_alone(&self) -> Option<&Labels> {
        match self {
            Self::Selector { labels, percent: None } if !labels.is_empty() => Some(labels),
            _ => None,
        }
    }

    /// The machines that it means now.
    pub fn resolve(&self, hub: &Hub) -> Result<BTreeSet<String>> {
        hub.read(|live| self.among(live))
    }

    fn among(&self, live: &Live) -> Result<BTreeSet<String>> {
        let machines = &live.machines;
        let refuse = |why: &str| Err(Error::invalid("machines", why));
        match self {
            Self::Names(names) if names.is_empty() => refuse("must name at least one machine"),
            Self::Names(names) => match names.iter().find(|name| !machines.contains_key(*name)) {
                Some(name) => refuse(&format!("names {name:?}, which is no machine of this app")),
                None => Ok(names.iter().cloned().collect()),
            },
            Self::Selector { labels, percent: None } if labels.is_empty() => {
                refuse("must give labels, a percent or both")
            }
            Self::Selector { labels, percent } => {
                let percent = percent.unwrap_or(100.0);
                if !(percent > 0.0 && percent <= 100.0) {
                    let why = "must be above 0, and at most 100";
                    return Err(Error::invalid("machines.percent", why));
                }
                let online = machines.values().filter(|machine| machine.is_online());
                let mut matching = Vec::from_iter(online.map(|machine| &machine.record));
                matching.retain(|record| has_labels(&record.labels, labels));
                if matching.is_empty() {
                    return refuse(&match spell_labels(labels) {
                        any if any.is_empty() => "matches no machine, since none is online".into(),
                        all => format!("matches no machine: none that is online has {all}"),
                    });
                }
                // In name order, so that a larger share includes the machines of a smaller one.
                // The allowance keeps 1.1% of 1,000, a hair over 11 in binary, from becoming 12.
                let share = matching.len() as f64 * percent / 100.0 - 1e-9;
                let count = share.ceil().max(1.0) as usize;
                Ok(matching.iter().take(count).map(|record| record.name.clone()).collect())
            }
        }
    }
}
