//! The notice of agents that the console refuses, with the cure.

use askama::Template;
use askama::filters::HtmlSafe;

use super::layout::count;
use super::session::PageRequest;
use crate::fleet::Claim;

const MAX_LISTED: usize = 10;

#[derive(Template)]
#[template(path = "refused.html")]
pub struct Refused {
    listed: Vec<Row>,
    total: usize,
    /// Whether the page is about one app.
    is_of_app: bool,
}

struct Row {
    claim: Claim,
    app_exists: bool,
}

impl HtmlSafe for Refused {}

impl Refused {
    /// Those of the page's app or, if it has none, of every app that the user may see.
    pub fn of(request: &PageRequest) -> Self {
        let PageRequest { console, user, app, .. } = request;
        let is_of_app = !app.is_empty();
        let claims =
            console.refusals.of(|it| if is_of_app { it == app } else { user.access.apps.has(it) });
        let total = claims.len();
        let row = |claim: Claim| Row { app_exists: console.apps.hub(&claim.app).is_ok(), claim };
        Self { listed: claims.into_iter().take(MAX_LISTED).map(row).collect(), total, is_of_app }
    }
}
