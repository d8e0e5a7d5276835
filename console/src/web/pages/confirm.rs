//! The page that says what an action will do before it does it, from a dry run of that action.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use tidegate_shared::rule::Problem;

use super::layout::{Badge, Failure, Frame, Page, render_as};
use super::rule_form::{Difference, FormInput};
use crate::apps::queries::take_many_offline;
use crate::model::error::{Error, Result};

/// Its button posts to the page's own address, query included.
#[derive(Template, Default)]
#[template(path = "confirm.html")]
pub struct Confirm {
    pub frame: Frame,
    /// Why the last press of the button did nothing.
    pub clash: Option<Clash>,
    pub question: String,
    /// Why the action would be refused, or would do nothing. There is no button then.
    pub obstacle: Option<String>,
    pub consequence: String,
    /// What the user is unlikely to expect.
    pub warning: Option<String>,
    /// The rule in question, as a sentence.
    pub sentence: Option<String>,
    pub difference: Option<Difference>,
    /// What depends on the thing. Empty lists are left out.
    pub dependents: Vec<Dependents>,
    /// The machines that it will touch, each with its state now.
    pub machines: Vec<(String, Vec<Badge>)>,
    /// Posted back, so that the action touches these machines and no others.
    pub shown: Option<String>,
    /// A field that is posted back, since no address may hold it.
    pub carried: Option<(&'static str, String)>,
    /// Posted back. Read it before, or from, what the page shows, and never afterwards.
    pub version: String,
    pub button: String,
    pub is_destructive: bool,
    /// Where "Cancel" leads.
    pub back: String,
}

/// Things of one kind that an action bears on.
pub struct Dependents {
    pub heading: String,
    /// What happens to them, or what to do about them.
    pub note: String,
    pub items: Vec<Dependent>,
}

#[derive(Default)]
pub struct Dependent {
    pub name: String,
    pub url: Option<String>,
    pub detail: String,
}

/// What someone else did while a page was open.
#[derive(Template, Default)]
#[template(path = "clash.html")]
pub struct Clash {
    pub heading: String,
    /// Each with its label.
    pub facts: Vec<(String, String)>,
    pub difference: Option<Difference>,
    pub advice: &'static str,
    /// The address of the form as it would open now.
    pub afresh: Option<String>,
}

impl HtmlSafe for Clash {}

/// What a confirmation posts back.
pub struct Confirmed {
    pub version: String,
    pub shown: String,
}

impl Confirm {
    /// The start of a question about something that cannot be undone.
    pub fn removal(frame: Frame, back: impl Into<String>) -> Self {
        Self { frame, back: back.into(), is_destructive: true, ..Self::default() }
    }

    /// The machines that get a row each, and the names of the offline ones that are folded away.
    fn touched(&self) -> (Vec<&(String, Vec<Badge>)>, Vec<&str>) {
        let is_offline = |it: &&(String, Vec<Badge>)| it.1.iter().any(|it| it.word == "offline");
        let mut rows = Vec::from_iter(&self.machines);
        let are_folded = take_many_offline(&mut rows, is_offline) > 0;
        let folded = self.machines.iter().filter(|it| are_folded && is_offline(it));
        (rows, folded.map(|(name, _)| name.as_str()).collect())
    }

    /// Shows the question or, if the dry run was refused, why.
    pub fn show<T>(mut self, dry_run: Result<T>) -> Page {
        match dry_run {
            Ok(_) => {}
            Err(error @ (Error::NotFound { .. } | Error::Internal)) => return Err(error.into()),
            Err(Error::Invalid(problems)) => {
                let Problem { field, message } = problems.first();
                let subject = match field.as_str() {
                    "machines" | "machines.labels" => "choice of machines",
                    "action.name" => "name of its behaviour",
                    field => field,
                };
                self.obstacle = Some(format!("The {subject} {message}."));
            }
            Err(error) => self.obstacle = Some(error.to_string()),
        }
        render_as(if self.clash.is_some() { StatusCode::CONFLICT } else { StatusCode::OK }, &self)
    }
}

/// Words the outcome of an action on a thing that was there when its page opened.
pub fn unless_gone<T>(outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| match error {
        Error::NotFound { kind, .. } => Error::Conflict(format!(
            "Nothing was done: someone deleted this {kind} after you opened that page."
        )),
        error => error,
    })
}

impl Dependents {
    pub fn new(heading: &str, note: &str, items: impl IntoIterator<Item = Dependent>) -> Self {
        Self { heading: heading.into(), note: note.into(), items: Vec::from_iter(items) }
    }
}

impl Dependent {
    pub fn new(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), url: None, detail: detail.into() }
    }

    pub fn at(self, url: String) -> Self {
        Self { url: Some(url), ..self }
    }
}

impl Clash {
    /// Above a confirmation that is asked again. `deed` is such as "changed this rule".
    pub fn in_question(deed: &str) -> Self {
        Self {
            heading: format!("Nothing was done: someone {deed} after you opened this page"),
            advice: "What follows is up to date.",
            ..Self::default()
        }
    }

    /// Above a form that is shown again, and now carries the current version.
    pub fn in_form(deed: &str, afresh: Option<String>) -> Self {
        Self {
            heading: format!("Not saved: someone {deed} while you were editing it"),
            advice: match afresh {
                Some(_) => "The form still holds what you typed. Sending it again saves yours.",
                None => "The form still holds what you typed. Sending it again adds it anew.",
            },
            afresh,
            ..Self::default()
        }
    }

    pub fn with(mut self, label: impl Into<String>, fact: impl Into<String>) -> Self {
        self.facts.push((label.into(), fact.into()));
        self
    }
}

impl<S: Send + Sync> FromRequest<S> for Confirmed {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let body = Bytes::from_request(request, state).await.ok();
        let input = body.and_then(|body| FormInput::parse(&body));
        let mut input = input.ok_or_else(Failure::unreadable_form)?;
        Ok(Self { version: input.take("version"), shown: input.take("shown") })
    }
}
