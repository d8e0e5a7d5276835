//! The page that writes a rule, and submits it or pushes it as a canary.

use askama::Template;
use axum::body::Bytes;
use axum::extract::{Extension, Path, Query};
use axum::http::StatusCode;
use serde::Deserialize;
use tidegate_shared::rule::Rule;

use super::canary_form::CanaryForm;
use super::clash;
use crate::apps::commands::{self, Choice, RuleRef};
use crate::apps::queries::{self, MachineView, RuleView};
use crate::model::error::{Error, Result};
use crate::model::{CanaryLimits, canary_budget_in_words};
use crate::web::pages::confirm::Clash;
use crate::web::pages::drafts::Drafts;
use crate::web::pages::layout::{
    Failure, Flash, Frame, Page, Tab, count, is_past, machine_names, names, render, render_as,
    rule_url,
};
use crate::web::pages::rule_form::{
    Catalog, Form, FormInput, STARTERS, Starter, blank_rule, rule_for_busy,
};
use crate::web::pages::session::PageRequest;

#[derive(Template)]
#[template(path = "editor.html")]
struct EditorPage {
    frame: Frame,
    form: Form,
    /// None for a new rule.
    existing: Option<RuleView>,
    /// That of the rule as the user last saw it.
    version: String,
    machines: Vec<MachineView>,
    canary_form: CanaryForm,
    /// Whether the form has been judged, so that its faults follow what is typed.
    checked: bool,
    clash: Option<Clash>,
    /// Whether the target was known from the start, so that the number comes first.
    is_tuning: bool,
}

#[derive(Deserialize)]
pub struct Address {
    /// None for a new rule.
    id: Option<String>,
}

/// What the form starts from, if not the stored rule or a blank one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Start {
    template: String,
    canary: String,
    /// One of the busiest lists, and a name in it.
    busy: String,
    name: String,
    /// A whole rule in JSON, as the console offers it.
    rule: String,
}

pub async fn open(
    request: PageRequest,
    drafts: Extension<Drafts>,
    at: Path<Address>,
    Query(start): Query<Start>,
) -> Page {
    let existing = at.id.as_ref().map(|id| queries::rule(&request.hub()?, id)).transpose()?;
    let (mut edited, mut is_tuning) = (None, true);
    let json = match &existing {
        None => {
            let hub = request.hub()?;
            let started = Starter::named(&start.template).map(|starter| {
                let endpoints = queries::endpoints(&hub);
                starter.rule(&endpoints, endpoints.main_type())
            });
            let offered = serde_json::from_str(&start.rule).ok();
            let offered = offered.and_then(|json| Some(Rule::from_json(&json).ok()?.to_json()));
            let offered = offered.or(rule_for_busy(&hub, &start.busy, &start.name)?);
            is_tuning = offered.is_some();
            offered.or(started).unwrap_or_else(blank_rule)
        }
        Some(view) => {
            let canary = view.canaries.iter().find(|canary| canary.token == start.canary);
            if canary.is_none() && !start.canary.is_empty() {
                let ended = clash::canary_has_ended(view);
                return request.conclude(&rule_url(&request.app, &view.stored.id), Err(ended));
            }
            let canary = canary.or(view.canaries.first().filter(|_| view.stored.rule.is_none()));
            edited = canary.map(CanaryForm::of);
            let rule = canary.and_then(|canary| canary.rule.as_ref()).or(view.stored.rule.as_ref());
            let mut only_named = blank_rule();
            only_named["name"] = view.stored.name.as_str().into();
            let ended = || drafts.last_canary(&request.user, &view.stored.id);
            rule.map(Rule::to_json).or_else(ended).unwrap_or(only_named)
        }
    };
    let page = EditorPage::new(&request, existing, FormInput::of_rule(&json), "")?;
    let (hub, rule) = (request.hub()?, page.form.nameless_rule().ok());
    let canary_form =
        edited.unwrap_or_else(|| CanaryForm::on_busiest(&hub, &page.machines, rule.as_ref()));
    render(&EditorPage { canary_form, is_tuning, ..page })
}

pub async fn post(
    request: PageRequest,
    drafts: Extension<Drafts>,
    Path(at): Path<Address>,
    body: Bytes,
) -> Page {
    let mut input = FormInput::parse(&body).ok_or_else(Failure::unreadable_form)?;
    let [command, version, checked, tuning] =
        ["do", "version", "checked", "tuning"].map(|name| input.take(name));
    let canary_form = CanaryForm::take(&mut input, &request.hub()?);
    let rolls_out = matches!(command.as_str(), "submit" | "submit-and-enable" | "canary");
    let existing = at.id.as_ref().and_then(|id| queries::rule(&request.hub().ok()?, id).ok());
    let was_deleted = at.id.is_some() && existing.is_none();
    let mut page = EditorPage {
        version,
        canary_form,
        is_tuning: !tuning.is_empty(),
        checked: rolls_out || command == "check" || !checked.is_empty(),
        ..EditorPage::new(&request, existing, input, &command)?
    };
    let rule = if page.checked { page.form.rule() } else { None };
    if rule.as_ref().is_some_and(|rule| page.is_newly_expired(rule)) {
        page.form.refuse_field("expires_at", "“Ends at” has passed already. Give a later time.");
    }
    let canary = (command == "canary")
        .then(|| page.canary_form.judge(&page.machines, &mut page.form))
        .flatten();
    if page.checked && !rolls_out {
        page.form.check_name_is_free();
        page.canary_form.review(&page.machines, &mut page.form);
    }
    if was_deleted {
        page.clash = Some(Clash::in_form("deleted this rule", None));
        return render_as(StatusCode::CONFLICT, &page);
    }
    let Some(rule) = rule.filter(|_| rolls_out && page.form.faults.is_empty()) else {
        return render_as(page.form.status(), &page);
    };
    match page.roll_out(&request, &command, rule.clone(), canary).await {
        Ok((id, flash)) => {
            if command == "canary" && page.existing.is_none_or(|it| it.stored.rule.is_none()) {
                drafts.keep_canary(&request.user, &id, &rule);
            }
            request.redirect(&rule_url(&request.app, &id), flash)
        }
        Err(error) => {
            page.explain(&error, &rule);
            render_as(error.status(), &page)
        }
    }
}

