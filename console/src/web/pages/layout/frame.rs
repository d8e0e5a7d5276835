//! What surrounds every page, and the page for a request that failed.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use tidegate_shared::protocol::Switch;

use super::flash::Flash;
use super::widgets::{Badge, count};
use crate::apps::queries::{self, FEW_OFFLINE};
use crate::fleet::Hub;
use crate::model::error::Error;
use crate::model::{Access, Role};

pub type Page = Result<Response, Failure>;

/// What `base.html` needs.
#[derive(Default)]
pub struct Frame {
    /// Empty before login.
    pub user: String,
    pub access: Access,
    /// Whether the user may send a form to this page's own address.
    pub may_post: bool,
    /// Outside an app, the address of the link that is current.
    pub section: &'static str,
    pub switch: Switch,
    /// The machines that may be on another setting of the switch.
    pub behind: Vec<String>,
    /// Empty outside an app.
    pub app: String,
    pub tab: Tab,
    /// Where the page's script fetches fresh copies of its `data-live` parts. Empty if nowhere.
    pub live_url: String,
    pub flash: Option<Flash>,
}

impl Frame {
    /// What every page of an app says of it.
    pub fn of_app(hub: Option<&Hub>) -> Self {
        let Some(hub) = hub else { return Self::default() };
        let (switch, behind) = queries::switch(hub);
        Self { app: hub.name().to_owned(), switch, behind, ..Self::default() }
    }

    /// Whether to offer buttons that change rules. This only hides them: `require_login` refuses.
    pub fn operates(&self) -> bool {
        self.access.role >= Role::Operator
    }

    /// Whether to offer the search of refusals, lookups and resets.
    pub fn supports(&self) -> bool {
        self.access.role >= Role::Support
    }

    pub fn is_admin(&self) -> bool {
        self.access.role == Role::Admin
    }

    /// The sections of the app that the user may open, with their titles.
    pub fn tabs(&self) -> impl Iterator<Item = (Tab, &'static str)> {
        Tab::ALL.into_iter().filter(|(tab, _)| *tab != Tab::Refusals || self.supports())
    }

    /// The links outside an app, with their titles.
    pub fn sections(&self) -> &'static [(&'static str, &'static str)] {
        const ALL: &[(&str, &str)] = &[
            ("/", "Apps"),
            ("/users", "Users"),
            ("/tokens", "Tokens"),
            ("/webhooks", "Webhooks"),
            ("/history", "History"),
        ];
        match self.access.role {
            Role::Admin if self.access.is_full() => ALL,
            Role::Admin => &ALL[..4],
            _ => &ALL[..1],
        }
    }

    pub fn switch_badge(&self) -> Badge {
        Badge::of_switch(&self.switch)
    }

    pub fn behind_in_words(&self) -> Option<String> {
        let who = match self.behind.len() {
            0 => return None,
            1 => format!("{} has", self.behind.concat()),
            2..=FEW_OFFLINE => format!("{} have", self.behind.join(", ")),
            many => format!("{} have", count(many, "machine")),
        };
        let risk = if self.switch == Switch::On { "admit every call" } else { "refuse calls" };
        Some(format!("{who} not confirmed that, and may still {risk}."))
    }
}

/// The sections of an app.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    Traffic,
    #[default]
    Rules,
    Refusals,
    Tester,
    Machines,
    Behaviors,
    History,
    /// A page under none of them.
    Elsewhere,
}

impl Tab {
    /// Each with its title.
    pub const ALL: [(Self, &'static str); 7] = [
        (Self::Traffic, "Traffic"),
        (Self::Rules, "Rules"),
        (Self::Machines, "Machines"),
        (Self::Refusals, "Refusals"),
        (Self::Tester, "Tester"),
        (Self::Behaviors, "Behaviours"),
        (Self::History, "History"),
    ];

    pub fn url(self, app: &str) -> String {
        match self {
            Self::Rules | Self::Elsewhere => format!("/apps/{app}"),
            Self::Traffic => format!("/apps/{app}/traffic"),
            Self::Refusals => format!("/apps/{app}/refusals"),
            Self::Tester => format!("/apps/{app}/explain"),
            Self::Machines => format!("/apps/{app}/machines"),
            Self::Behaviors => format!("/apps/{app}/behaviors"),
            Self::History => format!("/apps/{app}/history"),
        }
    }
}

pub fn rule_url(app: &str, id: &str) -> String {
    format!("/apps/{app}/rules/{id}")
}

pub fn query_value(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub fn render(page: &impl Template) -> Page {
    render_as(StatusCode::OK, page)
}

pub fn render_as(status: StatusCode, page: &impl Template) -> Page {
    Ok((status, Html(page.render().map_err(Error::internal)?)).into_response())
}

/// A request that has no page to show but its error.
#[derive(Clone)]
pub struct Failure {
    status: StatusCode,
    message: String,
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    frame: Frame,
    failure: &'a Failure,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn within(&self, frame: Frame) -> Response {
        render_as(self.status, &FailurePage { frame, failure: self })
            .unwrap_or_else(|_| (self.status, self.message.clone()).into_response())
    }

    pub fn unreadable_form() -> Self {
        let message = "The form has more fields or rows than a rule can hold.";
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.status(), error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = self.within(Frame::default());
        // So that `failures::frame` can draw it again, knowing the user.
        response.extensions_mut().insert(self);
        response
    }
}
