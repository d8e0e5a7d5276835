//! The audit trail, of an app or of the accounts.

use askama::Template;
use serde::Deserialize;
use serde_json::Value;
use tidegate_shared::file::{LabelSettings, Labels};
use tidegate_shared::rule::{Action, CallType, Rule};

use super::layout::{Ago, Frame, Page, Pager, Tab, names, render, rule_url};
use super::rule_form::Difference;
use super::rules::rollback;
use super::rules::selector::setting_url;
use super::session::PageRequest;
use crate::apps::queries;
use crate::database::EventFilter;
use crate::model::{AuditAction, Ending, Event, StoredRule};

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
    event: Event,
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
    let filter = EventFilter { app, search: &search, ..EventFilter::default() };
    let range = pager.settle(request.console.database.count_events(&filter).await? as usize);
    let events =
        request.console.database.events(&filter, range.start as u32, range.len() as u32).await?;
    let rows = events.into_iter().map(|(id, event)| Row::new(request, app, id, event)).collect();
    render(&AuditPage { frame, rows, pager })
}

impl Row {
    fn new(request: &PageRequest, app: Option<&str>, id: i64, event: Event) -> Self {
        let sides = [&event.before, &event.after].map(|it| it.as_ref().unwrap_or(&Value::Null));
        let rule = app.zip(event.rule_id.as_deref());
        let stored = rule.and_then(|(_, id)| queries::stored_rule(&request.hub().ok()?, id).ok());
        let (detail, difference) = describe(sides);
        let way_back = rule.and_then(|(app, id)| {
            if let Ok(labels) = Labels::deserialize(&sides[1]["labels"]) {
                let verb = undoing(&labels, sides, stored.as_deref()?)?;
                return Some(("Undo…", setting_url(&rule_url(app, id), verb, &labels)));
            }
            // The version before such a change was off, so going back to it would not undo it.
            let turned_on = sides[0]["enabled"] == false && sides[1]["enabled"] == true;
            let stands =
                |it: &StoredRule| it.settings.enabled && sides[1]["revision"] == it.revision;
            if turned_on && stored.as_deref().is_some_and(stands) {
                return Some(("Undo by disabling…", rule_url(app, id) + "/change?do=disable-all"));
            }
            let (words, to) = way_back(event.action, sides, stored.as_deref())?;
            Some((words, rollback::url(app, id, to, stored.as_ref().map_or("", |it| &it.revision))))
        });
        let url = rule.filter(|_| stored.is_some()).map(|(app, id)| rule_url(app, id));
        Self { id, event, url, detail, difference, way_back }
    }
}

fn describe(sides: [&Value; 2]) -> (Option<String>, Option<Difference>) {
    if let Some(machines) = sides[1]["canary"].as_str().and(sides[1]["machines"].as_array()) {
        let ending = Ending::deserialize(&sides[1]["reason"]).ok();
        let why = ending.map(|why| format!(", because {}", why.in_words())).unwrap_or_default();
        let machines = names(machines.iter().flat_map(Value::as_str));
        return (Some(format!("On {machines}{why}.")), None);
    }
    let [old, new] = sides.map(|side| Rule::from_json(&side["rule"]).ok());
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
    (new.or(old).map(|rule| rule.sentence()), Some(difference).filter(|it| !it.is_empty()))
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
        Some(action) if field == "action" => match Action::from_json(action) {
            // The sentence leaves out a long body, which may be all that changed.
            Ok(it) => match action["body"].as_str() {
                Some(body) => format!("{}\n{body:.2000}", it.in_words(CallType::Web)),
                None => it.in_words(CallType::Web),
            },
            Err(_) => action.to_string(),
        },
        Some(settings) => names(settings.as_object().into_iter().flatten().map(|(name, on)| {
            format!("{name} {}", if *on == true { "enabled" } else { "disabled" })
        })),
    }
}

/// What undoes a change to the setting for `labels`, if that change still stands.
fn undoing(labels: &Labels, sides: [&Value; 2], stored: &StoredRule) -> Option<&'static str> {
    let [old, new] = sides
        .map(|side| LabelSettings::deserialize(&side["label_settings"]).ok()?.of_labels(labels));
    let verb = old.map_or("clear", |enabled| if enabled { "enable" } else { "disable" });
    (old != new && stored.settings.by_label.of_labels(labels) == new).then_some(verb)
}

/// The revision that an event's button leads to.
fn way_back<'a>(
    action: AuditAction,
    sides: [&'a Value; 2],
    stored: Option<&StoredRule>,
) -> Option<(&'static str, &'a str)> {
    let [old, new] = sides.map(|it| it["revision"].as_str().filter(|_| !it["rule"].is_null()));
    match stored {
        None if action == AuditAction::RuleDelete => Some(("Restore…", old?)),
        None => Some(("Restore this version…", new?)),
        Some(stored) if new? == stored.revision => Some(("Undo…", old?)),
        Some(_) => Some(("Roll back to this…", new?)),
    }
}
