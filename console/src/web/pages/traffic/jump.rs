//! The banner that says what changed when traffic jumped, and offers the rule to undo that.

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::Timestamp;
use tidegate_shared::rule::{CallType, Rule};

use crate::apps::queries::{self, Jump, Reach};
use crate::fleet::Hub;
use crate::web::pages::layout::{Ago, Frame, count, figure, percent, query_value, rule_url};

const NAMED: usize = 3;

/// Its place stays in the page while traffic is calm, so that a refresh can fill it.
#[derive(Template)]
#[template(path = "traffic/jump.html")]
pub struct JumpBanner {
    pub jump: Option<Jump>,
    offer: Option<Offer>,
}

impl HtmlSafe for JumpBanner {}

struct Offer {
    /// None for a rule that exists already.
    sentence: Option<String>,
    button: String,
    url: String,
}

impl JumpBanner {
    pub fn new(hub: &Hub, frame: &Frame) -> Self {
        let jump = queries::jump(hub);
        let open = jump.as_ref().filter(|jump| frame.operates() && !jump.is_held());
        Self { offer: open.and_then(|jump| Offer::new(hub, &frame.app, jump)), jump }
    }
}

impl Offer {
    fn new(hub: &Hub, app: &str, jump: &Jump) -> Option<Self> {
        let (remedy, noun) = (jump.remedy(), jump.kind.noun());
        let json = jump.rule(&remedy);
        let rule = Rule::from_json(&json).ok()?;
        if let Some(stored) = queries::stored_rules(hub).iter().find(|it| it.name == rule.name) {
            let button = format!("Open “{}”", stored.name);
            return Some(Self { sentence: None, button, url: rule_url(app, &stored.id) });
        }
        let button = match (remedy.reach, jump.calls.call_type, &jump.calls.endpoint) {
            (Reach::OneSource(_), ..) => format!("Limit this {noun}…"),
            (Reach::EachSource, ..) => format!("Limit each {noun}…"),
            (Reach::Everyone, _, None) => "Limit all routes…".to_owned(),
            (Reach::Everyone, CallType::Web, _) => "Limit this route…".to_owned(),
            (Reach::Everyone, CallType::Method, _) => "Limit this method…".to_owned(),
        };
        let url = format!("{}?rule={}", rule_url(app, "new"), query_value(&json.to_string()));
        Some(Self { sentence: Some(rule.sentence()), button, url })
    }
}

fn began(jump: &Jump) -> Ago {
    Ago::of(&Timestamp::from_second(jump.since).unwrap_or_default())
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
