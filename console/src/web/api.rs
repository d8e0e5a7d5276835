//! The JSON API. Handlers only translate: the decisions are in `apps` and `accounts`.

mod accounts;
mod adaptive;
mod apps;
mod audit;
mod behaviors;
mod canaries;
mod document;
mod error;
mod extract;
mod files;
mod keys;
mod list;
mod machines;
mod metrics;
mod refusals;
mod resets;
mod revert;
mod rules;
mod shapes;
mod traffic;
mod undo;
mod webhooks;
mod window;

use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use tidegate_shared::file::MAX_FILE_BYTES;
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::document::Document;
use self::error::ApiError;
use super::body::{MAX_BODY_BYTES, MAX_VALUES, allow_body, count_values};
use super::policy::{Operation, Route};
use super::turn::Turn;
use crate::Console;
use crate::blocking::BlockingPool;
use crate::model::secret::bearer;

const PREFIX: &str = "/api/v1";

/// Apart from the pages', so that no script keeps a person waiting.
static READERS: BlockingPool = BlockingPool::new(2);

pub(crate) fn error(status: StatusCode, code: &'static str, why: String) -> Response {
    ApiError::new(status, code, why).into_response()
}

pub(crate) fn router(console: &Console) -> Router<Console> {
    let (routes, declared) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(apps::list_apps, apps::add_app))
        .routes(routes!(apps::get_app, apps::remove_app))
        .routes(routes!(apps::list_agent_tokens, apps::add_agent_token))
        .routes(routes!(apps::delete_agent_token))
        .routes(routes!(machines::list_machines))
        .routes(routes!(machines::forget_machine))
        .routes(routes!(rules::list_rules, rules::add_rule))
        .routes(routes!(rules::get_rule, rules::submit_rule, rules::delete_rule))
        .routes(routes!(rules::enable_rule))
        .routes(routes!(rules::disable_rule))
        .routes(routes!(rules::clear_settings))
        .routes(routes!(canaries::list_canaries, canaries::push_canary, canaries::withdraw_canary))
        .routes(routes!(canaries::promote_canary))
        .routes(routes!(canaries::list_app_canaries))
        .routes(routes!(traffic::get_app_stats))
        .routes(routes!(traffic::get_rule_stats))
        .routes(routes!(adaptive::get_adaptive))
        .routes(routes!(traffic::get_busiest))
        .routes(routes!(traffic::get_values))
        .routes(routes!(traffic::explain))
        .routes(routes!(keys::look_up_key))
        .routes(routes!(resets::reset_key))
        .routes(routes!(refusals::search_refusals))
        .routes(routes!(behaviors::list_behaviors))
        .routes(routes!(
            behaviors::get_behavior,
            behaviors::put_behavior,
            behaviors::delete_behavior
        ))
        .routes(routes!(files::export_file))
        .routes(routes!(files::diff_file))
        .routes(routes!(files::apply_file))
        .routes(routes!(undo::list_revisions))
        .routes(routes!(undo::roll_back))
        .routes(routes!(undo::set_switch))
        .routes(routes!(audit::list_app_events))
        .routes(routes!(revert::preview_undo, revert::undo_event))
        .routes(routes!(audit::list_account_events))
        .routes(routes!(accounts::list_users, accounts::add_user))
        .routes(routes!(accounts::change_user, accounts::remove_user))
        .routes(routes!(accounts::set_password))
        .routes(routes!(accounts::list_api_tokens, accounts::add_api_token))
        .routes(routes!(accounts::change_api_token, accounts::remove_api_token))
        .routes(routes!(webhooks::list_webhooks, webhooks::add_webhook))
        .routes(routes!(webhooks::remove_webhook))
        .routes(routes!(webhooks::test_webhook))
        .split_for_parts();
    let document = document::complete(declared);
    let routes = routes
        .route_layer(from_fn_with_state(console.clone(), admit))
        .route("/openapi.json", get(async move || Json(document)))
        .route("/rules.schema.json", get(async || Json(crate::schema::of_rules_file())))
        .method_not_allowed_fallback(wrong_method);
    let no_store = HeaderValue::from_static("no-store");
    Router::new()
        .route("/metrics", get(metrics::page))
        .route_layer(from_fn_with_state(console.clone(), admit))
        .nest(PREFIX, routes)
        .route("/api", any(unknown_route))
        .route("/api/", any(unknown_route))
        .route("/api/{*rest}", any(unknown_route))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, no_store))
}

/// Puts every route behind a token and `web::policy`.
async fn admit(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (mut parts, mut body) = request.into_parts();
    // Access is checked again once the body is here, since it may have been revoked meanwhile.
    let (mut is_whole, mut turn) = (body.is_end_stream(), None);
    loop {
        let user = match bearer(&parts.headers) {
            Some(token) => console.sessions.token_user(token).await?,
            None => None,
        };
        let (Some(user), Some(route)) = (user, Route::of(&mut parts).await) else {
            let why = "Send a valid API token as `Authorization: Bearer TOKEN`.";
            let error = ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
            return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response());
        };
        route.allows(&user.access, Operation::of(&parts))?;
        let taken = match turn {
            Some(taken) => taken,
            None => match Turn::take(&route, &user.access, &parts, &body).await {
                Ok(taken) => taken,
                Err(refusal) => return Ok(refusal.into_response()),
            },
        };
        if is_whole {
            parts.extensions.insert(user);
            return Ok(taken.run(&READERS, next, Request::from_parts(parts, body)).await);
        }
        if route.takes_a_file() {
            parts = allow_body(parts, MAX_FILE_BYTES);
        }
        let bytes = extract::whole_body(Request::from_parts(parts.clone(), body)).await?;
        if !route.takes_a_file() && count_values(&bytes) > MAX_VALUES {
            let why = "The body has more than 200,000 values.";
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", why));
        }
        (body, is_whole, turn) = (bytes.into(), true, Some(taken));
    }
}

async fn unknown_route() -> ApiError {
    let why = format!("There is no such route. {PREFIX}/openapi.json lists them all.");
    ApiError::new(StatusCode::NOT_FOUND, "not_found", why)
}

async fn wrong_method() -> ApiError {
    let why = "This route does not take that method. The Allow header lists those it does.";
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", why)
}
