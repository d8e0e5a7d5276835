//! `If-Match`: the one way in which a write says which version of its thing the caller saw.

use axum::http::HeaderMap;
use axum::http::header::IF_MATCH;

use crate::web::api::error::{ApiError, Result};

/// Writes whose thing has no version: they add one, change nothing, or delete what is never edited.
const UNVERSIONED: &[&str] = &[
    "/apps",
    "/apps/{app}/agent-tokens",
    "/apps/{app}/agent-tokens/{id}",
    "/apps/{app}/diff",
    "/apps/{app}/explain",
    "/apps/{app}/refusals/search",
    "/apps/{app}/rules",
    "/apps/{app}/rules/{id}/keys/lookup",
    "/apps/{app}/rules/{id}/keys/reset",
    "/tokens",
    "/users",
    "/webhooks",
    "/webhooks/{id}",
    "/webhooks/{id}/test",
];

/// `route` is a pattern, without the API's prefix.
pub(crate) fn is_taken_by(route: &str) -> bool {
    !UNVERSIONED.contains(&route)
}

/// The version that a write to `route` was sent with. One that would be ignored is an error.
pub(super) fn read(headers: &HeaderMap, route: &str) -> Result<Option<String>> {
    let mut given = headers.get_all(IF_MATCH).iter();
    let Some(value) = given.next() else { return Ok(None) };
    if !is_taken_by(route) {
        let why = "does not go with this route, which changes nothing that has a version";
        return Err(ApiError::invalid("If-Match", why));
    }
    let is_one = |text: &&str| text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let version = value.to_str().ok().map(|text| text.trim_matches('"')).filter(is_one);
    match (version, given.next()) {
        (Some(version), None) => Ok(Some(version.to_owned())),
        _ => Err(ApiError::invalid("If-Match", "must be one etag, as an answer gave it")),
    }
}
