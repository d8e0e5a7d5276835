//! The card in which one customer is named, with what a lookup found and the way to a reset.

use askama::Template;
use askama::filters::HtmlSafe;
use serde::Deserialize;
use tidegate_shared::rule::{Rule, Scope};

use super::usage::{Usage, keys_of};
use crate::apps::queries::{self, Subject};
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::rates_per_value;
use crate::web::pages::layout::rule_url;
use crate::web::pages::session::PageRequest;

/// Who a form is about: the customer of a refusal if there is a reference, or else a value.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    pub(super) value: String,
    #[serde(rename = "ref")]
    pub(super) reference: Option<String>,
    pub(super) version: Option<String>,
}

#[derive(Template, Default)]
#[template(path = "customer/panel.html")]
pub struct Panel {
    /// The rule's address.
    url: String,
    /// What each limit tells customers apart by. It is empty if no limit does.
    keys: Vec<String>,
    /// Whether some limit can only be reached by the value itself.
    counts_on_machines: bool,
    asked: Asked,
    /// What is wrong with what was asked.
    fault: Option<String>,
    /// Why there are no figures, although it was well asked. A reset works all the same.
    outage: Option<String>,
    usage: Option<Usage>,
}

impl HtmlSafe for Panel {}

impl Asked {
    pub(super) async fn subject(&self, request: &PageRequest, id: &str) -> Result<Subject> {
        match &self.reference {
            Some(reference) => {
                queries::referent(&request.console.history, &request.hub()?, id, reference).await
            }
            None => Ok(Subject::Value(self.value.clone())),
        }
    }
}

impl Panel {
    /// It shows nothing for a rule that counts no customer apart.
    pub fn blank(hub: &Hub, id: &str) -> Self {
        let versions = versions(hub, id);
        let rates = || versions.iter().flat_map(rates_per_value);
        let mut keys = Vec::from_iter(rates().map(keys_of));
        keys.sort();
        keys.dedup();
        let counts_on_machines = rates().any(|rate| rate.scope == Scope::Machine);
        Self { url: rule_url(hub.name(), id), keys, counts_on_machines, ..Self::default() }
    }

    /// For a refusal that a search found. If what was typed there does not lead to the customer's
    /// budget, it asks for the value.
    pub async fn of_refusal(
        request: &PageRequest,
        id: &str,
        reference: Option<String>,
        value: Option<String>,
    ) -> Result<Self> {
        let reference = reference.filter(|_| value.is_none());
        let asked = Asked { value: value.unwrap_or_default(), reference, version: None };
        match Self::answering(request, id, asked).await {
            Ok(panel) if !panel.is_faulty() => Ok(panel),
            Ok(_) | Err(Error::NotFound { .. }) => Ok(Self::blank(&request.hub()?, id)),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn answering(request: &PageRequest, id: &str, asked: Asked) -> Result<Self> {
        let hub = request.hub()?;
        let found = async {
            request.console.sessions.lookup_pace.admit(&request.user.name)?;
            let subject = asked.subject(request, id).await?;
            queries::lookup(&hub, &request.console.database, id, &subject).await
        };
        let found = found.await;
        let mut panel = Self { asked, ..Self::blank(&hub, id) };
        match found {
            Ok(found) => panel.usage = Some(Usage::new(found, &queries::rule(&hub, id)?)),
            Err(Error::Invalid(problems)) => {
                let problem = problems.first();
                let subject = if problem.field == "ref" { "reference" } else { "value" };
                panel.fault = Some(format!("The {subject} {}.", problem.message));
            }
            Err(error @ (Error::Unavailable(_) | Error::TooManySearches)) => {
                panel.outage = Some(error.to_string());
            }
            Err(error) => return Err(error),
        }
        Ok(panel)
    }

    pub(super) fn is_faulty(&self) -> bool {
        self.fault.is_some()
    }

    pub(super) fn is_of_use(&self) -> bool {
        !self.keys.is_empty()
    }

    fn is_answered(&self) -> bool {
        self.usage.is_some() || self.outage.is_some()
    }

    fn is_by_reference(&self) -> bool {
        self.is_answered() && self.asked.reference.is_some()
    }
}

/// The stored rule, and its canaries.
fn versions(hub: &Hub, id: &str) -> Vec<Rule> {
    let stored = queries::stored_rule(hub, id).ok().and_then(|stored| stored.rule.clone());
    stored.into_iter().chain(hub.read(|live| live.canary_contents_of(id))).collect()
}
