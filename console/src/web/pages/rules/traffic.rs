//! The traffic on a rule's page: its charts, its busiest values, and each canary beside the rest.

mod comparison;

use std::collections::BTreeMap;

use askama::Template;
use askama::filters::HtmlSafe;
use tidegate_shared::rule::Mode;

use self::comparison::SideBySide;
use crate::apps::queries::{self, AdaptiveStatus, LiveCanary, RuleView};
use crate::fleet::Hub;
use crate::model::Access;
use crate::model::error::Result;
use crate::traffic::TrafficScope;
use crate::web::digests::label_values;
use crate::web::pages::layout::count;
use crate::web::pages::traffic::charts;
use crate::web::pages::traffic::overview::List;

#[derive(Template)]
#[template(path = "traffic/rule.html")]
pub struct RuleTraffic {
    charts_url: String,
    lists: Vec<List>,
    /// How many seconds the lists are of.
    heard_seconds: usize,
    reads_digests: bool,
    pub adaptive: Vec<AdaptiveStatus>,
    /// By canary token.
    pub comparisons: BTreeMap<String, SideBySide>,
}

impl HtmlSafe for RuleTraffic {}

impl RuleTraffic {
    pub fn new(hub: &Hub, view: &RuleView, reader: &Access) -> Result<Self> {
        let RuleView { stored, canaries, .. } = view;
        let values = label_values(queries::values(hub, &stored.id)?, &stored.id, reader);
        let is_monitor = stored.rule.as_ref().is_some_and(|it| it.mode == Mode::Monitor);
        let refused = match is_monitor {
            true if view.activity.may_refuse_more => "Would refuse at least",
            true => "Would refuse",
            false => "Refused",
        };
        let lists = [
            List::of("busiest-values", "Busiest values", values.busiest),
            List::of("refused-values", "Most refused values", values.most_refused),
        ];
        let running = canaries.iter().filter(|canary| !canary.machines.is_empty());
        let compare = |canary: &LiveCanary| {
            (canary.token.clone(), SideBySide::of(queries::compare(hub, stored, canary)))
        };
        let scope = TrafficScope { rule: Some(&stored.id), machine: None };
        Ok(Self {
            charts_url: charts::url(hub.name(), scope),
            reads_digests: reader.reads_digests(),
            heard_seconds: values.heard_seconds as usize,
            lists: lists.into_iter().flatten().map(|list| List { refused, ..list }).collect(),
            adaptive: queries::adaptive_status(view, None),
            comparisons: running.map(compare).collect(),
        })
    }
}
