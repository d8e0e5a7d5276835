//! Who may use which route: the one place that decides it, for pages and the API alike.
//!
//! A route that is not named here needs a viewer to read it and an operator for anything else, with
//! access to its `{app}` or, if it has none, to every app. So a new route is never open by mistake.

use axum::extract::{FromRequestParts, MatchedPath, RawPathParams};
use axum::http::request::Parts;
use serde::Deserialize;

use crate::model::error::{Error, Result};
use crate::model::{Access, Role};

/// The route that a request matched.
#[derive(Clone)]
pub(crate) struct Route {
    /// Such as `/apps/{app}/rules`, without the API's prefix.
    pattern: String,
    app: Option<String>,
}

/// What a route's path names. Each is empty if the route has no such part.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PathNames {
    pub app: String,
    /// The `{id}` or `{name}` of a rule, token, user or the like.
    #[serde(alias = "name")]
    pub id: String,
}

/// What a request does.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Read,
    Change,
}

impl Route {
    /// None if no route matched.
    pub async fn of(parts: &mut Parts) -> Option<Self> {
        let pattern = parts.extensions.get::<MatchedPath>()?.as_str();
        let pattern = pattern.strip_prefix("/api/v1").unwrap_or(pattern).to_owned();
        let parameters = RawPathParams::from_request_parts(parts, &()).await.ok();
        let app = parameters.iter().flatten().find(|(name, _)| *name == "app");
        Some(Self { pattern, app: app.map(|(_, app)| app.to_owned()) })
    }

    /// Whether it needs no login.
    pub fn is_open(&self) -> bool {
        matches!(&*self.pattern, "/login" | "/logout" | "/static/{*path}")
    }

    /// Whether a post to it may only redraw its form.
    pub fn is_editor(&self) -> bool {
        let rest = self.pattern.strip_prefix("/apps/{app}");
        matches!(rest, Some("/rules/new" | "/rules/{id}/edit" | "/behaviors/edit"))
    }

    /// Whether it is sent an editor's form.
    pub fn takes_an_editors_form(&self) -> bool {
        self.is_editor() || self.pattern == "/apps/{app}/preview"
    }

    /// Whether the console can keep its form, and show it again.
    pub fn keeps_drafts(&self) -> bool {
        let rest = self.pattern.strip_prefix("/apps/{app}");
        self.is_editor() || matches!(rest, Some("/explain" | "/import" | "/import/apply"))
    }

    /// Whether its body may be as large as a rules file.
    pub fn takes_a_file(&self) -> bool {
        let rest = self.pattern.strip_prefix("/apps/{app}");
        matches!(rest, Some("/diff" | "/apply" | "/import" | "/import/apply"))
    }

    /// Whether even a post to it changes nothing.
    pub fn only_reads(&self) -> bool {
        matches!(self.needs(Operation::Change), (Role::Viewer | Role::Support, Reach::ItsApp))
            && !self.pattern.ends_with("/keys/reset")
    }

    pub fn allows(&self, access: &Access, operation: Operation) -> Result<()> {
        let (role, reach) = self.needs(operation);
        let refuse = |why: String| Err(Error::Forbidden(why));
        match (reach, &self.app) {
            (Reach::ItsApp, Some(app)) if !access.apps.has(app) => {
                refuse(format!("You have no access to the app {app:?}. Ask an admin for it."))
            }
            _ if access.role < role => {
                let (needed, held) = (role.name(), access.role.name());
                refuse(format!("This needs the {needed} role, and yours is {held}. Ask an admin."))
            }
            (Reach::ItsApp, None) if !access.apps.is_all() => {
                refuse("This needs access to all apps, and yours is limited. Ask an admin.".into())
            }
            _ => Ok(()),
        }
    }

    fn needs(&self, operation: Operation) -> (Role, Reach) {
        let segments: Vec<&str> = self.pattern.split('/').skip(1).collect();
        match (segments.as_slice(), operation) {
            ([""] | ["apps" | "metrics"], Operation::Read) | (["password"], _) => {
                (Role::Viewer, Reach::Narrowed)
            }
            (["users" | "tokens" | "webhooks", ..], _) => (Role::Admin, Reach::Narrowed),
            ([""] | ["apps"] | ["audit"] | ["history"], _)
            | (["apps", _, "remove"] | ["apps", _, "agent-tokens" | "tokens", ..], _)
            // A post to the page of machines adds an agent token.
            | (["apps", _] | ["apps", _, "machines"], Operation::Change) => (Role::Admin, Reach::ItsApp),
            (["apps", _, "refusals", ..] | ["apps", _, "rules", _, "keys", ..], _) => {
                (Role::Support, Reach::ItsApp)
            }
            (_, Operation::Read) | (["apps", _, .., "explain" | "preview" | "diff" | "import"], _) => {
                (Role::Viewer, Reach::ItsApp)
            }
            (_, Operation::Change) => (Role::Operator, Reach::ItsApp),
        }
    }
}

impl Operation {
    pub fn of(parts: &Parts) -> Self {
        if parts.method.is_safe() { Self::Read } else { Self::Change }
    }
}

enum Reach {
    /// The route's app or, if it names none, every app.
    ItsApp,
    /// Any: the operation itself keeps to the caller's apps.
    Narrowed,
}
