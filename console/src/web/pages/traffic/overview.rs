//! The pages that show traffic: an app's, and one machine's.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::extract::Query;
use serde::Deserialize;
use tidegate_shared::rule::with_commas;

use super::charts;
use crate::apps::queries::{self, AppSummary, Busiest, MachineView, Ranked, RuleOnMachine};
use crate::model::error::Error;
use crate::traffic::TrafficScope;
use crate::web::pages::Visit;
use crate::web::pages::layout::frame::{Frame, Page, Tab, query_value, render, rule_url};
use crate::web::pages::layout::paging::Pager;
use crate::web::pages::layout::widgets::{Ago, Badge, OutcomeRate, count};

const SHOWN: usize = 8;

#[derive(Template)]
#[template(path = "traffic.html")]
struct TrafficPage {
    frame: Frame,
    app: AppSummary,
    charts_url: String,
    lists: Vec<List>,
}

#[derive(Template)]
#[template(path = "machine.html")]
struct MachinePage {
    frame: Frame,
    machine: MachineView,
    /// The name of the one rule that the charts are about.
    charted: Option<String>,
    charts_url: String,
    lists: Vec<List>,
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
    pub rows: Vec<Row>,
}

impl HtmlSafe for List {}

pub struct Row {
    pub busy: Ranked,
    /// The rule form that it fills in. Without one, the name can be copied.
    pub form_url: Option<String>,
}

/// In the query, since a machine's name may be anything, `..` too.
#[derive(Deserialize)]
pub struct Named {
    name: String,
    rule: Option<String>,
}

pub async fn of_app(visit: Visit) -> Page {
    let (hub, frame) = (visit.hub()?, visit.frame(Tab::Traffic));
    let lists = lists(&frame, queries::busiest(&hub, None)?);
    let charts_url = charts::url(&visit.app, TrafficScope::default());
    render(&TrafficPage { frame, app: queries::app(&hub), charts_url, lists })
}

pub async fn of_machine(visit: Visit, Query(Named { name, rule }): Query<Named>) -> Page {
    let hub = visit.hub()?;
    let mut named = queries::machines(&hub);
    named.retain(|machine| machine.name == name);
    let found = queries::machines_with_rules(&hub, named).pop();
    let (machine, rules) = found.ok_or_else(|| Error::not_found("machine", &name))?;
    let charted = rule.as_ref().map(|id| queries::stored_rule(&hub, id)).transpose()?;
    let frame = visit.frame(Tab::Machines);
    let mut pager = Pager::within(&frame.live_url, "rule", "rules");
    let scope = TrafficScope { rule: rule.as_deref(), machine: Some(&name) };
    render(&MachinePage {
        rules: pager.cut(rules, |rule| rule.name.clone()),
        charted: charted.map(|stored| stored.name.clone()),
        charts_url: charts::url(&visit.app, scope),
        lists: lists(&frame, queries::busiest(&hub, Some(&name))?),
        machine,
        pager,
        frame,
    })
}

pub fn machine_url(app: &str, name: &str) -> String {
    format!("/apps/{app}/machine?name={}", query_value(name))
}

fn lists(frame: &Frame, Busiest { routes, methods, callers, clients }: Busiest) -> Vec<List> {
    let list = |(id, title, names): (_, _, Vec<Ranked>)| {
        let row = |busy: Ranked| {
            let form = rule_url(&frame.app, "new");
            let url = format!("{form}?busy={id}&name={}", query_value(&busy.name));
            Row { busy, form_url: frame.operates().then_some(url) }
        };
        let rows = names.into_iter().take(SHOWN).map(row).collect();
        List { id, title, refused: "Refused", rows }
    };
    let all = [
        ("routes", "Routes", routes),
        ("clients", "Clients", clients),
        ("methods", "Methods", methods),
        ("callers", "Callers", callers),
    ];
    all.into_iter().map(list).filter(|list| !list.rows.is_empty()).collect()
}

impl List {
    fn most_calls(&self) -> u64 {
        self.rows.iter().map(|row| row.busy.calls).max().unwrap_or(1)
    }
}

impl Row {
    /// A hash is cut to what tells it from its neighbours.
    fn shown_name(&self) -> String {
        let name = &self.busy.name;
        match name.strip_prefix("sha256:").filter(|digest| digest.len() == 64) {
            Some(digest) => format!("sha256:{}…", String::from_iter(digest.chars().take(10))),
            None => name.clone(),
        }
    }

    fn refused_share(&self) -> String {
        percent(self.busy.refused as f64 * 100.0 / self.busy.calls.max(1) as f64)
    }
}

/// With as many decimals as are worth reading.
pub fn figure(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        ..0.095 => format!("{value:.2}"),
        ..9.95 => format!("{value:.1}"),
        _ => with_commas(value.round() as u64),
    }
}

/// Never rounds some to none, nor most to all.
pub fn percent(value: f64) -> String {
    match value {
        0.0 | 100.0.. => format!("{value:.0}%"),
        ..0.1 => "under 0.1%".to_owned(),
        99.5.. => "over 99%".to_owned(),
        _ => format!("{}%", figure(value)),
    }
}
