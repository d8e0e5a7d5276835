//! One connection to the service.

use std::future::pending;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::failure::ForwardError;
use super::upload::Sending;
use crate::net::endpoint::Stream;
use crate::server::{BUFFER_BYTES, MAX_HEADERS, STREAM_WINDOW, Slot, coalesce};
use crate::sidecar::context::SidecarContext;
use crate::sidecar::upstream::Upstream;

/// The fewest streams that HTTP/2 advises a server to allow. More would wait unseen for a free one.
pub(super) const STREAMS_IN_A_CONNECTION: usize = 100;
/// `ENFILE` and `EMFILE`.
const NO_FILES_LEFT: [i32; 2] = [23, 24];

pub(super) type Http1 = UpstreamConnection<http1::SendRequest<Sending>>;
pub(super) type Http2 = UpstreamConnection<http2::SendRequest<Sending>>;
type Opened<T> = Result<(T, InUse), ForwardError>;

/// Dropping it closes the connection.
pub(super) struct UpstreamConnection<S> {
    pub sender: S,
    held: Arc<ConnectionSlot>,
    task: AbortOnDropHandle<()>,
}

/// Keeps a connection from being evicted.
pub(super) struct InUse(Arc<ConnectionSlot>);

struct ConnectionSlot {
    slot: Slot,
    /// Gets the stream when hyper has done with it.
    stream_taker: Mutex<Option<oneshot::Sender<Box<dyn Stream>>>>,
}

/// The stream, as hyper sees it.
struct UpstreamIo {
    stream: Option<Box<dyn Stream>>,
    held: Arc<ConnectionSlot>,
    /// A service that answers early and closes makes the next write fail. hyper would report that,
    /// and never read the answer. So such writes seem to work, and the next read tells the truth.
    is_write_broken: bool,
}

/// Runs an HTTP/2 connection's tasks until it is closed. Left alone, they would wait for every stream.
#[derive(Clone)]
struct UntilClosed(CancellationToken);

impl Http1 {
    pub async fn connect(context: &SidecarContext, to: &Upstream) -> Opened<Self> {
        let (io, in_use) = dial(context, to, "http/1.1").await?;
        let keeps_case = context.options.proxy.keep_header_case;
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(BUFFER_BYTES)
            .max_headers(MAX_HEADERS)
            // RFC 9112 has a proxy repair the first two. nginx passes the third.
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .preserve_header_case(keeps_case)
            .title_case_headers(keeps_case)
            .handshake(io)
            .await
            .map_err(ForwardError::Broken)?;
        Ok((Self::new(sender, connection.with_upgrades(), &in_use), in_use))
    }
}

impl Http2 {
    pub async fn connect(context: &SidecarContext, to: &Upstream) -> Opened<Self> {
        let (io, in_use) = dial(context, to, "h2").await?;
        let closed = CancellationToken::new();
        let (sender, connection) = http2::Builder::new(UntilClosed(closed.clone()))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * (STREAMS_IN_A_CONNECTION as u32 + 1))
            .max_send_buf_size(BUFFER_BYTES)
            .max_header_list_size(BUFFER_BYTES as u32)
            .handshake(io)
            .await
            .map_err(ForwardError::Dropped)?;
        let closer = closed.drop_guard();
        let connection = async move {
            // It ends with the service's GOAWAY, which open streams outlive.
            let (_closer, _ended) = (closer, connection.await);
            pending::<()>().await;
        };
        Ok((Self::new(sender, connection, &in_use), in_use))
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for UntilClosed {
    fn execute(&self, task: F) {
        spawn_local(self.0.clone().run_until_cancelled_owned(task));
    }
}

impl<S> UpstreamConnection<S> {
    fn new(sender: S, connection: impl Future + 'static, in_use: &InUse) -> Self {
        let task = spawn_local(async { drop(connection.await) });
        let evicted = task.abort_handle();
        in_use.0.slot.closes_by(move || {
            evicted.abort();
            true
        });
        Self { sender, held: in_use.0.clone(), task: AbortOnDropHandle::new(task) }
    }

    /// `None` if it has been evicted.
    pub fn begin(&self) -> Option<InUse> {
        InUse::of(&self.held)
    }

    /// The stream, should hyper give the connection up while the receiver is kept. An error if it
    /// has done so already.
    pub fn take_stream(&self) -> oneshot::Receiver<Box<dyn Stream>> {
        let (sender, receiver) = oneshot::channel();
        *self.held.stream_taker.lock() = (!self.task.is_finished()).then_some(sender);
        receiver
    }
}

async fn dial(
    context: &SidecarContext,
    to: &Upstream,
    protocol: &str,
) -> Opened<TokioIo<UpstreamIo>> {
    let slot = context.server.budget.slot(to.group).await.ok_or(ForwardError::Full)?;
    let held = Arc::new(ConnectionSlot { slot, stream_taker: Mutex::default() });
    let in_use = InUse::of(&held).ok_or(ForwardError::Full)?;
    let connected =
        timeout(context.options.proxy.connect_timeout, to.endpoint.connect(protocol)).await;
    let stream = connected.map_err(|_| ForwardError::Silent)?.map_err(|error| {
        let is_ours = error.raw_os_error().is_some_and(|code| NO_FILES_LEFT.contains(&code));
        if is_ours { ForwardError::Full } else { ForwardError::Unreachable(error) }
    })?;
    Ok((TokioIo::new(UpstreamIo { stream: Some(stream), held, is_write_broken: false }), in_use))
}

impl InUse {
    fn of(held: &Arc<ConnectionSlot>) -> Option<Self> {
        let (is_open, in_use) = (held.slot.begin(), Self(held.clone()));
        is_open.then_some(in_use)
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.slot.end();
    }
}

impl UpstreamIo {
    fn write<T>(
        &mut self,
        as_if_done: T,
        write: impl FnOnce(&mut Box<dyn Stream>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        let is_closed = |error: &io::Error| matches!(error.kind(), BrokenPipe | ConnectionReset);
        match self.stream.as_mut().filter(|_| !self.is_write_broken).map(write) {
            Some(Poll::Ready(Err(error))) if is_closed(&error) => self.is_write_broken = true,
            Some(polled) => return polled,
            None => {}
        }
        Poll::Ready(Ok(as_if_done))
    }
}

impl Drop for UpstreamIo {
    fn drop(&mut self) {
        if let Some((stream_taker, stream)) =
            self.held.stream_taker.lock().take().zip(self.stream.take())
        {
            let _closed_if_unwanted = stream_taker.send(stream);
        }
    }
}

impl AsyncRead for UpstreamIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let Some(stream) = &mut self.stream else { return Poll::Ready(Ok(())) };
        Pin::new(stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for UpstreamIo {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().write(bytes.len(), |stream| Pin::new(stream).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        self.write(length, |stream| coalesce::write(stream, cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.write((), |stream| Pin::new(stream).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.write((), |stream| Pin::new(stream).poll_shutdown(cx))
    }
}
