//! The banner that says what changed when traffic jumped or the service slowed, and offers rules.

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::Timestamp;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::{CallType, Rule};

use super::slowdown::SlowdownNotice;
use crate::apps::queries::{self, Jump, Reach};
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::web::pages::layout::{Ago, Frame, count, figure, percent, query_value, rule_url};

const NAMED: usize = 3;

/// Its place stays in the page while traffic is calm, so that a refresh can fill it.
#[derive(Template)]
#[template(path = "traffic/jump.html")]
pub struct JumpBanner {
    pub jump: Option<Jump>,
    /// The name of a rule that refuses other clients with the flood.
    blunt_rule: Option<String>,
    /// The name of a rule whose adaptive limit is at work on the flood.
    shedding_rule: Option<String>,
    offer: Option<Offer>,
    slowdown: Option<SlowdownNotice>,
    is_switched_on: bool,
}

impl HtmlSafe for JumpBanner {}

struct Offer {
    /// None for a rule that exists already.
    new_rule: Option<NewRule>,
    button: String,
    url: String,
}

struct NewRule {
    sentence: String,
    restores: bool,
    refuses_others: bool,
}

impl JumpBanner {
    pub fn new(hub: &Hub, frame: &Frame) -> Self {
        let jump = queries::jump(hub);
        let blunt = jump.as_ref().and_then(|jump| jump.blunt_rule(hub));
        let offer = jump.as_ref().filter(|_| frame.operates()).and_then(|jump| {
            let offer = Offer::new(hub, &frame.app, jump);
            let needed = offer.filter(|offer| offer.new_rule.is_none() || !jump.is_held());
            needed.or_else(|| Some(Offer::to_open(&frame.app, blunt.as_ref()?)))
        });
        let shedding = jump.as_ref().and_then(|jump| jump.shedding_rule(hub));
        Self {
            jump,
            blunt_rule: blunt.map(|it| it.name.clone()),
            shedding_rule: shedding.map(|it| it.name.clone()),
            offer,
            slowdown: SlowdownNotice::new(hub, frame),
            is_switched_on: frame.switch == Switch::On,
        }
    }

    /// Whether the main button is the jump's. It comes first, and a slowdown must not move it.
    fn leads_with_a_limit(&self) -> bool {
        self.offer.is_some()
            && self.shedding_rule.is_none()
            && self.jump.as_ref().is_some_and(|jump| !jump.is_held())
    }

    fn tone(&self) -> &'static str {
        let is_held = self.slowdown.is_none() && self.jump.as_ref().is_some_and(Jump::is_held);
        match (is_held, &self.blunt_rule) {
            (false, _) if self.shedding_rule.is_some() && self.slowdown.is_none() => "warn",
            (false, _) => "bad",
            (true, Some(_)) => "warn",
            (true, None) => "good",
        }
    }
}

impl Offer {
    fn new(hub: &Hub, app: &str, jump: &Jump) -> Option<Self> {
        let (remedy, noun) = (jump.remedy(), jump.kind.noun());
        let json = jump.rule(&remedy);
        let rule = Rule::from_json(&json).ok()?;
        if let Some(stored) = queries::stored_rules(hub).iter().find(|it| it.name == rule.name) {
            return Some(Self::to_open(app, stored));
        }
        let button = match (&remedy.reach, jump.calls.call_type, &jump.calls.endpoint) {
            (Reach::OneSource(_), ..) => format!("Limit this {noun}…"),
            (Reach::EachSource, ..) => format!("Limit each {noun}…"),
            (Reach::Everyone, _, None) => "Limit all routes…".to_owned(),
            (Reach::Everyone, CallType::Web, _) => "Limit this route…".to_owned(),
            (Reach::Everyone, CallType::Method, _) => "Limit this method…".to_owned(),
        };
        let url = format!("{}?rule={}", rule_url(app, "new"), query_value(&json.to_string()));
        let refuses_others = remedy.reach == Reach::Everyone;
        let new = NewRule { sentence: rule.sentence(), restores: remedy.restores, refuses_others };
        Some(Self { new_rule: Some(new), button, url })
    }

    fn to_open(app: &str, stored: &StoredRule) -> Self {
        let button = format!("Open “{}”", stored.name);
        Self { new_rule: None, button, url: rule_url(app, &stored.id) }
    }
}

fn began(second: i64) -> Ago {
    Ago::of(&Timestamp::from_second(second).unwrap_or_default())
}

/// Who sends the rise.
fn sources(jump: &Jump) -> String {
    let (noun, named) = (jump.kind.noun(), jump.flooders.iter().map(|(_, now)| now).sum::<f64>());
    let who = match &jump.flooders[..] {
        [] if jump.present.by_source(&jump.place, jump.kind).is_empty() => {
            return "Agents do not report who sends them.".to_owned();
        }
        [] => return format!("They come from many {noun}s, and none stands out."),
        [(name, _)] => format!("{name} sends"),
        several => {
            let names = Vec::from_iter(several.iter().take(NAMED).map(|(name, _)| name.as_str()));
            let more = if several.len() > NAMED { ", …" } else { "" };
            format!("{} ({}{more}) send", count(several.len(), noun), names.join(", "))
        }
    };
    format!("{who} {} of them.", percent((named / jump.now * 100.0).min(100.0)))
}
