//! The route on which an agent opens its WebSocket.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use percent_encoding::percent_decode;
use tidegate_shared::protocol::{MACHINE_HEADER, PUSH_PATH};
use tidegate_shared::rule::check_name;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::Console;
use crate::fleet::{self, Claim, Hub, Liveness};
use crate::model::secret::{bearer, digest};

pub(crate) fn router() -> Router<Console> {
    Router::new().route(&format!("{PUSH_PATH}/{{app}}"), get(open))
}

async fn open(
    State(console): State<Console>,
    Path(app): Path<String>,
    Extension(liveness): Extension<Arc<Liveness>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    let digest = bearer(request.headers()).map(digest).unwrap_or_default();
    let member = authenticate(&console, &app, &digest);
    let claim = claim(&app, client, &request);
    let is_former = member.is_none()
        && console.database.is_of_a_removed_app(&app, &digest).await.unwrap_or(false);
    // A new app of the same name would otherwise have no sign of an agent that runs none of its rules.
    if member.is_none() && (!is_former || console.apps.hub(&app).is_ok()) {
        claim.into_iter().for_each(|claim| note_refusal(&console, claim));
    } else {
        claim.iter().for_each(|claim| console.refusals.remove(claim));
    }
    if member.is_none() && !is_former {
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

/// None for what is no agent's request, such as a browser's.
fn claim(app: &str, client: SocketAddr, request: &Request) -> Option<Claim> {
    bearer(request.headers())?;
    let name = request.headers().get(MACHINE_HEADER);
    let name = name.map(|name| percent_decode(name.as_bytes()).decode_utf8_lossy());
    let machine = name.and_then(|name| Some(check_name(&name).ok()?.to_owned()));
    let app = check_name(app).is_ok().then(|| app.to_owned())?;
    Some(Claim { app, machine, address: client.ip().to_canonical() })
}

fn note_refusal(console: &Console, claim: Claim) {
    if let (Ok(hub), Some(machine)) = (console.apps.hub(&claim.app), &claim.machine) {
        hub.note_refusal(machine);
    }
    console.refusals.add(claim);
}
