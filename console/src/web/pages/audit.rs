//! The audit trail, of an app or of the accounts.

use askama::Template;
use serde::Deserialize;
use serde_json::Value;
use tidegate_shared::file::LabelSettings;
use tidegate_shared::rule::{Action, CallType, Rule, with_commas};

use super::layout::{Ago, Frame, Page, Pager, Tab, names, render, rule_url};
use super::rule_form::Difference;
use super::session::PageRequest;
use crate::apps::queries;
use crate::database::EventFilter;
use crate::model::{AuditAction, Ending, Event};

const HEADINGS: [&str; 2] = ["Before", "After"];
/// The fields of an event's two sides that are shown besides a rule.
const FIELDS: [(&str, &str); 10] = [
    ("enabled", "Enabled"),
    ("label_settings", "Label settings"),
    ("machines", "Machines' own settings"),
    ("rules", "Its own settings"),
    ("action", "Answer"),
    ("state", "Switch"),
    ("role", "Role"),
    ("origin", "Receiver"),
    ("events", "Events"),
    ("apps", "Apps"),
];

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage {
    frame: Frame,
    rows: Vec<Row>,
    pager: Pager,
}

struct Row {
    id: i64,
    /// Without its two sides.
    event: Event,
    tail: String,
    /// Where its subject is, if that still exists.
    url: Option<String>,
    detail: Option<String>,
    difference: Option<Difference>,
    /// A button's words, and its address.
    way_back: Option<(&'static str, String)>,
}

pub async fn of_app(request: PageRequest) -> Page {
    let hub = request.hub()?;
    show(&request, request.frame(Tab::History), Some(hub.name())).await
}

pub async fn of_accounts(request: PageRequest) -> Page {
    show(&request, request.section("/history"), None).await
}

async fn show(request: &PageRequest, frame: Frame, app: Option<&str>) -> Page {
    let mut pager = Pager::new(&frame.live_url, "change").sized(25);
    let search = pager.typed.clone();
    let reads_digests = request.user.access.reads_digests();
    let filter = EventFilter { app, search: &search, reads_digests, ..EventFilter::default() };
    let range = pager.settle(request.console.database.count_events(&filter).await? as usize);
    let (skip, limit) = (range.start as u32, range.len() as u32);
    let row = |id, event| Some(Row::new(request, app, id, event));
    let rows = request.console.database.events(&filter, skip, limit, row).await?;
    render(&AuditPage { frame, rows, pager })
}

impl Row {
    fn new(request: &PageRequest, app: Option<&str>, id: i64, event: Event) -> Self {
        let rule = app.zip(event.rule_id.as_deref());
        let stored = rule.and_then(|(_, id)| queries::stored_rule(&request.hub().ok()?, id).ok());
        let (detail, difference) =
            if event.is_summary() { (Some(tally(&event)), None) } else { describe(event.sides()) };
        let mut running = stored.iter().flat_map(|stored| stored.open_canaries());
        let has_ended = event.action == AuditAction::CanaryStart
            && !running.any(|(key, _)| event.sides()[1]["canary"] == key.token);
        let words = if event.is_summary() { "Undo all…" } else { "Undo…" };
        let can_undo = event.why_not_undoable().is_none() && !has_ended;
        let way_back = app
            .filter(|_| can_undo)
            .map(|app| (words, format!("{}/{id}/undo", Tab::History.url(app))));
        let url = rule.filter(|_| stored.is_some()).map(|(app, id)| rule_url(app, id));
        Self {
            id,
            tail: event.tail(),
            event: event.between(None, None),
            url,
            detail,
            difference,
            way_back,
        }
    }
}

fn describe(sides: [&Value; 2]) -> (Option<String>, Option<Difference>) {
    if let Some(machines) = sides[1]["canary"].as_str().and(sides[1]["machines"].as_array()) {
        let ending = Ending::deserialize(&sides[1]["reason"]).ok();
        let why = ending.map(|why| format!(", because {}", why.in_words())).unwrap_or_default();
        let machines = names(machines.iter().flat_map(Value::as_str));
        return (Some(format!("On {machines}{why}.")), None);
    }
    let [old, new] = sides.map(|side| Rule::from_kept(&side["rule"]).ok());
    let mut difference = match (&old, &new) {
        (Some(old), Some(new)) => Difference::between(old, new, HEADINGS),
        (Some(rule), None) | (None, Some(rule)) if sides.iter().any(|side| side.is_null()) => {
            let state = if sides[1]["enabled"] == true { " Enabled at once." } else { "" };
            return (Some(rule.sentence() + state), None);
        }
        _ => Difference::none(HEADINGS),
    };
    for (field, label) in FIELDS {
        difference = difference.with(label, sides.map(|side| in_words(field, side.get(field))));
    }
    let difference = Some(difference.in_excerpts()).filter(|it| !it.is_empty());
    (new.or(old).map(|rule| rule.sentence()), difference)
}

fn in_words(field: &str, value: Option<&Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::Null) => "All".to_owned(),
        Some(Value::Bool(on)) => if *on { "Yes" } else { "No" }.to_owned(),
        Some(Value::String(text)) => text.clone(),
        Some(Value::Array(topics)) if field == "events" => {
            names(topics.iter().flat_map(Value::as_str)).replace('_', " ")
        }
        Some(settings) if field == "label_settings" => {
            let settings = LabelSettings::deserialize(settings).unwrap_or_default();
            Vec::from_iter(settings.iter().map(ToString::to_string)).join(";\n")
        }
        Some(Value::Array(items)) => names(items.iter().flat_map(Value::as_str)),
        Some(action) if field == "action" => {
            Action::from_json(action).map_or_else(|_| action.to_string(), |it| action_in_words(&it))
        }
        Some(settings) => names(settings.as_object().into_iter().flatten().map(|(name, on)| {
            format!("{name} {}", if *on == true { "enabled" } else { "disabled" })
        })),
    }
}

/// The sentence leaves out the body and the headers, which may be all that changed.
pub(super) fn action_in_words(action: &Action) -> String {
    let mut lines = vec![action.in_words(CallType::Web)];
    lines.extend(action.headers().map(|(name, value)| format!("{name}: {value}")));
    lines.extend(serde_json::json!(action)["body"].as_str().map(|body| format!("{body:.2000}")));
    lines.join("\n")
}

/// "2 added, 1 removed."
fn tally(event: &Event) -> String {
    let counts = event.counts().into_iter().zip(["added", "changed", "removed"]);
    let parts = counts.filter(|(count, _)| *count > 0);
    let parts = parts.map(|(count, done)| format!("{} {done}", with_commas(count as u64)));
    Vec::from_iter(parts).join(", ") + "."
}
