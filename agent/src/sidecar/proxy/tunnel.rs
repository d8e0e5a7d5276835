//! Joins the two connections of a WebSocket, or of another protocol that they have switched to.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use http::Response;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::download::Download;
use crate::net::endpoint::Stream;
use crate::server::OpenCall;

const LAST_WORDS: Duration = Duration::from_secs(2);

/// The call stays open, and holds its places, until one side closes.
pub(super) fn start(
    client: OnUpgrade,
    mut response: Response<Download>,
    call: Arc<OpenCall>,
) -> Response<Download> {
    let (service, places) =
        (hyper::upgrade::on(&mut response), std::mem::take(response.body_mut()));
    tokio::task::spawn_local(async move {
        if let (Ok(client), Ok(service)) = (client.await, service.await) {
            splice(TokioIo::new(client), TokioIo::new(service)).await;
        }
        drop((places, call));
    });
    response
}

/// Once one side has closed, the other gets a moment to do the same.
async fn splice(client: impl Stream, service: impl Stream) {
    async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let _closed_or_broken = (tokio::io::copy(&mut from, &mut to).await, to.shutdown().await);
    }
    let ((from_client, to_client), (from_service, to_service)) =
        (tokio::io::split(client), tokio::io::split(service));
    let (up, down) = (pin!(pass(from_client, to_service)), pin!(pass(from_service, to_client)));
    match select(up, down).await {
        Either::Left(((), other)) => timeout(LAST_WORDS, other).await.ok(),
        Either::Right(((), other)) => timeout(LAST_WORDS, other).await.ok(),
    };
}
