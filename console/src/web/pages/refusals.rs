//! The Refusals page. Its form is posted and never kept, since a value can be a secret.

use askama::Template;
use axum::Form;
use axum::extract::Query;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use tidegate_shared::rule::{Problem, with_commas};

use super::customer::Panel;
use super::layout::{Ago, Frame, Page, Tab, render_as, rule_url, short};
use super::session::PageRequest;
use crate::apps::queries::{FoundRefusals, RefusalSearch};
use crate::clock;
use crate::model::error::{Error, Result};
use crate::web::refusals;

const SHOWN: usize = 25;

#[derive(Template)]
#[template(path = "refusals.html")]
struct RefusalsPage {
    frame: Frame,
    typed: SearchForm,
    /// Ids and names, in the order of names.
    rules: Vec<(String, String)>,
    fault: Option<Problem>,
    /// Why a sound search has no answer.
    trouble: Option<String>,
    found: Option<FoundRefusals>,
    /// For the refusals that a reference or a value found.
    customer: Option<Panel>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SearchForm {
    #[serde(rename = "ref")]
    reference: String,
    value: String,
    ip: String,
    rule_id: String,
    from: String,
    to: String,
    before: String,
}

/// All that an address may say.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Link {
    rule_id: String,
}

pub async fn latest(request: PageRequest, Query(Link { rule_id }): Query<Link>) -> Page {
    let frame = request.frame(Tab::Refusals);
    show(&request, frame, SearchForm { rule_id, ..SearchForm::default() }).await
}

/// Its answer stands still, since asking again would be another audited search.
pub async fn search(request: PageRequest, Form(typed): Form<SearchForm>) -> Page {
    let frame = Frame { live_url: String::new(), ..request.frame(Tab::Refusals) };
    show(&request, frame, typed).await
}

async fn show(request: &PageRequest, frame: Frame, typed: SearchForm) -> Page {
    let hub = request.hub()?;
    let outcome = refusals::search(&request.console, &request.user, &hub, typed.search()).await;
    let status = outcome.as_ref().err().map_or(StatusCode::OK, Error::status);
    let (found, fault, trouble) = match outcome {
        Ok(found) => (Some(found), None, None),
        Err(Error::Invalid(problems)) => (None, Some(problems.first().clone()), None),
        Err(error) => (None, None, Some(error.to_string())),
    };
    let customer = match &found {
        Some(found) => customer(request, &typed, found).await?,
        None => None,
    };
    let app = hub.app();
    let mut rules = Vec::from_iter(app.rules.values().map(|it| (it.id.clone(), it.name.clone())));
    rules.sort_by_cached_key(|(_, name)| name.to_lowercase());
    if !typed.rule_id.is_empty() && !app.rules.contains_key(&typed.rule_id) {
        rules.push((typed.rule_id.clone(), "A deleted rule".to_owned()));
    }
    render_as(status, &RefusalsPage { frame, typed, rules, fault, trouble, found, customer })
}

/// What the customer has left, if the search names one, and all that it found is of one rule.
async fn customer(
    request: &PageRequest,
    typed: &SearchForm,
    FoundRefusals { refusals, .. }: &FoundRefusals,
) -> Result<Option<Panel>> {
    let RefusalSearch { reference, value, .. } = typed.search();
    let rule = refusals.first().map(|first| &first.rule_id);
    match rule.filter(|id| refusals.iter().all(|it| it.rule_id == **id)) {
        Some(id) if reference.is_some() || value.is_some() => {
            Panel::of_refusal(request, id, reference, value).await.map(Some)
        }
        _ => Ok(None),
    }
}

impl SearchForm {
    fn search(&self) -> RefusalSearch {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        RefusalSearch {
            reference: given(&self.reference),
            value: given(&self.value),
            ip: given(&self.ip),
            rule_id: given(&self.rule_id),
            from: given(&self.from).map(|text| in_utc(text, [" 00:00", ":00", ".000"])),
            to: given(&self.to).map(|text| in_utc(text, [" 23:59", ":59", ".999"])),
            before: given(&self.before),
            limit: Some(SHOWN),
        }
    }

    fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// As the form names them, for the button that goes on.
    fn fields(&self) -> [(&'static str, &str); 6] {
        let Self { reference, value, ip, rule_id, from, to, before: _ } = self;
        let names = ["ref", "value", "ip", "rule_id", "from", "to"];
        let texts = [reference, value, ip, rule_id, from, to];
        std::array::from_fn(|at| (names[at], texts[at].as_str()))
    }
}

/// Completes a time that lacks its zone, day, hour or seconds, so that "to 14:03" includes that
/// minute of today. `rest` is what a day lacks: its hour and minute, second, and fraction.
fn in_utc(text: String, rest: [&str; 3]) -> String {
    let mut bare = text.trim_end_matches("UTC").trim_end().to_owned();
    if bare.contains(':') && !bare.contains('-') {
        bare = format!("{} {bare}", clock::now().strftime("%F"));
    }
    let endings = (0..=rest.len()).map(|given| rest[given..].concat() + "Z");
    let mut completed = endings.map(|ending| format!("{bare}{ending}"));
    match text.parse::<Timestamp>() {
        Ok(_) => text,
        Err(_) => completed.find(|it| it.parse::<Timestamp>().is_ok()).unwrap_or(text),
    }
}

impl RefusalsPage {
    /// What is wrong with one of the form's fields, as a sentence.
    fn fault(&self, name: &str) -> Option<String> {
        let is_about = |it: &&Problem| it.field == name || (it.field == "before" && name == "ref");
        self.fault.as_ref().filter(is_about).map(|fault| format!("This {}.", fault.message))
    }
}
