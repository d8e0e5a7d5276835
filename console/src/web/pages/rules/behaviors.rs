//! Named behaviours: answers that several rules share.

use askama::Template;
use axum::body::Bytes;
use axum::extract::Query;
use axum::http::StatusCode;
use serde::Deserialize;
use tidegate_shared::rule::{Action, CallType};

use crate::apps::commands;
use crate::apps::queries::{self, BehaviorView, MachineView};
use crate::model::error::{Error, Result};
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::{
    Failure, Flash, Frame, Page, Pager, Tab, count, machine_names, names, query_value, render,
    render_as,
};
use crate::web::pages::rule_form::{Form, FormInput};
use crate::web::pages::session::PageRequest;

#[derive(Template)]
#[template(path = "behaviors.html")]
struct BehaviorsPage {
    frame: Frame,
    behaviors: Vec<BehaviorView>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "behavior_editor.html")]
struct EditorPage {
    frame: Frame,
    form: Form,
    /// Whether the form has been judged, so that its faults follow what is typed.
    checked: bool,
    existing: Option<BehaviorView>,
    machines: Vec<MachineView>,
}

/// In the query, since a name may hold any character. Empty for a new behaviour.
#[derive(Deserialize)]
pub struct BehaviorQuery {
    #[serde(default)]
    name: String,
}

pub async fn list(request: PageRequest) -> Page {
    let behaviors = queries::behaviors(&request.hub()?);
    let frame = request.frame(Tab::Behaviors);
    let mut pager = Pager::new(&frame.live_url, "behaviour");
    let behaviors = pager.cut(behaviors, |it| {
        format!("{} {} {}", it.name, sentence(&it.action), it.used_by.join(" "))
    });
    render(&BehaviorsPage { frame, behaviors, pager })
}

pub async fn open(
    request: PageRequest,
    Query(BehaviorQuery { name }): Query<BehaviorQuery>,
) -> Page {
    let action = match name.as_str() {
        "" => Action::from_json(&serde_json::json!({"kind": "json"})).unwrap_or_default(),
        name => queries::behavior(&request.hub()?, name)?.action,
    };
    let form = Form::for_behavior(FormInput::of_behavior(&name, &action));
    render(&EditorPage::new(&request, &name, form)?)
}

pub async fn post(request: PageRequest, Query(named): Query<BehaviorQuery>, body: Bytes) -> Page {
    let mut input = FormInput::parse(&body).ok_or_else(Failure::unreadable_form)?;
    let (command, was_checked) = (input.take("do"), !input.take("checked").is_empty());
    let edited = named.name;
    if !edited.is_empty() {
        input.set("name", &edited);
    }
    let mut page = EditorPage::new(&request, &edited, Form::for_behavior(input))?;
    page.checked = was_checked || command != "refresh";
    let behavior = if page.checked { page.form.behavior() } else { None };
    let Some((name, action)) = behavior.filter(|_| command == "save") else {
        return render_as(page.form.status(), &page);
    };
    // Saving overwrites, which nobody who adds a behaviour means to do.
    let saved = if edited.is_empty() && queries::behavior(&request.hub()?, &name).is_ok() {
        Err(Error::NameTaken { kind: "behaviour", name: name.clone() })
    } else {
        commands::put_behavior(&request.hub()?, request.actor(), &name, action).await
    };
    match saved {
        Ok(answers) => {
            let flash = Flash::delivered(format!("Saved “{name}”."), answers);
            request.redirect(&Tab::Behaviors.url(&request.app), flash)
        }
        Err(error) => {
            page.form.refuse(&error);
            render_as(error.status(), &page)
        }
    }
}

pub async fn ask_to_delete(
    request: PageRequest,
    Query(BehaviorQuery { name }): Query<BehaviorQuery>,
) -> Page {
    let behavior = queries::behavior(&request.hub()?, &name)?;
    if !behavior.used_by.is_empty() {
        let why =
            format!("“{name}” cannot be deleted while in use by {}.", names(&behavior.used_by));
        return Err(Failure::new(StatusCode::CONFLICT, why));
    }
    render(&Confirm {
        question: format!("Delete the behaviour “{name}”?"),
        consequence: "No stored rule uses it, so no machine will answer differently.".to_owned(),
        sentence: Some(sentence(&behavior.action)),
        button: "Delete the behaviour".to_owned(),
        ..Confirm::removal(request.frame(Tab::Behaviors), Tab::Behaviors.url(&request.app))
    })
}

pub async fn delete(
    request: PageRequest,
    Query(BehaviorQuery { name }): Query<BehaviorQuery>,
) -> Page {
    let deleted = commands::delete_behavior(&request.hub()?, request.actor(), &name).await;
    let flash = deleted.map(|answers| Flash::delivered(format!("Deleted “{name}”."), answers));
    request.conclude(&Tab::Behaviors.url(&request.app), flash)
}

impl EditorPage {
    fn new(request: &PageRequest, name: &str, form: Form) -> Result<Self> {
        Ok(Self {
            machines: queries::machines(&request.hub()?),
            existing: queries::behavior(&request.hub()?, name).ok(),
            frame: request.frame(Tab::Behaviors),
            form,
            checked: false,
        })
    }
}

pub fn sentence(action: &Action) -> String {
    format!("Answer with {}.", action.in_words(CallType::Web))
}
