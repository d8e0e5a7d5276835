//! Extractors that fail in the API's own shape. Input that a route does not know is an error:
//! were a misplaced `machines` ignored, a change meant for one machine would reach them all.

pub(super) mod version;

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use form_urlencoded::Parse;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tidegate_shared::rule::Action;

use super::error::{ApiError, Result};
use crate::Console;
use crate::accounts::sessions::User;
use crate::fleet::Hub;
use crate::model::error::Error;
use crate::model::{Actor, Intent};
use crate::web::policy::PathNames;

/// A request that `admit` has let in, to a route that takes no query.
pub(super) struct ApiRequest {
    pub console: Console,
    pub user: User,
    /// These two are the path's [`PathNames`].
    pub app: String,
    pub id: String,
    /// The app as the request found it, so that a slow one never reaches a new app of that name.
    hub: Option<Hub>,
    /// From `If-Match`.
    version: Option<String>,
}

/// The same for a route that takes a query.
pub(super) struct WithQuery<Q>(pub ApiRequest, pub Q);

pub(super) trait FromQuery: Sized {
    fn from_query(pairs: Parse) -> Result<Self>;
}

/// A JSON object, whatever the `Content-Type`. No body at all is an empty object.
pub(super) struct Body<T>(pub T);

/// The body of a route that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

impl ApiRequest {
    async fn read(parts: &mut Parts, console: &Console) -> Result<Self> {
        let PathNames { app, id } = path(parts).await?;
        let user = parts.extensions.get().cloned();
        let user = user.ok_or_else(|| Error::internal("a route is not behind a token"))?;
        let route = parts.extensions.get::<MatchedPath>().filter(|_| !parts.method.is_safe());
        let route = route.and_then(|route| route.as_str().strip_prefix("/api/v1"));
        let version = route.map_or(Ok(None), |route| version::read(&parts.headers, route))?;
        let hub = console.apps.hub(&app).ok();
        Ok(Self { console: console.clone(), user, hub, version, app, id })
    }

    pub fn actor(&self) -> Actor<'_> {
        Actor { name: &self.user.name, intent: self.intent() }
    }

    pub fn intent(&self) -> Intent<'_> {
        self.version.as_deref().map_or(Intent::Unconditional, Intent::IfVersion)
    }

    /// An unknown app fails only here, since a fault in the input is reported first.
    pub fn hub(&self) -> Result<Hub> {
        Ok(self.hub.clone().ok_or_else(|| Error::not_found("app", &self.app))?)
    }
}

impl FromRequestParts<Console> for ApiRequest {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self> {
        if let Some((name, _)) = query(parts).next() {
            return Err(unknown_parameter(&name));
        }
        Self::read(parts, console).await
    }
}

impl<Q: FromQuery> FromRequestParts<Console> for WithQuery<Q> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self> {
        Ok(Self(ApiRequest::read(parts, console).await?, Q::from_query(query(parts))?))
    }
}

/// A query whose values are all text.
impl<Q: DeserializeOwned> FromQuery for Q {
    fn from_query(pairs: Parse) -> Result<Self> {
        let mut query = serde_json::Map::new();
        for (name, value) in pairs {
            if query.insert(name.to_string(), value.into()).is_some() {
                return Err(ApiError::invalid(name, "is given more than once"));
            }
        }
        parse(query.into(), "")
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
        let body = parse(json, "")?;
        for path in [&["action", "value"][..], &["rule", "action", "value"]] {
            let typed = path.iter().try_fold(&*bytes, |json, name| field_of(json, name));
            Action::check_fractions(&String::from_utf8_lossy(typed.unwrap_or_default()))
                .map_err(|why| ApiError::invalid("action.value", why))?;
        }
        Ok(Self(body))
    }
}

/// As it was written.
fn field_of<'a>(json: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
    Some(fields.get(name).copied()?.get().as_bytes())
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
pub(super) fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

async fn path(parts: &mut Parts) -> Result<PathNames> {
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

fn query(parts: &Parts) -> Parse<'_> {
    form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
}

pub(super) fn unknown_parameter(name: &str) -> ApiError {
    ApiError::invalid(name, "is not a query parameter of this route")
}
