//! An app's rules, and one rule with what each machine runs.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use tidegate_shared::file::{LabelSetting, spell_labels};
use tidegate_shared::rule::{Algorithm, Rate, Rule, duration_in_words, with_commas};

use super::canary_limits;
use super::selector::{Flaw, Selector, setting_url, suggestions};
use super::traffic::RuleTraffic;
use crate::apps::queries::{
    self, AppSummary, LiveCanary, MachineView, RuleOnMachine, RuleSummary, RuleView, Runs,
};
use crate::model::error::Result;
use crate::model::{Revision, StoredRule};
use crate::web::digests;
use crate::web::pages::customer::Panel;
use crate::web::pages::layout::{
    Ago, Badge, Frame, Offline, OutcomeRate, Page, Pager, Tab, count, is_past, names, render,
    rule_url, share, short, with_parameter,
};
use crate::web::pages::rule_form::{Difference, STARTERS};
use crate::web::pages::session::PageRequest;
use crate::web::pages::traffic::jump::JumpBanner;
use crate::web::pages::traffic::overview::machine_url;

/// How many machines the card of a cluster budget lists.
const SHOWN_PARTS: usize = 12;

#[derive(Template)]
#[template(path = "rules.html")]
struct RulesPage {
    frame: Frame,
    app: AppSummary,
    banner: JumpBanner,
    rules: Vec<RuleSummary>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "rule.html")]
struct RulePage<'a> {
    frame: Frame,
    url: String,
    view: &'a RuleView,
    traffic: RuleTraffic,
    customer: Option<Panel>,
    listed: Vec<&'a (MachineView, RuleOnMachine)>,
    offline: Offline,
    pager: Pager,
    /// The machines that were ticked before this page of the list was opened.
    ticked: BTreeSet<String>,
    /// A choice of machines that was refused, as it was typed, and why.
    selector: Selector,
    flaw: Option<Flaw>,
    /// None if the page has them already.
    revisions: Option<(Vec<Revised>, Pager)>,
}

/// A revision in words, since its rule may take megabytes.
struct Revised {
    revision: String,
    sentence: String,
    author: String,
    at: jiff::Timestamp,
    difference: Option<Difference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OverviewQuery {
    /// The revision that an open page shows, which spares the database a query every second.
    revision: Option<String>,
    /// Present if the selector in the next two fields was sent back.
    refused: Option<String>,
    labels: String,
    percent: String,
}

pub async fn list(request: PageRequest) -> Page {
    let (hub, frame) = (request.hub()?, request.frame(Tab::Rules));
    let mut pager = Pager::new(&frame.live_url, "rule");
    let listed = pager.cut(queries::stored_rules(&hub), |stored| stored.words());
    let rules = queries::summaries(&hub, &listed);
    let banner = JumpBanner::new(&hub, &frame);
    render(&RulesPage { frame, app: queries::app(&hub), banner, rules, pager })
}

pub async fn show(request: PageRequest, Query(shown): Query<OverviewQuery>) -> Page {
    let hub = request.hub()?;
    let view = &queries::rule(&hub, &request.id)?;
    let frame = request.frame(Tab::Rules);
    let address = with_parameter(&frame.live_url, "revision", "");
    let has_them = request.is_background && shown.revision.as_ref() == Some(&view.stored.revision);
    let revisions = if has_them { None } else { Some(revisions(&request, &address).await?) };
    let url = rule_url(&request.app, &request.id);
    let live_url = with_parameter(&address, "revision", &view.stored.revision);
    let frame = Frame { live_url, ..frame };
    let mut pager = Pager::within(&address, "machine", "machines").sized(25);
    let mut listed = Vec::from_iter(&view.machines);
    let offline =
        Offline::take(&mut listed, &pager, |(it, rule)| (!rule.own_setting).then_some(it));
    let listed = pager.cut(listed, |it| words(it));
    let selector = Selector { labels: shown.labels, percent: shown.percent };
    let flaw = shown.refused.and_then(|_| selector.resolve(&hub).err());
    let traffic = RuleTraffic::new(&hub, view, &request.user.access)?;
    let ticked = pager.values_of("ticked").collect();
    let customer = frame.supports().then(|| Panel::blank(&hub, &request.id));
    render(&RulePage {
        customer,
        frame,
        traffic,
        url,
        view,
        listed,
        offline,
        pager,
        ticked,
        selector,
        flaw,
        revisions,
    })
}

impl RulePage<'_> {
    fn difference(&self, canary: &Rule) -> Option<Difference> {
        Some(Difference::between(self.view.stored.rule.as_ref()?, canary, ["Stored", "Canary"]))
    }

