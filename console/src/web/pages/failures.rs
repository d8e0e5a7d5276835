//! Gives the page of a request that failed the navigation of any other page.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::layout::{Failure, Frame, Tab};
use super::session::{self, BACKGROUND};
use crate::Console;

pub async fn frame(State(console): State<Console>, request: Request, next: Next) -> Response {
    if request.headers().contains_key(BACKGROUND) {
        return next.run(request).await;
    }
    let (key, address) = (session::key(request.headers()), request.uri().clone());
    let mut response = next.run(request).await;
    let Some(failure) = response.extensions_mut().remove::<Failure>() else { return response };
    let Ok(Some(user)) = console.sessions.user(&key).await else { return response };
    let app = address.path().strip_prefix("/apps/").and_then(|rest| rest.split('/').next());
    let hub = app.filter(|app| user.access.apps.has(app)).and_then(|it| console.apps.hub(it).ok());
    let frame = Frame { user: user.name, access: user.access, ..Frame::of_app(hub.as_ref()) };
    failure.within(Frame { tab: Tab::Elsewhere, ..frame })
}
