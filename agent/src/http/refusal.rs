//! A refusal as an HTTP response.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::{LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use percent_encoding::utf8_percent_encode;
use serde_json::json;
use tidegate_shared::call::Fault;
use tidegate_shared::engine::Active;
use tidegate_shared::protocol::{REFERENCE_HEADER, Reference};
use tidegate_shared::rule::{Action, CallType, DEFAULT_JSON_BODY, DEFAULT_XML_BODY};

use super::response::{TEXT, own_answer};
use super::{RequestKind, WebSettings};
use crate::net::endpoint::RESERVED;

const X_TIDEGATE_RULE: HeaderName = HeaderName::from_static("x-tidegate-rule");
const X_TIDEGATE_REF: HeaderName = HeaderName::from_static(REFERENCE_HEADER);
const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
const INVALID_ARGUMENT: u16 = 3;
const RESOURCE_EXHAUSTED: u16 = 8;
const DEFAULT_TEXT: &str = "Too many requests. Please try again shortly.\n";
const JSON: Option<&str> = Some("application/json; charset=utf-8");
const XML: Option<&str> = Some("application/xml; charset=utf-8");

impl WebSettings {
    pub fn refuse<B: From<Bytes>>(
        &self,
        Active { rule, action, .. }: &Active,
        retry_after: Option<Duration>,
        fault: Option<Fault>,
        kind: RequestKind,
        reference: Reference,
    ) -> Response<B> {
        let mut response: Response<B> = match (fault, rule.call_type) {
            (Some(fault), _) => fault_answer(fault, kind),
            (_, CallType::Web) if !kind.is_grpc() => web_answer(action),
            (_, CallType::Method) if kind == RequestKind::Triple => triple_answer(action),
            _ => kind.error(StatusCode::TOO_MANY_REQUESTS, RESOURCE_EXHAUSTED, message(action)),
        };
        let headers = response.headers_mut();
        // Waiting mends no fault, unless a budget is what refused it.
        if let Some(wait) = retry_after.or(fault.is_none().then_some(Duration::from_secs(1))) {
            if kind.is_grpc() {
                // Clients read a signed 32-bit number, which a month would pass.
                let ms = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX);
                headers.insert(GRPC_PUSHBACK, ms.into());
            }
            let seconds = (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).max(1);
            headers.entry(RETRY_AFTER).or_insert(seconds.into());
        }
        let name = self.rule_name(&rule.name).and_then(|name| HeaderValue::from_str(&name).ok());
        headers.extend(name.map(|name| (X_TIDEGATE_RULE, name)));
        add_reference(headers, reference);
        response
    }

    /// A rule's name as a header can hold it, unless names are hidden.
    pub fn rule_name<'a>(&self, name: &'a str) -> Option<Cow<'a, str>> {
        (!self.hide_rule_header).then(|| utf8_percent_encode(name, RESERVED).into())
    }
}

pub(crate) fn add_reference(headers: &mut HeaderMap, reference: Reference) {
    if let Ok(text) = HeaderValue::from_bytes(&reference.to_bytes()) {
        headers.insert(X_TIDEGATE_REF, text);
    }
}

pub(crate) fn web_answer<B: From<Bytes>>(action: &Action) -> Response<B> {
    let status = StatusCode::from_u16(action.status()).unwrap_or(StatusCode::TOO_MANY_REQUESTS);
    let own = |body: &Option<String>, default: &'static str| {
        body.clone().map_or(default.into(), Bytes::from)
    };
    let (content_type, body) = match action {
        Action::Empty { .. } | Action::Redirect { .. } => (None, Bytes::new()),
        Action::Text { body, .. } => (TEXT, own(body, DEFAULT_TEXT)),
        Action::Json { body, .. } => (JSON, own(body, DEFAULT_JSON_BODY)),
        Action::Xml { body, .. } => (XML, own(body, DEFAULT_XML_BODY)),
        _ => (TEXT, DEFAULT_TEXT.into()),
    };
    let mut response: Response<B> = own_answer(status, content_type, body);
    if let Action::Redirect { url, .. } = action {
        response.headers_mut().extend(HeaderValue::from_str(url).map(|url| (LOCATION, url)));
    }
    for (name, value) in action.headers() {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}

fn fault_answer<B: From<Bytes>>(fault: Fault, kind: RequestKind) -> Response<B> {
    if kind == RequestKind::Triple {
        return own_answer(fault.status(), JSON, json!({"message": fault.message()}).to_string());
    }
    let code = if fault == Fault::TooManyValues { INVALID_ARGUMENT } else { RESOURCE_EXHAUSTED };
    kind.error(fault.status(), code, &format!("{}\n", fault.message()))
}

fn triple_answer<B: From<Bytes>>(action: &Action) -> Response<B> {
    let error = || json!({"message": message(action)}).to_string();
    match action {
        Action::Value { value, .. } => own_answer(StatusCode::OK, JSON, value.to_string()),
        Action::Empty { .. } => own_answer(StatusCode::OK, JSON, "null"),
        _ => own_answer(StatusCode::TOO_MANY_REQUESTS, JSON, error()),
    }
}

fn message(action: &Action) -> &str {
    match action {
        Action::Exception { message, .. } => message,
        _ => DEFAULT_TEXT.trim_end(),
    }
}
