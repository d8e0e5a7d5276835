//! The pages that show traffic: an app's, and one machine's.

use std::collections::BTreeSet;

use askama::Template;
use askama::filters::HtmlSafe;
use axum::extract::Query;
use serde::Deserialize;

use super::charts;
use super::jump::JumpBanner;
use crate::apps::queries::{
    self, AdaptiveStatus, AppSummary, Busiest, MachineView, Ranked, RuleOnMachine,
};
use crate::model::error::Error;
use crate::traffic::TrafficScope;
use crate::web::pages::layout::{
    Ago, Badge, Frame, OutcomeRate, Page, Pager, Tab, count, figure, query_value, render, rule_url,
    share,
};
use crate::web::pages::session::PageRequest;

const SHOWN: usize = 8;

#[derive(Template)]
#[template(path = "traffic.html")]
struct TrafficPage {
    frame: Frame,
    app: AppSummary,
    banner: JumpBanner,
    charts_url: String,
    lists: Vec<List>,
    heard_seconds: i64,
}

#[derive(Template)]
#[template(path = "machine.html")]
struct MachinePage {
    frame: Frame,
    machine: MachineView,
    /// The name of the one rule that the charts are about.
    charted: Option<String>,
    /// How that rule's adaptive limit stands here.
    adaptive: Vec<AdaptiveStatus>,
    charts_url: String,
    lists: Vec<List>,
    heard_seconds: i64,
    rules: Vec<RuleOnMachine>,
    pager: Pager,
}

/// Names in order, each with a bar.
#[derive(Template)]
#[template(path = "traffic/list.html")]
pub struct List {
    pub id: &'static str,
    pub title: &'static str,
    /// What the second number counts.
    pub refused: &'static str,
    /// The rule form that a name fills in. Without one, names can be copied.
    pub form_url: Option<String>,
    /// Names that stand for many clients, and get no such form.
    pub balancers: BTreeSet<String>,
    pub rows: Vec<Ranked>,
}

impl HtmlSafe for List {}

/// In the query, since a machine's name may be anything, `..` too.
#[derive(Deserialize)]
pub struct MachineQuery {
    name: String,
    rule: Option<String>,
}

pub async fn of_app(request: PageRequest) -> Page {
    let (hub, frame) = (request.hub()?, request.frame(Tab::Traffic));
    let busiest = queries::busiest(&hub, None)?;
    let banner = JumpBanner::new(&hub, &frame);
    let balancers = queries::balancers(&hub, banner.jump.as_ref());
    let (heard_seconds, lists) = (busiest.heard_seconds, lists(&frame, busiest, balancers));
    let charts_url = charts::url(&request.app, TrafficScope::default());
    render(&TrafficPage {
        frame,
        app: queries::app(&hub),
        banner,
        charts_url,
        lists,
        heard_seconds,
    })
}

pub async fn of_machine(
    request: PageRequest,
    Query(MachineQuery { name, rule }): Query<MachineQuery>,
) -> Page {
    let hub = request.hub()?;
    let mut named = queries::machines(&hub);
    named.retain(|machine| machine.name == name);
    let found = queries::machines_with_rules(&hub, named).pop();
    let (machine, rules) = found.ok_or_else(|| Error::not_found("machine", &name))?;
    let charted = rule.as_ref().map(|id| queries::rule(&hub, id)).transpose()?;
    let frame = request.frame(Tab::Machines);
    let mut pager = Pager::within(&frame.live_url, "rule", "rules");
    let scope = TrafficScope { rule: rule.as_deref(), machine: Some(&name) };
    let busiest = queries::busiest(&hub, Some(&name))?;
    render(&MachinePage {
        rules: pager.cut(rules, |rule| rule.name.clone()),
        adaptive: charted.iter().flat_map(|it| queries::adaptive_status(it, Some(&name))).collect(),
        charted: charted.map(|view| view.stored.name.clone()),
        charts_url: charts::url(&request.app, scope),
        heard_seconds: busiest.heard_seconds,
        lists: lists(&frame, busiest, queries::balancers(&hub, queries::jump(&hub).as_ref())),
        machine,
        pager,
        frame,
    })
}

pub fn machine_url(app: &str, name: &str) -> String {
    format!("/apps/{app}/machine?name={}", query_value(name))
}

fn lists(frame: &Frame, busiest: Busiest, balancers: BTreeSet<String>) -> Vec<List> {
    let Busiest { routes, methods, callers, clients, .. } = busiest;
    let form_url = frame.operates().then(|| rule_url(&frame.app, "new"));
    let all = [
        List::of("routes", "Routes", routes),
        List::of("clients", "Clients", clients).map(|list| List { balancers, ..list }),
        List::of("methods", "Methods", methods),
        List::of("callers", "Callers", callers),
    ];
    all.into_iter().flatten().map(|list| List { form_url: form_url.clone(), ..list }).collect()
}

impl List {
    /// None if it would be empty.
    pub fn of(id: &'static str, title: &'static str, mut rows: Vec<Ranked>) -> Option<Self> {
        rows.truncate(SHOWN);
        let (form_url, balancers) = Default::default();
        (!rows.is_empty()).then_some(Self {
            id,
            title,
            refused: "Refused",
            form_url,
            balancers,
            rows,
        })
    }

    fn most_calls(&self) -> u64 {
        self.rows.iter().map(|row| row.calls).max().unwrap_or(1)
    }
}

/// `com.acme.` and `Orders place`.
fn split_package(method: &str) -> (&str, &str) {
    let interface = method.split(' ').next().unwrap_or_default();
    method.split_at(interface.rfind('.').map_or(0, |dot| dot + 1))
}

/// A name in camel case, cut where a line may break: before each capital that follows a small letter.
fn humps(name: &str) -> impl Iterator<Item = &str> {
    let words =
        name.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()));
    words.filter_map(|word| str::from_utf8(word).ok())
}

/// A hash is cut to what tells it from its neighbours.
fn shown_name(name: &str) -> String {
    match name.strip_prefix("sha256:").filter(|digest| digest.len() == 64) {
        Some(digest) => format!("sha256:{digest:.10}…"),
        None => name.to_owned(),
    }
}
