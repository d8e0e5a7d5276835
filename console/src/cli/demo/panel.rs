//! The page that floods the shop, takes its workers away, and shows how customers fare. No agent
//! stands in front of it, so it answers whatever happens to the shop.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::get;
use axum::{Form, Router};
use serde::Deserialize;
use tokio::net::TcpListener;
use tower_http::csrf::CsrfLayer;

use super::outcomes::{Customers, Outcomes, WINDOW};
use super::scenario::{MACHINES, Scenario, WORKERS};
use super::traffic::PATIENCE;
use crate::web::pages::{assets, share};

#[derive(Template)]
#[template(path = "demo.html")]
pub(super) struct Panel {
    pub scenario: Arc<Scenario>,
    pub customers: Arc<Customers>,
    /// The console's Traffic page.
    pub traffic_url: String,
}

/// How one kind of call fares.
struct Score {
    id: &'static str,
    title: &'static str,
    /// A word and its tone.
    state: (&'static str, &'static str),
    /// The shares that succeeded, were refused and failed.
    shares: [String; 3],
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
enum Button {
    StartFlood,
    StopFlood,
    HalveWorkers,
    RestoreWorkers,
}

impl Panel {
    pub fn open(self, listener: TcpListener) -> io::Result<SocketAddr> {
        let address = listener.local_addr()?;
        let routes = Router::new()
            .route("/", get(show).post(press))
            .route("/static/{*path}", get(assets::serve))
            .layer(CsrfLayer::new())
            .with_state(Arc::new(self));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(address)
    }

    fn scores(&self) -> [Score; 2] {
        let Customers { checkouts, searches } = &*self.customers;
        [
            Score::new("checkouts", "Checkouts", checkouts),
            Score::new("searches", "Searches", searches),
        ]
    }

    /// Those at work and all of them, over all machines.
    fn workers(&self) -> (usize, usize) {
        (self.scenario.workers() * MACHINES.len(), WORKERS * MACHINES.len())
    }
}

impl Score {
    fn new(id: &'static str, title: &'static str, outcomes: &Outcomes) -> Self {
        let counts = outcomes.counts();
        let all = counts.iter().sum();
        let state = match (counts[0] * 100).checked_div(all) {
            None => ("no calls yet", "idle"),
            Some(95..) => ("working", "good"),
            Some(50..) => ("degraded", "warn"),
            Some(_) => ("failing", "bad"),
        };
        let shares = counts.map(|part| if all == 0 { "–".to_owned() } else { share(part, all) });
        Self { id, title, state, shares }
    }
}

async fn show(State(panel): State<Arc<Panel>>) -> Result<Html<String>, StatusCode> {
    panel.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn press(State(panel): State<Arc<Panel>>, Form(button): Form<Button>) -> Redirect {
    match button {
        Button::StartFlood => panel.scenario.set_flooded(true),
        Button::StopFlood => panel.scenario.set_flooded(false),
        Button::HalveWorkers => panel.scenario.set_halved(true),
        Button::RestoreWorkers => panel.scenario.set_halved(false),
    }
    Redirect::to("/")
}
