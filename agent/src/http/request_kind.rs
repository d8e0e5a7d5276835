//! Method calls that travel over HTTP: gRPC, gRPC-Web, and the Triple style of Dubbo and SOFA.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::response::{TEXT, own_answer};

const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const NOT_IN_A_MESSAGE: &AsciiSet = &CONTROLS.add(b'%');

/// Whether a request is a method call, and how it expects to be answered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RequestKind {
    Web,
    Grpc,
    GrpcWeb,
    /// gRPC-Web in Base64.
    GrpcWebText,
    Triple,
    /// A web request to a path that method rules know, which a gRPC server could take for a call:
    /// some never look at the content type. The rules apply, and nothing else about it changes.
    Untyped,
}

impl RequestKind {
    /// `has_rules` says whether any rule is about an interface.
    pub fn in_process(head: &Parts, has_rules: impl Fn(&str) -> bool) -> Self {
        let is_http2 = head.version == Version::HTTP_2;
        Self::of(head, has_rules, false, is_http2, is_http2)
    }

    #[cfg(feature = "sidecar")]
    pub fn at_proxy(
        head: &Parts,
        has_rules: impl Fn(&str) -> bool,
        speaks_triple: bool,
        sends_http2: bool,
    ) -> Self {
        let is_http2 = head.version == Version::HTTP_2 || sends_http2;
        Self::of(head, has_rules, speaks_triple, is_http2, sends_http2)
    }

    /// A gateway does not say which version its client speaks, and Envoy may not pass the type on.
    /// Nor does it say what the service speaks, but a package's dot tells a gRPC path from a form's.
    #[cfg(feature = "sidecar")]
    pub fn at_gateway(head: &Parts, has_rules: impl Fn(&str) -> bool, speaks_triple: bool) -> Self {
        let has_package = method_of(head.uri.path()).is_some_and(|(name, _)| name.contains('.'));
        let can_be_untyped = has_package || !head.headers.contains_key(CONTENT_TYPE);
        Self::of(head, has_rules, speaks_triple, true, can_be_untyped)
    }

    fn of(
        head: &Parts,
        has_rules: impl Fn(&str) -> bool,
        speaks_triple: bool,
        can_be_grpc: bool,
        can_be_untyped: bool,
    ) -> Self {
        if head.method != Method::POST {
            return Self::Web;
        }
        let named = Self::named_in(&head.headers);
        match named {
            Some(named) if named != Self::Grpc || can_be_grpc => named,
            _ if speaks_triple => Self::Triple,
            _ if (can_be_untyped || named.is_some())
                && method_of(head.uri.path()).is_some_and(|(it, _)| has_rules(it)) =>
            {
                Self::Untyped
            }
            _ => Self::Web,
        }
    }

    /// The kind of gRPC that a message's content type names.
    pub fn named_in(headers: &HeaderMap) -> Option<Self> {
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let name = content_type.split(|byte| b"+;, \t".contains(byte)).next().unwrap_or_default();
        [Self::Grpc, Self::GrpcWeb, Self::GrpcWebText].into_iter().find(|kind| {
            let own = kind.content_type().unwrap_or_default().trim_end_matches("+proto");
            name.eq_ignore_ascii_case(own.as_bytes())
        })
    }

    /// Whether its answer has a `grpc-status`.
    pub fn is_grpc(self) -> bool {
        self.content_type().is_some()
    }

    fn content_type(self) -> Option<&'static str> {
        match self {
            Self::Grpc => Some("application/grpc"),
            Self::GrpcWeb => Some("application/grpc-web+proto"),
            Self::GrpcWebText => Some("application/grpc-web-text+proto"),
            Self::Web | Self::Triple | Self::Untyped => None,
        }
    }

    /// The path that names the method, resolved, so that no roundabout spelling dodges its rules.
    #[cfg(feature = "sidecar")]
    pub fn method_path(self, head: &Parts) -> String {
        if self == Self::Web {
            return String::new();
        }
        tidegate_shared::call::WebCall::new("POST", &head.uri, &head.headers).path().to_owned()
    }

    /// An answer that is only an error. gRPC sends its `code` as a head with no body.
    pub fn error<B: From<Bytes>>(self, status: StatusCode, code: u16, text: &str) -> Response<B> {
        if !self.is_grpc() {
            return own_answer(status, TEXT, text.to_owned());
        }
        let mut response = own_answer(StatusCode::OK, self.content_type(), "");
        let message = utf8_percent_encode(text.trim(), NOT_IN_A_MESSAGE).to_string();
        let headers = response.headers_mut();
        headers.insert(GRPC_STATUS, code.into());
        headers.extend(HeaderValue::try_from(message).map(|message| (GRPC_MESSAGE, message)));
        response
    }

    /// Whether an answer says that the call failed, besides by its HTTP status. It is `None` if
    /// only the answer's end will tell.
    pub fn has_failed<B>(self, response: &Response<B>) -> Option<bool> {
        if self.is_grpc() && response.status() == StatusCode::OK {
            return grpc_failed(response.headers());
        }
        Some(false)
    }
}

/// The interface and the method of a path with two segments.
pub(super) fn method_of(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix('/')?.split_once('/').filter(|(_, method)| !method.contains('/'))
}

/// Whether the status in a head or trailers blames the server, if there is a status. `UNIMPLEMENTED`
/// does not, or any client could open a breaker by calling a method that is not there.
pub(super) fn grpc_failed(headers: &HeaderMap) -> Option<bool> {
    const UNKNOWN_DEADLINE_INTERNAL_UNAVAILABLE_DATA_LOSS: [&[u8]; 5] =
        [b"2", b"4", b"13", b"14", b"15"];
    let status = headers.get(GRPC_STATUS)?.as_bytes();
    Some(UNKNOWN_DEADLINE_INTERNAL_UNAVAILABLE_DATA_LOSS.contains(&status))
}