impl EditorPage {
    fn new(
        request: &PageRequest,
        existing: Option<RuleView>,
        input: FormInput,
        command: &str,
    ) -> Result<Self> {
        let (hub, app) = (request.hub()?, &request.app);
        let stored = existing.as_ref().map(|view| &view.stored);
        let mut others = queries::stored_rules(&hub);
        others.retain(|other| stored.is_none_or(|stored| stored.id != other.id));
        let catalog = Catalog {
            rules: others.iter().map(|other| other.name.clone()).collect(),
            behaviors: queries::behaviors(&hub).into_iter().map(|it| it.name).collect(),
            endpoints: match command.starts_with("start ") {
                true => queries::endpoints(&hub),
                false => queries::Endpoints::default(),
            },
        };
        let live_url = match stored {
            Some(stored) => rule_url(app, &stored.id) + "/edit",
            None => rule_url(app, "new"),
        };
        Ok(Self {
            frame: Frame { live_url, ..request.frame(Tab::Rules) },
            form: Form::for_rule(input, command, catalog),
            version: stored.map(|stored| stored.version()).unwrap_or_default(),
            machines: queries::machines(&hub),
            existing,
            canary_form: CanaryForm::default(),
            checked: false,
            clash: None,
            is_tuning: false,
        })
    }

    /// Returns the rule's id, and the machines' answers.
    async fn roll_out(
        &self,
        request: &PageRequest,
        command: &str,
        rule: Rule,
        canary: Option<(Vec<String>, CanaryLimits)>,
    ) -> Result<(String, Flash)> {
        let (hub, actor) = (&request.hub()?, request.having_seen(&self.version));
        let subject = match &self.existing {
            Some(view) => {
                RuleRef::Existing { id: &view.stored.id, revision: &view.stored.revision }
            }
            None => RuleRef::New,
        };
        let outcome = if let Some((names, limits)) = canary {
            commands::push_canary(hub, actor, subject, rule, &Choice::Names(names), limits).await?
        } else {
            commands::submit(hub, actor, subject, rule, command == "submit-and-enable").await?
        };
        let name = &outcome.stored.name;
        let message = match command {
            "canary" => format!("Sent a canary of “{name}”."),
            "submit-and-enable" => format!("Submitted and enabled “{name}”."),
            _ if outcome.stored.enabled_anywhere() => format!("Submitted “{name}”."),
            _ => format!("Submitted “{name}”. It does nothing until you enable it."),
        };
        Ok((outcome.stored.id.clone(), Flash::delivered(message, outcome.delivery)))
    }

    fn explain(&mut self, error: &Error, yours: &Rule) {
        let (Error::Changed(_), Some(view)) = (error, &self.existing) else {
            return self.form.refuse(error);
        };
        self.clash =
            Some(clash::in_editor(view, &self.version, yours, self.frame.live_url.clone()));
        // Having seen both versions, the user may overwrite on purpose.
        self.version = view.stored.version();
    }

    /// A time in the past is a slip, unless the rule had it already.
    fn is_newly_expired(&self, rule: &Rule) -> bool {
        let mut versions = self.existing.iter().flat_map(|view| {
            view.stored.rule.iter().chain(view.canaries.iter().flat_map(|canary| &canary.rule))
        });
        is_past(rule) && versions.all(|version| version.expires_at != rule.expires_at)
    }

    /// With no machine to try it on, the main button submits.
    fn can_try(&self) -> bool {
        self.machines.iter().any(|machine| machine.online)
    }

    fn flaw_in(&self, field: &str) -> Option<&str> {
        self.canary_form.flaw_in(field).or_else(|| Some(&self.form.fault_in(field)?.message))
    }

    fn canary_budget(&self) -> Option<&'static str> {
        let stored = self.existing.as_ref().map(|view| &view.stored).filter(|it| it.is_in_force());
        canary_budget_in_words(
            stored.and_then(|it| it.rule.as_ref()),
            &self.form.nameless_rule().ok()?,
        )
    }

    fn proxy_advice(&self) -> Option<queries::ProxyAdvice> {
        queries::proxy_advice(self.machines.iter()).filter(|_| self.form.reads_ip())
    }

    /// The machines where a plain submit leaves the rule disabled.
    fn disabled_on(&self) -> Vec<&str> {
        let machines = self.existing.iter().flat_map(|view| &view.machines);
        machines.filter(|(_, rule)| !rule.enabled).map(|(it, _)| it.name.as_str()).collect()
    }
}
