//! Every route reads its body whole. This bounds how long that takes, and charges what is held to
//! the memory budget.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Extension};
use futures_util::stream::try_unfold;
use http_body_util::BodyExt;
use tidegate_agent::server::{OpenCall, RequestBody};
use tokio::time::{Instant, timeout_at};

/// Room for the largest rule, generously indented or percent-encoded, and a long list of machines.
pub(crate) const MAX_BODY_BYTES: usize = 2 << 20;
/// Several times what the largest rule has. Each takes up to 250 bytes once it is parsed.
pub(crate) const MAX_VALUES: usize = 200_000;
const PATIENCE: Duration = Duration::from_secs(30);
/// Frames are copied into pieces of this size. Each tiny one would otherwise pin a whole buffer.
const PIECE_BYTES: usize = 8 << 10;

/// Why the console will not go on with a request. Its text is for the client.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("The console is overloaded.")]
    Overloaded,
    #[error("The body did not arrive in 30 s.")]
    Late,
    #[error("The console could not do that. Its log says why.")]
    Failed,
}

/// The server words it, as a page's text or as the API's JSON.
impl IntoResponse for RequestError {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

struct Reader {
    body: RequestBody,
    call: Arc<OpenCall>,
    held: usize,
    /// Set by the first read, since a request may have waited for its turn.
    until: Option<Instant>,
    error: Arc<OnceLock<RequestError>>,
}

/// Raises one request's limit on the size of its body.
pub(crate) fn allow_body(head: Parts, bytes: usize) -> Parts {
    let mut request = Request::from_parts(head, ());
    DefaultBodyLimit::max(bytes).apply(&mut request);
    request.into_parts().0
}

/// About how many values some JSON has, found without building any.
pub(crate) fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_text, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_text = !is_text,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_text => count += 1,
            _ => {}
        }
    }
    count
}

/// A body that breaks off, and sets `error`, once it is late or has no room.
pub(crate) fn bounded(
    body: RequestBody,
    call: Arc<OpenCall>,
    error: Arc<OnceLock<RequestError>>,
) -> Body {
    if body.is_end_stream() {
        return Body::empty();
    }
    let reader = Reader { body, call, held: 0, until: None, error };
    Body::from_stream(try_unfold(reader, Reader::next_piece))
}

impl Reader {
    async fn next_piece(mut self) -> Result<Option<(Vec<u8>, Self)>, BoxError> {
        let (mut piece, until) = (Vec::new(), *self.until.get_or_insert(Instant::now() + PATIENCE));
        while piece.len() < PIECE_BYTES {
            let frame = timeout_at(until, self.body.frame()).await;
            let Some(frame) = frame.map_err(|_| self.give_up(RequestError::Late))? else { break };
            piece.extend_from_slice(&frame?.into_data().unwrap_or_default());
            if !self.call.can_keep(self.held + piece.len()) {
                return Err(self.give_up(RequestError::Overloaded).into());
            }
        }
        self.held += piece.len();
        piece.shrink_to_fit();
        Ok((!piece.is_empty()).then_some((piece, self)))
    }

    fn give_up(&self, error: RequestError) -> RequestError {
        *self.error.get_or_init(|| error)
    }
}
