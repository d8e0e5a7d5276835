//! The route on which an agent opens its WebSocket.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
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
    let digest = bearer(request.headers()).map(digest).unwrap_or_default();
    let member = authenticate(&console, &app, &digest);
    if member.is_none() && !console.database.is_of_a_removed_app(&digest).await.unwrap_or(false) {
        let why = "The agent token is wrong, or there is no such app.\n";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (StatusCode::UNAUTHORIZED, challenge, why).into_response();
    }
    match create_response_with_body(&request, Body::empty) {
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
        Ok(response) => {
            let upgrade = hyper::upgrade::on(request);
            match member {
                Some((hub, token_id)) => {
                    tokio::spawn(fleet::serve(hub, token_id, upgrade, liveness))
                }
                None => tokio::spawn(fleet::bid_farewell(upgrade, liveness)),
            };
            response
        }
    }
}

fn authenticate(console: &Console, app: &str, digest: &str) -> Option<(Hub, String)> {
    let hub = console.apps.hub(app).ok()?;
    let token_id = hub.app().tokens.values().find(|token| token.digest == digest)?.id.clone();
    Some((hub, token_id))
}
