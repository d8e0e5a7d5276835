//! Every request that is let in takes a turn, which bounds its memory. Reads and writes queue apart,
//! so no read holds up a write.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tidegate_shared::file::MAX_FILE_BYTES;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::body::{MAX_BODY_BYTES, RequestError};
use super::policy::{Operation, Route};
use super::{answer, digests};
use crate::blocking::BlockingPool;
use crate::model::Access;

/// A body of this size needs no room, so the switch and most other writes never queue.
const TINY_BYTES: usize = 1 << 10;
/// These have room of their own, so an ordinary rule never queues behind a stalled upload.
const SMALL_BYTES: usize = 16 << 10;
/// Some clients drop a connection that takes none of their bytes for 30 s, and never learn why.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// Each has room for so many bytes of bodies. A body takes many times its size once it is parsed.
static SMALL_BODIES: Lanes = Lanes::new(1 << 20);
static BODIES: Lanes = Lanes::new(2 * MAX_BODY_BYTES);
static FILES: Lanes = Lanes::new(MAX_FILE_BYTES);

struct Lanes {
    bytes: usize,
    reads: Semaphore,
    writes: Semaphore,
}

pub(crate) struct Turn {
    is_read: bool,
    reads_digests: bool,
    _room: Option<SemaphorePermit<'static>>,
}

impl Lanes {
    const fn new(bytes: usize) -> Self {
        Self { bytes, reads: Semaphore::const_new(bytes), writes: Semaphore::const_new(bytes) }
    }

    async fn room(&'static self, bytes: usize, is_read: bool) -> Option<SemaphorePermit<'static>> {
        let lane = if is_read { &self.reads } else { &self.writes };
        lane.acquire_many(bytes.min(self.bytes) as u32).await.ok()
    }
}

impl Turn {
    /// Waits for room. The body stays unread meanwhile, so waiting takes no memory.
    pub fn take(
        route: &Route,
        access: &Access,
        head: &Parts,
        body: &Body,
    ) -> impl Future<Output = Result<Self, RequestError>> + use<> {
        let is_read = head.method.is_safe()
            || route.only_reads()
            || route.allows(access, Operation::Change).is_err();
        let length = body.size_hint().upper().map_or(usize::MAX, |length| length as usize);
        // Opening a draft's address sends its form again.
        let mut query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let is_draft = query.any(|(name, _)| name == "draft");
        let wanted = match (route.takes_a_file(), length) {
            (true, 0) => is_draft.then_some((&FILES, usize::MAX)),
            // A small file is still compared with a whole app, and may compile to much.
            (true, _) => Some((&FILES, length.max(FILES.bytes / 4))),
            (false, ..=TINY_BYTES) => None,
            (false, _) if length <= SMALL_BYTES => Some((&SMALL_BODIES, length)),
            (false, _) => Some((&BODIES, length.min(MAX_BODY_BYTES))),
        };
        let reads_digests = access.reads_digests();
        async move {
            let _room = match wanted {
                Some((lanes, bytes)) => {
                    let room = timeout(LONGEST_WAIT, lanes.room(bytes, is_read));
                    room.await.or(Err(RequestError::Overloaded))?
                }
                None => None,
            };
            Ok(Self { is_read, reads_digests, _room })
        }
    }

    /// A read runs on one of `readers`, since it may compute for milliseconds without yielding, and
    /// a push must not queue behind that.
    pub async fn run(
        self,
        readers: &'static BlockingPool,
        next: Next,
        request: Request,
    ) -> Response {
        let response = match self.is_read {
            false => answer::of_write(next.run(request).await),
            true => match readers.drive(next.run(request)).await {
                Ok(response) => answer::of_read(response),
                Err(_logged) => return RequestError::Failed.into_response(),
            },
        };
        if self.reads_digests { response } else { digests::hide(response) }
    }
}
