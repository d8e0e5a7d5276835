//! An open call, and its share of the memory budget.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use http::header::{CONNECTION, EXPECT};
use http::request::Parts;
use http::{Method, Version};
use http_body::SizeHint;
use parking_lot::Mutex;
use tidegate_shared::time::Nanos;

use super::ResourceBudget;
use super::budget::{CALL_BYTES, HELD_UP_BYTES};
use super::connection::{Connection, Http2Call};
use crate::http::lists::has_token;

/// A call's own charge covers a body of this size.
const SMALL_BYTES: usize = 8 << 10;
/// What a header takes in a map, besides its text.
const HEADER_BYTES: usize = 128;
const HANG_UP_CHECK: Duration = Duration::from_millis(50);

/// A request from its head to the last byte of its answer. While one is open, its connection is
/// not evicted, and a drain waits.
pub struct OpenCall {
    pub(super) connection: Arc<Connection>,
    pub(super) method: Method,
    pub(super) version: Version,
    /// Whether its connection was evicted as it arrived, so that it must not run.
    pub(super) is_too_late: bool,
    /// Whether its client sends no body until it is told to go on, as any read of the body does.
    pub(crate) expects_continue: bool,
    /// The bytes of its body that are still to come, or `u64::MAX` if nobody can tell.
    pub(super) unread: AtomicU64,
    /// Since when its answer has waited for an HTTP/2 client, or 0.
    pub(super) stalled_since: AtomicU64,
    came_during_drain: bool,
    head_bytes: usize,
    charges: Mutex<Charges>,
}

#[derive(Clone, Copy)]
pub(crate) enum ChargeKind {
    Head,
    Upload,
    Download,
    /// Bytes of its body that are kept, for a rule or a second try.
    Kept,
    /// The same once they are decompressed, until the call is decided.
    Decoded,
}

#[derive(Default)]
struct Charges {
    parts: [usize; 5],
    is_waiting: bool,
}

/// Has a call counted among those that wait, which share one cap.
pub(crate) struct WaitCharge<'a>(&'a OpenCall);

impl OpenCall {
    pub(super) fn open(connection: &Arc<Connection>, head: &Parts) -> Arc<Self> {
        let came_during_drain = connection.server.is_draining();
        connection.server.calls[usize::from(came_during_drain)].fetch_add(1, SeqCst);
        let sizes = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
        let call = Arc::new(Self {
            connection: connection.clone(),
            method: head.method.clone(),
            version: head.version,
            is_too_late: !connection.slot.begin(),
            expects_continue: head.version == Version::HTTP_11
                && has_token(&head.headers, EXPECT, "100-continue"),
            unread: 0.into(),
            stalled_since: 0.into(),
            came_during_drain,
            head_bytes: target + sizes.sum::<usize>() + head.headers.len() * HEADER_BYTES,
            charges: Mutex::default(),
        });
        let mut state = connection.state.lock();
        if let Some(streams) = &mut state.streams {
            if streams.len() == streams.capacity() {
                streams.retain(|stream| stream.strong_count() > 0);
            }
            streams.push(Arc::<Self>::downgrade(&call));
        } else {
            let says = |token| has_token(&head.headers, CONNECTION, token);
            state.is_last =
                says("close") || (head.version == Version::HTTP_10 && !says("keep-alive"));
            state.answered = None;
        }
        drop(state);
        call
    }

    /// Takes the call's share of the budgets. Without it, the call is to get a 503.
    pub async fn admit(&self) -> bool {
        let bytes = CALL_BYTES + self.head_bytes;
        let Connection { slot, group, .. } = &*self.connection;
        if !slot.move_to(*group).await || !self.budget().free(bytes) {
            return false;
        }
        self.charge(ChargeKind::Head, bytes);
        let unread = self.unread.load(Relaxed);
        self.charge_held_up(ChargeKind::Upload, &SizeHint::with_exact(unread), 0);
        true
    }

    pub(crate) fn is_http2(&self) -> bool {
        self.version == Version::HTTP_2
    }

