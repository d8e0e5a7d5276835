//! A small form, as for a user or a webhook: what was typed, and what is wrong with it.

use axum::http::StatusCode;

use crate::model::error::{Error, Result};
use crate::model::{Access, AppScope, Role};
use crate::web::pages::layout::Failure;
use crate::web::pages::rule_form::FormInput;
use crate::web::pages::session::PageRequest;

pub struct AccountForm {
    pub status: StatusCode,
    /// The apps that the user may hand out.
    pub apps: Vec<String>,
    input: FormInput,
    /// The field at fault, if one is, and a sentence.
    fault: Option<(String, String)>,
}

impl AccountForm {
    /// Set to the least role, on all the apps that the user may hand out.
    pub fn blank(request: &PageRequest) -> Self {
        let apps = request.user.access.apps.clone();
        Self::showing(request, &Access { role: Role::Viewer, apps })
    }

    pub fn showing(request: &PageRequest, access: &Access) -> Self {
        let apps = Vec::from_iter(access.apps.0.iter().flatten().map(String::as_str));
        Self::of(request, FormInput::default())
            .with("role", access.role.name())
            .with("reach", if access.apps.is_all() { "all" } else { "some" })
            .with("apps", &apps.join("\n"))
    }

    pub fn read(request: &PageRequest, body: &[u8]) -> Result<Self, Failure> {
        Ok(Self::of(request, FormInput::parse(body).ok_or_else(Failure::unreadable_form)?))
    }

    fn of(request: &PageRequest, input: FormInput) -> Self {
        let apps = request.console.apps.hubs(&request.user.access.apps);
        let apps = apps.iter().map(|hub| hub.name().to_owned()).collect();
        Self { status: StatusCode::OK, apps, input, fault: None }
    }

    pub fn with(mut self, field: &str, text: &str) -> Self {
        self.input.set(field, text);
        self
    }

    pub fn get(&self, field: &str) -> &str {
        self.input.get(field)
    }

    pub fn has(&self, field: &str, value: &str) -> bool {
        self.get(field).lines().any(|ticked| ticked == value)
    }

    /// Ticking no app never means all.
    pub fn scope(&self) -> AppScope {
        let ticked = || self.get("apps").lines().map(str::to_owned).collect();
        AppScope((self.get("reach") != "all").then(ticked))
    }

    pub fn access(&self) -> Result<Access> {
        let unknown = || Error::invalid("role", "must be viewer, support, operator or admin");
        Ok(Access { role: Role::named(self.get("role")).ok_or_else(unknown)?, apps: self.scope() })
    }

    pub fn refused(self, error: &Error) -> Self {
        let fault = match error {
            Error::Invalid(problems) => {
                let problem = problems.first();
                let noun = match &*problem.field {
                    "apps" | "events" => "choice",
                    "current" => "current password",
                    "again" => "second password",
                    "url" => "URL",
                    field => field,
                };
                (problem.field.clone(), format!("The {noun} {}.", problem.message))
            }
            Error::NameTaken { .. } => ("name".to_owned(), error.to_string()),
            _ => (String::new(), error.to_string()),
        };
        Self { status: error.status(), fault: Some(fault), ..self }
    }

    /// With an empty `field`, a fault of the whole form.
    pub fn fault(&self, field: &str) -> Option<&str> {
        self.fault.as_ref().filter(|(at, _)| at == field).map(|(_, sentence)| sentence.as_str())
    }
}
