//! Puts every page behind a login and `web::policy`, whatever its handler does.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use futures_util::future::OptionFuture;

use super::drafts;
use super::layout::{Failure, query_value};
use super::rule_form::only_redraws;
use super::rules::import;
use super::session::{self, BACKGROUND};
use crate::Console;
use crate::accounts::sessions::User;
use crate::blocking::BlockingPool;
use crate::web::body::{MAX_VALUES, allow_body, count_values};
use crate::web::digests;
use crate::web::policy::{Operation, Route};
use crate::web::turn::Turn;

/// Every open tab asks for a page each second. More at once would only take the CPU from pushes.
static READERS: BlockingPool = BlockingPool::new(4);

pub async fn admit(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (mut parts, mut body) = request.into_parts();
    if let Some(route) = Route::of(&mut parts).await.filter(|route| !route.is_open()) {
        let key = session::key(&parts.headers);
        let (mut user, mut form) = (console.sessions.user(&key).await?, Bytes::new());
        // A form asks this before it is sent, so the answer must not queue among the reads.
        if user.is_some() && parts.method == Method::HEAD && parts.headers.contains_key(BACKGROUND)
        {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        let may_post = |user: &User| route.allows(&user.access, Operation::Change).is_ok();
        if route.takes_a_file() && user.as_ref().is_some_and(may_post) {
            parts = allow_body(parts, import::MAX_FORM_BYTES);
        }
        let turn = user.as_ref().map(|user| Turn::take(&route, &user.access, &parts, &body));
        let turn = match OptionFuture::from(turn).await.transpose() {
            Ok(turn) => turn,
            Err(refusal) => return Ok(refusal.into_response()),
        };
        // The user is looked up again once the form is here, since they may be gone by then.
        if user.is_some() && !body.is_end_stream() {
            let read = Bytes::from_request(Request::from_parts(parts.clone(), body), &());
            form = match read.await {
                Ok(form) => form,
                Err(rejection) => return Ok(rejection.into_response()),
            };
            (user, body) = (console.sessions.user(&key).await?, Body::from(form.clone()));
        }
        let (Some(user), Some(turn)) = (user, turn) else {
            if parts.headers.contains_key(BACKGROUND) {
                return Ok(StatusCode::UNAUTHORIZED.into_response());
            }
            let (cookie, next) = match route.keeps_drafts() && !body.is_end_stream() {
                true => drafts::keep_until_login(&parts, body).await,
                false => (CookieJar::new(), session::address(&parts.uri).to_owned()),
            };
            let login = Redirect::to(&format!("/login?next={}", query_value(&next)));
            return Ok((cookie, login).into_response());
        };
        if let Err(refusal) = route.allows(&user.access, Operation::of(&parts)) {
            let may_preview =
                route.is_editor() && route.allows(&user.access, Operation::Read).is_ok();
            if !may_preview || !only_redraws(&form) {
                return Err(refusal.into());
            }
        }
        if !route.takes_a_file() && has_too_many_values(&form) {
            let why = "The form holds more than 200,000 values of JSON. Go back, and shorten it.";
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        if route.takes_an_editors_form() && !user.access.reads_digests() && !form.is_empty() {
            body = digests::with_stand_ins(&form).into();
        }
        parts.extensions.insert(route);
        parts.extensions.insert(user);
        drop(form);
        return Ok(turn.run(&READERS, next, Request::from_parts(parts, body)).await);
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

/// Many fields are read as JSON.
fn has_too_many_values(form: &[u8]) -> bool {
    let counts = form_urlencoded::parse(form).map(|(_, text)| count_values(text.as_bytes()));
    form.len() > MAX_VALUES && counts.sum::<usize>() > MAX_VALUES
}