    /// Replaces one part of the charge. It may overdraw the budget, which then refuses newcomers.
    pub(crate) fn charge(&self, part: ChargeKind, bytes: usize) {
        self.recharge(|charges| charges.parts[part as usize] = bytes);
    }

    fn recharge(&self, change: impl FnOnce(&mut Charges)) {
        let mut charges = self.charges.lock();
        let before = (charges.total(), charges.waiting());
        change(&mut charges);
        self.budget().recharge(before.0, charges.total());
        self.budget().recharge_waiting(before.1, charges.waiting());
    }

    /// A body fills buffers whenever its receiver is not asking for more, and none while it is.
    pub(super) fn charge_held_up(&self, part: ChargeKind, rest: &SizeHint, in_hand: usize) {
        self.charge(part, held_up_bytes(rest, in_hand));
    }

    /// Whether the budget has room for an answer with this body.
    pub(crate) fn can_download(&self, body: &SizeHint) -> bool {
        held_up_bytes(body, 0) == 0 || self.budget().free(0)
    }

    pub(crate) fn wait(&self) -> WaitCharge<'_> {
        self.recharge(|charges| charges.is_waiting = true);
        WaitCharge(self)
    }

    /// Whether it may go on holding `bytes` of its body. A small one always may, or a full queue
    /// would refuse calls on other routes.
    pub fn can_keep(&self, bytes: usize) -> bool {
        self.can_hold(ChargeKind::Kept, bytes)
    }

    pub(crate) fn can_hold(&self, part: ChargeKind, bytes: usize) -> bool {
        self.charge(part, bytes);
        bytes <= SMALL_BYTES || self.can_wait()
    }

    pub(crate) fn can_wait(&self) -> bool {
        self.budget().waiting_fits() && self.budget().free(0)
    }

    /// Ends once an HTTP/1.1 client has shut its side. hyper does not notice while the request's
    /// body is unread, and is not told if the request was the client's last.
    pub(crate) async fn hang_up(&self) {
        if self.is_http2() {
            return std::future::pending().await;
        }
        while !self.has_hung_up() {
            tokio::time::sleep(HANG_UP_CHECK).await;
        }
    }

    /// Ends once the client has given up on its last request, of which hyper is not told. One that
    /// shuts its side at once has only half-closed, and still waits.
    pub(crate) async fn late_hang_up(&self) {
        let is_last = self.connection.state.lock().is_last;
        if is_last {
            Box::pin(tokio::time::sleep(HANG_UP_CHECK)).await;
            if !self.has_hung_up() {
                return Box::pin(self.hang_up()).await;
            }
        }
        std::future::pending().await
    }

    pub(crate) fn has_hung_up(&self) -> bool {
        !self.is_http2() && self.connection.tcp.lock().has_hung_up()
    }

    pub(super) fn budget(&self) -> &ResourceBudget {
        &self.connection.server.budget
    }
}

impl Http2Call for OpenCall {
    fn stalled_since(&self) -> Nanos {
        Nanos(self.stalled_since.load(Relaxed))
    }
}

impl Charges {
    fn total(&self) -> usize {
        self.parts.iter().sum()
    }

    /// What counts towards the cap that waiting calls and kept bodies share.
    fn waiting(&self) -> usize {
        let held = self.parts[ChargeKind::Kept as usize] + self.parts[ChargeKind::Decoded as usize];
        if self.is_waiting { self.total() } else { held }
    }
}

fn held_up_bytes(rest: &SizeHint, in_hand: usize) -> usize {
    let most = rest.upper().unwrap_or(u64::MAX).saturating_add(in_hand as u64);
    if most <= SMALL_BYTES as u64 { 0 } else { most.min(HELD_UP_BYTES as u64) as usize }
}

impl Drop for WaitCharge<'_> {
    fn drop(&mut self) {
        self.0.recharge(|charges| charges.is_waiting = false);
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.recharge(|charges| *charges = Charges::default());
        self.connection.slot.end();
        self.connection.server.calls[usize::from(self.came_during_drain)].fetch_sub(1, SeqCst);
    }
}
