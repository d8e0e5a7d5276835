//! A list that is made as it is sent, for one whose items together could take any amount of memory.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use crate::model::error::{Error, Result};
use crate::web::answer::PIECE_BYTES;

pub(super) trait List: Send + 'static {
    type Item: Serialize;

    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Item>>> + Send;

    /// The answer's field after the list, once that has ended.
    fn last_field(&self) -> Option<(&'static str, Value)> {
        None
    }
}

struct Writer<L> {
    list: L,
    is_empty: bool,
}

/// An object whose field `name` holds the list. A short one is sent whole.
pub(super) async fn answer(name: &str, list: impl List) -> Result<Response> {
    let start = format!("{{\"{name}\":[").into_bytes();
    let body = match (Writer { list, is_empty: true }).fill(start).await? {
        (whole, None) => Body::from(whole),
        (first, writer) => {
            let rest = stream::try_unfold(writer, |writer| async {
                match writer {
                    Some(writer) => writer.fill(Vec::new()).await.map(Some),
                    None => Ok(None),
                }
            });
            Body::from_stream(stream::iter([Ok(first)]).chain(rest.map_err(|it| it.to_string())))
        }
    };
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

impl<L: List> Writer<L> {
    /// Returns itself too, unless this piece is the last.
    async fn fill(mut self, mut piece: Vec<u8>) -> Result<(Vec<u8>, Option<Self>)> {
        while piece.len() < PIECE_BYTES {
            let Some(item) = self.list.next().await? else {
                let field = self.list.last_field().map(|(name, it)| format!(",\"{name}\":{it}"));
                piece.extend(format!("]{}}}", field.unwrap_or_default()).bytes());
                return Ok((piece, None));
            };
            piece.extend((!std::mem::take(&mut self.is_empty)).then_some(b','));
            serde_json::to_writer(&mut piece, &item).map_err(Error::internal)?;
        }
        Ok((piece, Some(self)))
    }
}
