//! The route on which an agent opens its WebSocket.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tidegate_shared::protocol::PUSH_PATH;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::Console;
use crate::fleet::{self, Hub, Liveness};
use crate::model::secret::{bearer, digest};

pub(crate) fn router() -> Router<Console> {
    Router::new().route(&format!("{PUSH_PATH}/{{app}}"), get(open))
}

async fn open(
    State(console): State<Console>,
    Path(app): Path<String>,
    Extension(liveness): Extension<Arc<Liveness>>,
    request: Request,
) -> Response {
    let Some((hub, token_id)) = authenticate(&console, &app, request.headers()) else {
        let why = "The agent token is wrong, or there is no such app.\n";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (StatusCode::UNAUTHORIZED, challenge, why).into_response();
    };
    match create_response_with_body(&request, Body::empty) {
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
        Ok(response) => {
            tokio::spawn(fleet::serve(hub, token_id, hyper::upgrade::on(request), liveness));
            response
        }
    }
}

fn authenticate(console: &Console, app: &str, headers: &HeaderMap) -> Option<(Hub, String)> {
    let digest = digest(bearer(headers)?);
    let hub = console.apps.hub(app).ok()?;
    let token_id = hub.app().tokens.values().find(|token| token.digest == digest)?.id.clone();
    Some((hub, token_id))
}
