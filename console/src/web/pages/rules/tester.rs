//! The tester: describe a call, and see which rules it would meet.

use askama::Template;
use axum::Form;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tidegate_shared::description::Description;
use tidegate_shared::rule::Problem;

use crate::apps::queries::{self, Explanation};
use crate::model::error::{Error, Result};
use crate::web::pages::layout::{Frame, Page, Tab, count, figure, names, render_as};
use crate::web::pages::session::PageRequest;

const SHOWN_MISSES: usize = 200;

#[derive(Template)]
#[template(path = "tester.html")]
struct TesterPage {
    frame: Frame,
    typed: TesterForm,
    /// Those that are online.
    machines: Vec<String>,
    faults: Vec<Problem>,
    explanation: Option<Explanation>,
}

/// The form's fields, named as in a call's JSON. It is posted, since headers can be secrets.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TesterForm {
    #[serde(rename = "type")]
    kind: String,
    verb: String,
    uri: String,
    ip: String,
    headers: String,
    body: String,
    interface: String,
    method: String,
    args: String,
    caller: String,
    entry: String,
    stress: String,
    machine: String,
}

pub async fn open(request: PageRequest, Query(typed): Query<TesterForm>) -> Page {
    show(&request, typed, None)
}

pub async fn explain(request: PageRequest, Form(typed): Form<TesterForm>) -> Page {
    let machine = Some(typed.machine.as_str()).filter(|name| !name.is_empty());
    let (hub, database) = (request.hub(), &request.console.database);
    let outcome = async { queries::explain(&hub?, database, &typed.call()?, machine).await }.await;
    show(&request, typed, Some(outcome))
}

fn show(request: &PageRequest, typed: TesterForm, outcome: Option<Result<Explanation>>) -> Page {
    let (status, faults, mut explanation) = match outcome.transpose() {
        Ok(explanation) => (StatusCode::OK, Vec::new(), explanation),
        Err(Error::Invalid(it)) => (StatusCode::UNPROCESSABLE_ENTITY, it.all().to_vec(), None),
        Err(Error::Conflict(message)) => {
            (StatusCode::CONFLICT, vec![Problem { field: "machine".into(), message }], None)
        }
        Err(error) => return Err(error.into()),
    };
    if let Some(Explanation { matches, misses, .. }) = &mut explanation {
        matches.sort_by_key(|it| it.refused_per_second.is_none_or(|rate| rate == 0.0));
        misses.sort_by_key(|miss| !miss.would_match);
    }
    let machines = queries::machines(&request.hub()?).into_iter();
    let machines =
        machines.filter(|it| it.online || it.name == typed.machine).map(|it| it.name).collect();
    let frame = request.frame(Tab::Tester);
    render_as(status, &TesterPage { frame, typed, machines, faults, explanation })
}

impl TesterForm {
    fn is_web(&self) -> bool {
        self.kind != "method"
    }

    fn call(&self) -> Result<Description> {
        let (mut call, own) = if self.is_web() {
            let own = vec![("method", &self.verb), ("uri", &self.uri), ("ip", &self.ip)];
            let body = self.body.trim_end_matches(['\r', '\n']);
            (json!({"type": "web", "headers": self.headers()?, "body": body}), own)
        } else {
            let own = vec![("interface", &self.interface), ("method", &self.method)];
            (json!({"type": "method", "args": self.args()?}), own)
        };
        let common = [("caller", &self.caller), ("entry", &self.entry)];
        for (name, text) in own.into_iter().chain(common) {
            if !text.trim().is_empty() {
                call[name] = text.trim().into();
            }
        }
        call["stress"] = (!self.stress.is_empty()).into();
        Ok(Description::from_json(&call)?)
    }

    fn headers(&self) -> Result<Map<String, Value>> {
        let mut headers = Map::new();
        for line in self.headers.lines().filter(|line| !line.trim().is_empty()) {
            let why = "needs a name, a colon and a value on each line";
            let (name, value) =
                line.split_once(':').ok_or_else(|| Error::invalid("headers", why))?;
            if let Value::Array(values) = headers.entry(name.trim()).or_insert(json!([])) {
                values.push(value.trim().into());
            }
        }
        Ok(headers)
    }

    fn args(&self) -> Result<Value> {
        let text = Some(self.args.trim()).filter(|text| !text.is_empty()).unwrap_or("[]");
        serde_json::from_str(text)
            .map_err(|_| Error::invalid("args", "must be a JSON list, as in [7, \"a\"]"))
    }
}

impl TesterPage {
    /// What is wrong with one of the form's fields, as a sentence.
    fn fault(&self, name: &str) -> Option<String> {
        let field = if name == "verb" { "method" } else { name };
        let is_about = |fault: &&Problem| fault.field.split(['.', '[']).next() == Some(field);
        let is_offered = name != if self.typed.is_web() { "method" } else { "verb" };
        let message = &self.faults.iter().find(is_about).filter(|_| is_offered)?.message;
        Some(if message.ends_with('.') { message.clone() } else { format!("This {message}.") })
    }
}
