//! The part of the banner that says how the service has slowed, and turns on an adaptive rule.

use axum::body::Bytes;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Rule;

use crate::apps::commands::{self, RuleRef};
use crate::apps::queries::{self, Cover, Slowdown};
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::model::error::Error;
use crate::web::pages::layout::{
    Failure, Flash, Frame, Page, Tab, figure, percent, query_value, rule_url,
};
use crate::web::pages::rule_form::FormInput;
use crate::web::pages::session::PageRequest;

pub struct SlowdownNotice {
    pub slowdown: Slowdown,
    pub offer: Option<AdaptiveOffer>,
}

pub struct AdaptiveOffer {
    /// What comes before the rule's sentence.
    pub lead: String,
    pub sentence: Option<String>,
    pub button: Option<Button>,
    /// The words and the address of the way to look closer.
    pub link: (String, String),
}

/// It acts at once, on all machines.
pub struct Button {
    pub action: String,
    /// A hidden field that holds it to what the banner showed.
    pub field: (&'static str, String),
}

impl SlowdownNotice {
    /// None while the service keeps up, or an adaptive rule is at work on it.
    pub fn new(hub: &Hub, frame: &Frame) -> Option<Self> {
        let (slowdown, app) = (queries::slowdown(hub)?, &frame.app);
        let offer = match queries::adaptive_cover(hub) {
            Cover::Blocking if frame.switch == Switch::On => return None,
            _ if !frame.operates() => None,
            Cover::Blocking => Some(AdaptiveOffer::to_switch_on(app)),
            Cover::Disabled(stored) => Some(AdaptiveOffer::to_enable(app, &stored)),
            Cover::Monitor(stored) => Some(AdaptiveOffer::to_block(app, &stored)),
            Cover::Missing => AdaptiveOffer::of_starter(hub, app),
        };
        Some(Self { slowdown, offer })
    }

    pub fn heading(&self) -> String {
        match self.slowdown.latencies_ms() {
            Some((before, now)) => format!("Latency rose from {} to {}", time(before), time(now)),
            None => "Most calls time out or fail".to_owned(),
        }
    }

    pub fn load(&self) -> String {
        let [before, now] =
            [self.slowdown.before, self.slowdown.now].map(|it| figure(it.per_second()));
        if self.slowdown.has_more_load() {
            format!("Load rose from {before} to {now} calls a second.")
        } else {
            format!(
                "The service may have lost capacity: it gets {now} calls a second, and got {before} before."
            )
        }
    }

    pub fn effects(&self) -> String {
        let Slowdown { before, now, .. } = &self.slowdown;
        let in_flight = (now.in_flight() >= (before.in_flight() * 2.0).max(1.0)).then(|| {
            let [before, now] = [before, now].map(|it| figure(it.in_flight()));
            format!("Calls in flight rose from {before} to at least {now}.")
        });
        let unserved = self.slowdown.falls_behind().then(|| {
            let [before, now] = [before, now].map(|it| percent(it.unserved() * 100.0));
            format!("{now} of calls fail or get no answer, up from {before}.")
        });
        Vec::from_iter(in_flight.into_iter().chain(unserved)).join(" ")
    }
}

impl AdaptiveOffer {
    fn of_starter(hub: &Hub, app: &str) -> Option<Self> {
        let json = queries::stay_up_rule(hub);
        let rule = Rule::from_kept(&json).ok()?;
        if let Some(stored) = queries::stored_rules(hub).iter().find(|it| it.name == rule.name) {
            let lead = format!("“{}” does not guard most calls on all machines.", stored.name);
            return Some(Self::to_open(app, stored, lead));
        }
        let form = format!("{}?rule={}", rule_url(app, "new"), query_value(&json.to_string()));
        Some(Self {
            lead: "To keep the service up:".to_owned(),
            sentence: Some(rule.sentence()),
            button: Some(Button {
                action: Tab::Traffic.url(app),
                field: ("rule", json.to_string()),
            }),
            link: ("Adjust it first…".to_owned(), form),
        })
    }

    fn to_enable(app: &str, stored: &StoredRule) -> Self {
        let place = if stored.enabled_anywhere() { " on some machines" } else { "" };
        let action = format!("{}/change?do=enable-all", rule_url(app, &stored.id));
        let button = Some(Button { action, field: ("version", stored.version()) });
        let lead = format!("“{}” is made for this, but is disabled{place}:", stored.name);
        let sentence = stored.rule.as_ref().map(|rule| rule.sentence());
        Self { button, sentence, ..Self::to_open(app, stored, lead) }
    }

    fn to_block(app: &str, stored: &StoredRule) -> Self {
        let name = &stored.name;
        let lead = format!("“{name}” is made for this, but only monitors. Change its mode to act.");
        let link = (format!("Edit “{name}”…"), format!("{}/edit", rule_url(app, &stored.id)));
        Self { link, ..Self::to_open(app, stored, lead) }
    }

    fn to_switch_on(app: &str) -> Self {
        let link = ("Change the switch…".to_owned(), format!("/apps/{app}/switch"));
        Self { lead: "An adaptive rule is enabled.".to_owned(), sentence: None, button: None, link }
    }

    fn to_open(app: &str, stored: &StoredRule, lead: String) -> Self {
        let link = (format!("Open “{}”", stored.name), rule_url(app, &stored.id));
        Self { lead, sentence: None, button: None, link }
    }
}

/// Stores the rule that the banner showed, and enables it on all machines.
pub async fn turn_on(request: PageRequest, body: Bytes) -> Page {
    let input = FormInput::parse(&body).ok_or_else(Failure::unreadable_form)?;
    let json = serde_json::from_str(input.get("rule")).map_err(|_| Failure::unreadable_form())?;
    let hub = request.hub()?;
    let outcome = async {
        let rule = Rule::from_input(&json)?;
        if !matches!(queries::adaptive_cover(&hub), Cover::Missing) {
            let why =
                "Nothing was done: someone added an adaptive rule after you opened that page.";
            return Err(Error::Conflict(why.to_owned()));
        }
        commands::submit(&hub, request.actor(), RuleRef::New, rule, true).await
    };
    match outcome.await {
        Ok(written) => {
            let message = format!("Submitted and enabled “{}”.", written.stored.name);
            let url = rule_url(&request.app, &written.stored.id);
            request.redirect(&url, Flash::delivered(message, written.delivery))
        }
        Err(error) => request.conclude(&Tab::Rules.url(&request.app), Err(error)),
    }
}

fn time(milliseconds: f64) -> String {
    match milliseconds {
        ..999.5 => format!("{} ms", figure(milliseconds)),
        _ => format!("{} s", figure(milliseconds / 1e3)),
    }
}
