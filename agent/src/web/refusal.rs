//! A refusal as an HTTP response.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use percent_encoding::utf8_percent_encode;
use serde_json::json;
use tidegate_shared::rule::{CallType, DEFAULT_JSON_BODY, DEFAULT_XML_BODY};

use super::{Dialect, GuardBody, WebSettings};
use crate::link::RESERVED;
use crate::{Action, Refusal};

const X_TIDEGATE_RULE: HeaderName = HeaderName::from_static("x-tidegate-rule");
const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
const RESOURCE_EXHAUSTED: u16 = 8;
const DEFAULT_TEXT: &str = "Too many requests. Please try again shortly.\n";
pub(crate) const TEXT: Option<&str> = Some("text/plain; charset=utf-8");
const JSON: Option<&str> = Some("application/json; charset=utf-8");
const XML: Option<&str> = Some("application/xml; charset=utf-8");

impl WebSettings {
    pub fn refuse<B>(&self, refusal: &Refusal, dialect: Dialect) -> Response<GuardBody<B>> {
        let wait = refusal.retry_after().unwrap_or(Duration::from_secs(1));
        let action = refusal.action();
        let mut response = match refusal.call_type() {
            CallType::Web if !dialect.is_grpc() => web_answer(action),
            CallType::Method if dialect == Dialect::Triple => triple_answer(action),
            _ => dialect.error(StatusCode::TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED, message(action)),
        };
        let headers = response.headers_mut();
        if dialect.is_grpc() {
            headers.insert(GRPC_PUSHBACK, (wait.as_nanos().div_ceil(1_000_000) as u64).into());
        }
        let seconds = (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).max(1);
        headers.entry(RETRY_AFTER).or_insert(seconds.into());
        headers.extend(
            self.rule_name(refusal.rule())
                .and_then(|name| HeaderValue::from_str(&name).ok())
                .map(|name| (X_TIDEGATE_RULE, name)),
        );
        response
    }

    /// A rule's name as a header can hold it, unless names are hidden.
    pub fn rule_name<'a>(&self, name: &'a str) -> Option<Cow<'a, str>> {
        (!self.hide_rule_header).then(|| utf8_percent_encode(name, RESERVED).into())
    }
}

/// An answer from the agent itself.
pub(crate) fn own_answer<B>(
    status: StatusCode,
    content_type: Option<&'static str>,
    body: impl Into<Bytes>,
) -> Response<GuardBody<B>> {
    let mut response = Response::new(GuardBody::own(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .extend(content_type.map(|value| (CONTENT_TYPE, HeaderValue::from_static(value))));
    response
}

pub(crate) fn web_answer<B>(action: &Action) -> Response<GuardBody<B>> {
    let status = StatusCode::from_u16(action.status()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
    let own = |body: &Option<String>, default: &'static str| {
        body.clone().map_or(default.into(), Bytes::from)
    };
    let mut response = match action {
        Action::Empty { .. } => own_answer(status, None, ""),
        Action::Redirect { url, .. } => {
            let mut response = own_answer(status, None, "");
            response.headers_mut().extend(HeaderValue::from_str(url).map(|url| (LOCATION, url)));
            response
        }
        Action::Text { body, .. } => own_answer(status, TEXT, own(body, DEFAULT_TEXT)),
        Action::Json { body, .. } => own_answer(status, JSON, own(body, DEFAULT_JSON_BODY)),
        Action::Xml { body, .. } => own_answer(status, XML, own(body, DEFAULT_XML_BODY)),
        _ => own_answer(status, TEXT, DEFAULT_TEXT),
    };
    for (name, value) in action.headers() {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}

fn triple_answer<B>(action: &Action) -> Response<GuardBody<B>> {
    match action {
        Action::Value { value, .. } => own_answer(StatusCode::OK, JSON, value.to_string()),
        Action::Empty { .. } => own_answer(StatusCode::OK, JSON, "null"),
        _ => own_answer(
            StatusCode::TOO_MANY_REQUESTS,
            JSON,
            json!({"message": message(action)}).to_string(),
        ),
    }
}

fn message(action: &Action) -> &str {
    match action {
        Action::Exception { message, .. } => message,
        _ => DEFAULT_TEXT.trim_end(),
    }
}
