//! Decides a call for a gateway, which asks before it forwards and never says how the call ended.

pub(super) mod auth;
pub(super) mod rls;

use std::future::pending;
use std::io;
use std::time::Duration;

use http::Uri;
use http::request::Parts;
use percent_encoding::{CONTROLS, percent_encode};
use tidegate_shared::description::parse_uri;

use super::context::SidecarContext;
use super::route::Route;
use super::{decision, ratelimit_headers};
use crate::http::RequestKind;
use crate::server::OpenCall;
use crate::state::notices::BlindSpot;
use crate::{Call, Permit, Refusal};

/// The refusal if there is one, and any headers that describe the quota. A gateway that gets no
/// answer within its `timeout` admits the call, so one that cannot wait its turn is refused.
pub(super) async fn decide(
    context: &SidecarContext,
    call: Call<'_>,
    open: &OpenCall,
    timeout: Duration,
) -> io::Result<(Option<Refusal>, ratelimit_headers::Quota)> {
    context.guard.note(BlindSpot::Ends);
    context.guard.note(BlindSpot::Bodies);
    let mut call = call.max_wait(if open.can_wait() { timeout / 10 * 9 } else { Duration::ZERO });
    call.facts.has_end = false;
    let decided = decision::decide(&mut call, open, pending()).await;
    let refusal = decided.or(Err(io::ErrorKind::ConnectionAborted))?.map(Permit::release).err();
    Ok((refusal, ratelimit_headers::quota(context, &call)))
}

/// The gateway is trusted to name its peer, as the last address in `X-Forwarded-For`.
pub(super) fn describe<'a>(
    context: &'a SidecarContext,
    head: &'a Parts,
    route: &'a Route,
) -> Call<'a> {
    if route.kind != RequestKind::Web {
        context.guard.note(BlindSpot::GrpcMessages);
    }
    route.describe(context, head, context.guard.proxies().forwarded_client(&head.headers))
}

/// A request's target, whatever bytes its client sent. It is `None` only if it is too long.
pub(super) fn target(bytes: &[u8]) -> Option<Uri> {
    let text = percent_encode(bytes, CONTROLS).to_string();
    parse_uri(&text).or_else(|| parse_uri(&format!("/{text}")))
}