    /// Also for a rule that is not enabled yet.
    fn proxy_advice(&self) -> Option<queries::ProxyAdvice> {
        let canaries = self.view.canaries.iter().flat_map(|canary| &canary.rule);
        self.view.stored.rule.iter().chain(canaries).find(|rule| queries::reads_ip(rule))?;
        queries::proxy_advice(self.view.machines.iter().map(|(machine, _)| machine))
    }

    fn suggested(&self) -> Vec<String> {
        suggestions(self.view.machines.iter().map(|(machine, _)| machine))
    }

    fn ticked_elsewhere(&self) -> Vec<&String> {
        let is_listed = |name: &str| self.listed.iter().any(|(machine, _)| machine.name == name);
        self.ticked.iter().filter(|name| !is_listed(name)).collect()
    }

    fn flaw_in(&self, field: &str) -> Option<&str> {
        self.flaw.as_ref().filter(|(at, _)| *at == field).map(|(_, why)| why.as_str())
    }

    /// Then its canary's card has every button that it needs.
    fn is_only_a_canary(&self) -> bool {
        self.view.stored.rule.is_none() && self.view.canaries.iter().any(|it| it.rule.is_some())
    }

    /// Whether there is anything to do on some machines and not on others.
    fn offers_choice(&self) -> bool {
        let trying = self.view.canaries.iter().map(|it| it.machines.len() + it.away.len());
        self.frame.operates() && (self.view.stored.rule.is_some() || trying.sum::<usize>() > 1)
    }

    fn is_enabled_everywhere(&self) -> bool {
        !self.view.stored.settings.any_says(false)
    }

    /// Each label setting, strongest first, with how many online machines go by it.
    fn label_settings(&self) -> Vec<(&LabelSetting, usize)> {
        let followed =
            self.view.machines.iter().filter(|(it, rule)| it.online && !rule.own_setting);
        let followed = Vec::from_iter(followed.filter_map(|(_, rule)| rule.label_setting.as_ref()));
        let settings = self.view.stored.settings.by_label.iter().rev();
        settings.map(|it| (it, followed.iter().filter(|other| **other == it).count())).collect()
    }

    /// Which version a machine reports, in words.
    fn version(&self, rule: &RuleOnMachine) -> String {
        match &rule.runs {
            Runs::Unknown if rule.enabled => "Not reporting; set to enabled".to_owned(),
            Runs::Unknown => "Not reporting; set to disabled".to_owned(),
            Runs::Nothing => "No version of this rule".to_owned(),
            Runs::Stored if rule.expired => "Holds the stored rule, past its time".to_owned(),
            Runs::Stored if rule.active => "The stored rule".to_owned(),
            Runs::Stored => "Holds the stored rule, switched off".to_owned(),
            Runs::Canary { token } => format!("Canary {}", short(token)),
            Runs::Older { revision } => format!("The older revision {}", short(revision)),
        }
    }
}

/// One page of a rule's revisions, newest first.
async fn revisions(request: &PageRequest, address: &str) -> Result<(Vec<Revised>, Pager)> {
    let mut pager = Pager::within(address, "revision", "revisions").sized(10);
    let search = pager.search();
    let PageRequest { console, app, id, user, .. } = request;
    let matches = |text: &str| search.matches(&digests::searchable(text, &user.access));
    let found = console.database.find_revisions(app, id, matches).await?;
    let mut listed = Vec::new();
    for &position in &found[pager.settle(found.len())] {
        let found = console.database.revision_at(app, id, position).await?;
        listed.extend(found.map(|(Revision { revision, rule, author, at }, old)| {
            let change = |old| Difference::between(&old, &rule, ["Before", "After"]).in_excerpts();
            Revised { revision, sentence: rule.sentence(), author, at, difference: old.map(change) }
        }));
    }
    Ok((listed, pager))
}

/// The time that a cluster budget's figures cover.
fn span(rate: &Rate) -> String {
    if let Some(calendar) = rate.period().calendar() {
        return format!("in this {calendar}");
    }
    let period = duration_in_words(rate.period_ms);
    match rate.algorithm {
        Algorithm::FixedWindow if rate.per.is_none() => format!("in this window of {period}"),
        _ => format!("in the last {}", period.strip_prefix("1 ").unwrap_or(&period)),
    }
}

/// What a search of a rule's machines looks through.
fn words((machine, rule): &(MachineView, RuleOnMachine)) -> String {
    let states = Badge::of_rule_on(machine, rule).into_iter().map(|badge| badge.word);
    Vec::from_iter(states.chain([machine.words()])).join(" ")
}

/// The stored rule's sentence or, if there is none, its canary's.
pub fn sentence(stored: &StoredRule, canaries: &[LiveCanary]) -> String {
    let rule = stored.rule.as_ref().or_else(|| canaries.iter().find_map(|it| it.rule.as_ref()));
    let lost = "Only its name is stored: it was a canary, and no agent reports it now.";
    rule.map_or_else(|| lost.to_owned(), |rule| rule.sentence())
}
