//! Extractors that fail in the API's own shape. Input that a route does not know is an error:
//! were a misplaced `machines` ignored, a change meant for one machine would reach them all.

use axum::body::Bytes;
use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::error::{ApiError, Result};

/// Room for the largest rule, generously indented, and a long list of machines.
pub(super) const MAX_BODY_BYTES: usize = 2 << 20;

/// The parameters of a route's path, for a route that takes no query.
pub(super) struct Path<T>(pub T);

/// The parameters of a route's path, and the values of `?machine=`.
pub(super) struct PathAndMachines<T>(pub T, pub Vec<String>);

/// The parameters of a route's path, for a route that checks its query itself.
pub(super) struct OnlyPath<T>(pub T);

/// The parameters of a route's path, and a query whose values are all text.
pub(super) struct PathAndQuery<T, Q>(pub T, pub Q);

/// Refuses any query, for a route whose path has no parameters.
pub(super) struct NoQuery;

/// A JSON object, whatever the `Content-Type`. No body at all is an empty object.
pub(super) struct Body<T>(pub T);

/// The body of a route that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

impl<S: Sync> FromRequestParts<S> for NoQuery {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        query(parts, None).map(|_| Self)
    }
}

impl<T: DeserializeOwned + Send, S: Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        query(parts, None)?;
        path(parts).await.map(Self)
    }
}

impl<T: DeserializeOwned + Send, S: Sync> FromRequestParts<S> for PathAndMachines<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(path(parts).await?, query(parts, Some("machine"))?))
    }
}

impl<T: DeserializeOwned + Send, S: Sync> FromRequestParts<S> for OnlyPath<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        path(parts).await.map(Self)
    }
}

impl<T: DeserializeOwned + Send, Q: DeserializeOwned, S: Sync> FromRequestParts<S>
    for PathAndQuery<T, Q>
{
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let mut query = serde_json::Map::new();
        for (name, value) in
            form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
        {
            if query.insert(name.to_string(), value.into()).is_some() {
                return Err(ApiError::invalid(name, "is given more than once"));
            }
        }
        Ok(Self(path(parts).await?, parse(query.into(), "")?))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = whole_body(request).await?;
        let json: Value = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes })
            .map_err(|error| not_json(format!("The body is not JSON: {error}.")))?;
        if !json.is_object() {
            return Err(ApiError::invalid("body", "must be a JSON object"));
        }
        parse(json, "").map(Self)
    }
}

pub(super) async fn whole_body(request: Request) -> Result<Bytes> {
    let read = Bytes::from_request(request, &()).await;
    read.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(
            status,
            "too_large",
            "The body is larger than 2 MiB, or 16 MiB for a rules file.",
        ),
        _ => not_json("The body could not be read.".to_owned()),
    })
}

fn not_json(why: String) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, "not_json", why)
}

/// Reads JSON that is the value of `parent`, or the whole body if that is empty.
pub(super) fn parse<T: DeserializeOwned>(json: Value, parent: &str) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let (path, why) = (error.path().to_string(), error.inner().to_string());
        // serde blames the object for a field that it lacks.
        let missing = why.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'));
        let steps = [(path != ".").then_some(&*path), missing];
        let field = Vec::from_iter(steps.into_iter().flatten()).join(".");
        let dot =
            if parent.is_empty() || field.is_empty() || field.starts_with('[') { "" } else { "." };
        ApiError::invalid(format!("{parent}{dot}{field}"), missing.map_or(&*why, |_| "is required"))
    })
}

/// For `deserialize_with`: tells a field that is null from one that is absent.
pub(super) fn present<'de, D: Deserializer<'de>>(
    field: D,
) -> std::result::Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

pub(super) async fn path<T: DeserializeOwned + Send>(parts: &mut Parts) -> Result<T> {
    let found = axum::extract::Path::from_request_parts(parts, &()).await;
    found.map(|path| path.0).map_err(|rejection| {
        let field = match &rejection {
            PathRejection::FailedToDeserializePathParams(failure) => match failure.kind() {
                ErrorKind::InvalidUtf8InPathParam { key } => Some(key.clone()),
                _ => None,
            },
            _ => None,
        };
        ApiError::new(StatusCode::BAD_REQUEST, "bad_path", rejection.body_text()).about(field)
    })
}

/// The values of the one parameter that is `allowed`.
fn query(parts: &Parts, allowed: Option<&str>) -> Result<Vec<String>> {
    let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    pairs
        .map(|(name, value)| match allowed {
            Some(allowed) if allowed == name => Ok(value.into_owned()),
            _ => Err(ApiError::invalid(name, "is not a query parameter of this route")),
        })
        .collect()
}
