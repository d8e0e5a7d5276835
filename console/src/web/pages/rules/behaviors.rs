//! Named behaviours: answers that several rules share.

use askama::Template;
use axum::body::Bytes;
use axum::extract::Query;
use serde::Deserialize;
use serde_json::json;
use tidegate_shared::rule::{Action, CallType};

use crate::apps::commands;
use crate::apps::queries::{self, BehaviorView, MachineView};
use crate::model::behavior_version;
use crate::model::error::{Error, Result};
use crate::web::pages::confirm::{Clash, Confirm, Confirmed, Dependent, Dependents, unless_gone};
use crate::web::pages::layout::{
    Failure, Flash, Frame, Page, Pager, Tab, Tone, count, machine_names, names, query_value,
    render, render_as,
};
use crate::web::pages::rule_form::{Difference, Form, FormInput};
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
    /// That of the behaviour as the user last saw it.
    version: String,
    clash: Option<Clash>,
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
        format!("{} {} {}", it.name, sentence(&it.action), it.users().join(" "))
    });
    render(&BehaviorsPage { frame, behaviors, pager })
}

pub async fn open(
    request: PageRequest,
    Query(BehaviorQuery { name }): Query<BehaviorQuery>,
) -> Page {
    let (action, version) = match name.as_str() {
        "" => (Action::from_json(&json!({"kind": "json"})).unwrap_or_default(), String::new()),
        name => queries::behavior(&request.hub()?, name).map(|it| (it.action, it.version))?,
    };
    let form = Form::for_behavior(FormInput::of_behavior(&name, &action));
    render(&EditorPage::new(&request, &name, form, version)?)
}

pub async fn post(request: PageRequest, Query(named): Query<BehaviorQuery>, body: Bytes) -> Page {
    let mut input = FormInput::parse(&body).ok_or_else(Failure::unreadable_form)?;
    let (command, was_checked) = (input.take("do"), !input.take("checked").is_empty());
    let (edited, version) = (named.name, input.take("version"));
    if !edited.is_empty() {
        input.set("name", &edited);
    }
    let mut page = EditorPage::new(&request, &edited, Form::for_behavior(input), version)?;
    page.checked = was_checked || command != "refresh";
    let behavior = if page.checked { page.form.behavior() } else { None };
    if let Some((name, _)) = behavior.as_ref().filter(|_| command != "save" && edited.is_empty())
        && queries::behavior(&request.hub()?, name).is_ok()
    {
        page.form.refuse(&Error::NameTaken { kind: "behaviour", name: name.clone() });
    }
    let Some((name, action)) = behavior.filter(|_| command == "save") else {
        return render_as(page.form.status(), &page);
    };
    let is_same = behavior_version(&action) == page.version;
    let (hub, actor) = (request.hub()?, request.having_seen(&page.version));
    let error = match commands::put_behavior(&hub, actor, &name, action.clone()).await {
        Ok(_) if is_same => {
            let flash = Flash::done(format!("Nothing changed. “{name}” already answers so."));
            return request.redirect(&list_url(&request), Flash { tone: Tone::Warn, ..flash });
        }
        Ok(answers) => {
            let flash = Flash::delivered(format!("Saved “{name}”."), answers);
            return request.redirect(&list_url(&request), flash);
        }
        // Saving overwrites, which nobody who adds a behaviour means to do.
        Err(Error::Changed(_)) if edited.is_empty() => Error::NameTaken { kind: "behaviour", name },
        Err(error) => error,
    };
    match error {
        Error::Changed(_) => page.show_clash(&action),
        _ => page.form.refuse(&error),
    }
    render_as(error.status(), &page)
}

pub async fn ask_to_delete(request: PageRequest, Query(query): Query<BehaviorQuery>) -> Page {
    question(&request, &query.name, None).await
}

pub async fn delete(
    request: PageRequest,
    Query(BehaviorQuery { name }): Query<BehaviorQuery>,
    Confirmed { version, .. }: Confirmed,
) -> Page {
    let hub = request.hub()?;
    let flash = match commands::delete_behavior(&hub, request.having_seen(&version), &name).await {
        Ok(answers) => Ok(Flash::delivered(format!("Deleted “{name}”."), answers)),
        Err(Error::Changed(_) | Error::InUse(_)) => match queries::behavior(&hub, &name) {
            Ok(_) => {
                let clash = Clash::in_question("changed this behaviour or its use");
                return question(&request, &name, Some(clash)).await;
            }
            Err(gone) => Err(gone),
        },
        Err(error) => Err(error),
    };
    request.conclude(&list_url(&request), unless_gone(flash))
}

async fn question(request: &PageRequest, name: &str, clash: Option<Clash>) -> Page {
    let hub = request.hub()?;
    let behavior = queries::behavior(&hub, name)?;
    let users = behavior.users().into_iter().map(|user| Dependent::new(&user, ""));
    let page = Confirm {
        clash,
        question: format!("Delete the behaviour “{name}”?"),
        consequence: "No rule or canary uses it, so no machine will answer differently.".to_owned(),
        sentence: Some(sentence(&behavior.action)),
        dependents: vec![Dependents::new("Used by", "Give each another answer first.", users)],
        version: behavior.version,
        button: "Delete the behaviour".to_owned(),
        ..Confirm::removal(request.frame(Tab::Behaviors), list_url(request))
    };
    page.show(commands::delete_behavior(&hub, request.dry_run(), name).await)
}

fn list_url(request: &PageRequest) -> String {
    Tab::Behaviors.url(&request.app)
}

impl EditorPage {
    fn new(request: &PageRequest, name: &str, form: Form, version: String) -> Result<Self> {
        Ok(Self {
            machines: queries::machines(&request.hub()?),
            existing: queries::behavior(&request.hub()?, name).ok(),
            frame: request.frame(Tab::Behaviors),
            form,
            checked: false,
            version,
            clash: None,
        })
    }

    /// Shows what someone else saved. Having seen both, the user may overwrite on purpose.
    fn show_clash(&mut self, yours: &Action) {
        self.version = self.existing.as_ref().map(|it| it.version.clone()).unwrap_or_default();
        self.clash = Some(match &self.existing {
            None => Clash::in_form("deleted this behaviour", None),
            Some(BehaviorView { action: theirs, .. }) => Clash {
                difference: Some(difference(theirs, yours)),
                ..Clash::in_form("changed this behaviour", Some(self.frame.live_url.clone()))
                    .with("Theirs, stored now", sentence(theirs))
                    .with("Yours", sentence(yours))
            },
        });
    }
}

fn difference(theirs: &Action, yours: &Action) -> Difference {
    let sides = [theirs, yours].map(|action| FormInput::of_behavior("", action));
    let fields = [
        ("action.kind", "Answer"),
        ("action.status", "Status"),
        ("action.body", "Body"),
        ("action.headers", "Headers"),
        ("action.url", "URL"),
        ("action.message", "Message"),
        ("action.class", "Class"),
        ("action.value", "Value"),
    ];
    fields.into_iter().fold(Difference::none(["Theirs", "Yours"]), |table, (field, label)| {
        table.with(label, sides.each_ref().map(|side| side.get(field).to_owned()))
    })
}

pub fn sentence(action: &Action) -> String {
    format!("Answer with {}.", action.in_words(CallType::Web))
}
