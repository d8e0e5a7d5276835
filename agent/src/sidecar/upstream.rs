//! The service behind the proxy, and which versions of HTTP it has answered in.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::Version;

use crate::net::endpoint::Endpoint;
use crate::server::SlotGroup;

pub(super) struct Upstream {
    pub endpoint: Endpoint,
    /// Where connections to it are counted.
    pub group: SlotGroup,
    has_answered: [AtomicBool; 2],
    /// Whether `--upstream-http2` has all requests go that way.
    is_http2: bool,
}

impl Upstream {
    pub fn new(endpoint: Endpoint, group: SlotGroup, is_http2: bool) -> Self {
        Self { endpoint, group, has_answered: Default::default(), is_http2 }
    }

    pub fn note_answer(&self, version: Version) {
        let has_answered = &self.has_answered[usize::from(version == Version::HTTP_2)];
        // A write for each answer would have the workers fight over one cache line.
        if !has_answered.load(Relaxed) {
            has_answered.store(true, Relaxed);
        }
    }

    /// A client chooses the version by its content type. So a request that fails in a version which
    /// the service may not speak at all says nothing about the service's health.
    pub fn should_speak(&self, version: Version) -> bool {
        let is_http2 = version == Version::HTTP_2;
        let has_answered = |is_http2| self.has_answered[usize::from(is_http2)].load(Relaxed);
        has_answered(is_http2) || (is_http2 == self.is_http2 && !has_answered(!is_http2))
    }
}
