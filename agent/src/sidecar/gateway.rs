//! Decides a call for a gateway, which asks before it forwards and never says how the call ended.

use std::future::pending;
use std::io;

use http::request::Parts;
use http::{HeaderMap, Uri};
use percent_encoding::{CONTROLS, percent_encode};
use tidegate_shared::call::Call;
use tidegate_shared::description::parse_uri;
use tidegate_shared::time::Nanos;

use super::{Shared, decision, quota};
use crate::notices::BlindSpot;
use crate::server::OpenCall;
use crate::web::Dialect;
use crate::{Refusal, clock};

/// The refusal if there is one, and any headers that describe the quota. A gateway that gets no
/// answer within its `timeout` admits the call, so one that cannot wait its turn is refused.
pub(super) async fn decide(
    shared: &Shared,
    mut call: Call<'_>,
    open: &OpenCall,
    timeout: Option<Nanos>,
) -> io::Result<(Option<Refusal>, HeaderMap)> {
    let core = shared.guard.core();
    core.notices.note(BlindSpot::Ends);
    core.notices.note(BlindSpot::Bodies);
    let timeout = timeout.unwrap_or(shared.options.gateway_timeout.into());
    let deadline =
        if open.can_wait() { clock::now() + Nanos(timeout.0 / 10 * 9) } else { Nanos::ZERO };
    let decided = decision::decide(core, &mut call, open, Some(deadline), pending()).await;
    let refusal = decided.or(Err(io::ErrorKind::ConnectionAborted))?.err();
    Ok((refusal, quota::headers(shared, &call).unwrap_or_default()))
}

/// The gateway is trusted to name its peer, as the last address in `X-Forwarded-For`.
pub(super) fn describe<'a>(
    shared: &Shared,
    head: &'a Parts,
    dialect: Dialect,
    method_path: &'a str,
) -> Call<'a> {
    let core = shared.guard.core();
    let client = core.web.proxies.forwarded_client(&head.headers);
    if client.is_none() {
        core.notices.note(BlindSpot::Addresses);
    }
    if dialect != Dialect::Web {
        core.notices.note(BlindSpot::GrpcMessages);
    }
    core.web.describe(head, client, dialect, method_path)
}

/// A request's target, whatever bytes its client sent. It is `None` only if it is too long.
pub(super) fn target(bytes: &[u8]) -> Option<Uri> {
    let text = percent_encode(bytes, CONTROLS).to_string();
    parse_uri(&text).or_else(|| parse_uri(&format!("/{text}")))
}
