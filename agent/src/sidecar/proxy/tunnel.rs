//! Joins the two connections of a WebSocket, or of another protocol that they have switched to.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select;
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
async fn splice<S: Stream>(client: S, service: S) {
    async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let _closed_or_broken = (tokio::io::copy(&mut from, &mut to).await, to.shutdown().await);
    }
    let ((from_client, to_client), (from_service, to_service)) =
        (tokio::io::split(client), tokio::io::split(service));
    let (up, down) = (pin!(pass(from_client, to_service)), pin!(pass(from_service, to_client)));
    let ((), other) = select(up, down).await.into_inner();
    let _closed_or_cut = timeout(LAST_WORDS, other).await;
}
