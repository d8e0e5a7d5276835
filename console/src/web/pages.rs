//! The console's web pages. They call the same operations as the API, and decide nothing.

mod accounts;
mod apps;
mod audit;
mod confirm;
mod customer;
mod drafts;
mod failures;
mod layout;
mod machines;
mod refusals;
mod refused;
mod require_login;
mod rule_form;
mod rules;
mod session;
mod switch;
mod traffic;
mod undo;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};
use tower_http::csrf::CsrfLayer;

use self::accounts::{password, users, webhooks};
use self::drafts::Drafts;
use self::layout::{Failure, Flashes};
pub(crate) use self::layout::{assets, count, share};
use self::rules::{behaviors, change, editor, export, import, preview, rollback, tester};
use self::traffic::{charts, slowdown};
use super::body::MAX_BODY_BYTES;
use crate::Console;

/// The longest name and password, percent-encoded. Anyone may send this form.
const MAX_LOGIN_BYTES: usize = 16 << 10;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Every page. A form posts to its own page's address, so a login can always return there.
pub(crate) fn router(console: &Console) -> Router<Console> {
    let small_form = DefaultBodyLimit::max(MAX_LOGIN_BYTES);
    Router::new()
        .route("/", get(apps::list).post(apps::add))
        .route("/login", get(session::login_page).post(session::log_in).layer(small_form))
        .route("/logout", post(session::log_out))
        .route("/static/{*path}", get(assets::serve))
        .route("/apps/{app}", get(rules::overview::list))
        .route("/apps/{app}/traffic", get(traffic::overview::of_app).post(slowdown::turn_on))
        .route("/apps/{app}/machine", get(traffic::overview::of_machine))
        .route("/apps/{app}/charts", get(charts::data))
        .route("/apps/{app}/preview", post(preview::estimate))
        .route("/apps/{app}/explain", drafts::form(tester::open, tester::explain, tester::explain))
        .route("/apps/{app}/refusals", get(refusals::latest).post(refusals::search))
        .route("/apps/{app}/export", get(export::download))
        .route("/apps/{app}/import", drafts::form(import::open, import::preview, import::preview))
        .route(
            "/apps/{app}/import/apply",
            drafts::form(import::reopen, import::preview, import::apply),
        )
        .route("/apps/{app}/remove", get(apps::ask_to_remove).post(apps::remove))
        .route("/apps/{app}/rules/new", drafts::editor(editor::open, editor::post))
        .route("/apps/{app}/rules/{id}", get(rules::overview::show))
        .route("/apps/{app}/rules/{id}/edit", drafts::editor(editor::open, editor::post))
        .route("/apps/{app}/rules/{id}/change", get(change::ask).post(change::act))
        .route("/apps/{app}/rules/{id}/keys/lookup", get(customer::open).post(customer::look_up))
        .route("/apps/{app}/rules/{id}/keys/reset", get(customer::reopen).post(customer::reset))
        .route("/apps/{app}/machines", get(machines::list).post(machines::add_token))
        .route("/apps/{app}/machines/forget", get(machines::ask_to_forget).post(machines::forget))
        .route(
            "/apps/{app}/tokens/{id}/delete",
            get(machines::ask_to_delete_token).post(machines::delete_token),
        )
        .route("/apps/{app}/behaviors", get(behaviors::list))
        .route("/apps/{app}/behaviors/edit", drafts::editor(behaviors::open, behaviors::post))
        .route(
            "/apps/{app}/behaviors/delete",
            get(behaviors::ask_to_delete).post(behaviors::delete),
        )
        .route("/apps/{app}/rules/{id}/rollback", get(rollback::ask).post(rollback::act))
        .route("/apps/{app}/switch", get(switch::show).post(switch::set))
        .route("/apps/{app}/history", get(audit::of_app))
        .route("/apps/{app}/history/{id}/undo", get(undo::ask).post(undo::act))
        .route("/history", get(audit::of_accounts))
        .route("/password", get(password::open).post(password::change))
        .route("/webhooks", get(webhooks::list).post(webhooks::post))
        .route("/webhooks/{id}/remove", get(webhooks::ask_to_remove).post(webhooks::remove))
        .merge(users::routes())
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "There is no page at this address."))
        .layer(from_fn_with_state(console.clone(), require_login::admit))
        .layer(from_fn_with_state(console.clone(), failures::frame))
        .layer(Extension(Flashes::default()))
        .layer(Extension(Drafts::default()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(CsrfLayer::new())
        .layer(map_response(add_security_headers))
}

async fn add_security_headers(mut response: Response) -> Response {
    let defaults = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        // Pages show tokens and canaries, which must not reach the browser's disk either.
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in defaults {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
