//! Serves one connection: a PROXY protocol header, TLS, and then HTTP/1.1 or HTTP/2.

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::rt::bounds::Http2ServerConnExec;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, ReadBuf};
use tokio::time::{sleep, timeout};

use super::answer::{AnswerBody, Answering};
use super::budget::LAYER_BYTES;
use super::connection::{ClientIo, Connection};
use super::proxy_protocol::FirstBytes;
use super::socket_state::SocketState;
use super::watchdog::Watchdog;
use super::{
    Accepted, BUFFER_BYTES, BoxError, Certificate, MAX_HEADERS, OpenCall, RequestBody,
    STREAM_WINDOW, Socket, discard, proxy_protocol,
};
use crate::net::endpoint::Stream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const MAX_STREAMS: u32 = 200;
/// Many times a stream's, so that unread streams do not stall the others.
const CONNECTION_WINDOW: u32 = 64 * STREAM_WINDOW;
/// How long a client in a spare slot may stay silent.
const SPARE_SILENCE: Duration = Duration::from_secs(1);
const FULL: (&str, &str) = ("503 Service Unavailable\r\nretry-after: 1", "Too many connections.\n");
const NO_HEADER: &str = "With --proxy-protocol, a trusted proxy must send a PROXY header.\n";
const UNWANTED_HEADER: &str = "Only an agent's proxy takes a PROXY header, with --proxy-protocol and from a --trusted-proxy.\n";

/// What comes before HTTP on a connection.
#[derive(Default)]
pub struct Preamble {
    /// Whether the peer must name its client in the PROXY protocol.
    pub has_proxy_header: bool,
    /// For TLS.
    pub certificate: Option<Arc<Certificate>>,
}

/// Serves a connection to its end. `wrap` may watch its raw stream. `handler` gets the client's
/// address, and gives what answers each request. An error ends that request with no answer.
pub async fn serve<S, H, F, B, E>(
    accepted: Accepted,
    preamble: Preamble,
    executor: E,
    wrap: impl FnOnce(Socket) -> S,
    handler: impl FnOnce(IpAddr) -> H,
) where
    S: Stream + 'static,
    H: Fn(Request<RequestBody>, Arc<OpenCall>) -> F,
    F: Future<Output = io::Result<Response<B>>>,
    B: Body<Data = Bytes, Error: Into<BoxError>> + 'static,
    E: Http2ServerConnExec<Answering<F>, AnswerBody<B>>,
{
    let Accepted { peer, stream, server, slot, group, task: _task } = accepted;
    let Ok(stream) = tokio::net::TcpStream::from_std(stream) else { return };
    let tcp = Arc::new(Mutex::new(SocketState::new(stream)));
    let evicted = tcp.clone();
    slot.closes_by(move || evicted.lock().evict());
    let connection = Arc::new(Connection { server, slot, group, tcp, state: Mutex::default() });
    let (socket, settings) = (Socket::new(connection.clone()), &connection.server.settings);
    let mut watchdog = Watchdog::new(&connection);

    let opening = open(Box::new(wrap(socket.clone())), preamble, &connection, peer.ip());
    let mut opening = Box::pin(timeout(settings.handshake_timeout, opening));
    let Some(Ok(Some((mut stream, client)))) = watchdog.over(opening.as_mut(), |_| ()).await else {
        return;
    };
    drop(opening);
    let Some(Ok(unread)) = watchdog.over(pin!(first_bytes(&mut stream)), |_| ()).await else {
        return;
    };
    if proxy_protocol::begins(&unread) {
        let refusing = mismatch::<()>(stream, &connection, peer.ip(), UNWANTED_HEADER);
        watchdog.over(Box::pin(refusing).as_mut(), |_| ()).await;
        return;
    }
    let handle = handler(client.unwrap_or(peer.ip()).to_canonical());
    let service = service_fn(|request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let call = OpenCall::open(&connection, &head);
        let body = RequestBody::new(body, &call);
        Answering { handler: handle(Request::from_parts(head, body), call.clone()), call }
    });

    let io = ClientIo { stream, connection: connection.clone(), unread };
    if io.unread.starts_with(HTTP2_PREFACE) {
        connection.state.lock().streams = Some(Vec::new());
        connection.slot.grow(LAYER_BYTES);
        let mut serving = Box::pin(
            http2::Builder::new(executor)
                .timer(TokioTimer::new())
                .keep_alive_interval(settings.head_timeout)
                .max_concurrent_streams(MAX_STREAMS)
                // One user of a shared connection who cancels many calls must not end the others'.
                .max_pending_accept_reset_streams(MAX_STREAMS as usize)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .max_send_buf_size(BUFFER_BYTES)
                .max_header_list_size(BUFFER_BYTES as u32)
                .serve_connection(TokioIo::new(io), service),
        );
        if watchdog.over(serving.as_mut(), |it| it.graceful_shutdown()).await.is_none() {
            return;
        }
    } else {
        let mut serving = http1::Builder::new()
            .header_read_timeout(None)
            .max_buf_size(BUFFER_BYTES)
            .max_header_size(BUFFER_BYTES)
            .max_headers(MAX_HEADERS)
            .allow_multiple_spaces_in_request_line_delimiters(true)
            .preserve_header_case(settings.keeps_header_case)
            .title_case_headers(settings.keeps_header_case)
            .serve_connection(TokioIo::new(io), service)
            .with_upgrades();
        let ended = watchdog.over(Pin::new(&mut serving), |_| ()).await;
        // It has no parts left once it is upgraded.
        if ended.is_none() || serving.into_parts().is_none() {
            return;
        }
    }
    if !connection.tcp.lock().resets_on_close {
        watchdog.over(pin!(discard::linger(&connection)), |_| ()).await;
    }
}

/// The stream of HTTP, and the client if a load balancer named one.
async fn open(
    mut stream: Box<dyn Stream>,
    preamble: Preamble,
    connection: &Connection,
    peer: IpAddr,
) -> Option<(Box<dyn Stream>, Option<IpAddr>)> {
    let mut client = None;
    if preamble.has_proxy_header {
        let mut buffered = BufReader::with_capacity(256, stream);
        match proxy_protocol::read(&mut buffered).await {
            FirstBytes::Header(named) => client = named,
            FirstBytes::Other => return mismatch(buffered, connection, peer, NO_HEADER).await,
            FirstBytes::Nothing => return None,
        }
        stream = Box::new(buffered);
    } else if preamble.certificate.is_some() {
        let mut bytes = [0; 16];
        let mut first = ReadBuf::new(&mut bytes);
        poll_fn(|cx| connection.tcp.lock().stream()?.poll_peek(cx, &mut first)).await.ok()?;
        if proxy_protocol::begins(first.filled()) {
            return mismatch(stream, connection, peer, UNWANTED_HEADER).await;
        }
    } else if !may_stay(connection).await {
        return turn_away(stream, connection, FULL).await;
    }
    if let Some(certificate) = preamble.certificate {
        let opened = certificate.acceptor().accept(stream).await;
        let opened = opened.inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed"));
        stream = Box::new(opened.ok()?);
        connection.slot.grow(LAYER_BYTES);
    }
    Some((stream, client))
}

/// Enough to tell the version of HTTP by, and usually the whole first request.
async fn first_bytes(stream: &mut impl Stream) -> io::Result<Bytes> {
    let mut bytes = Vec::with_capacity(1_024);
    while bytes.len() < HTTP2_PREFACE.len()
        && HTTP2_PREFACE.starts_with(&bytes)
        && stream.read_buf(&mut bytes).await? > 0
    {}
    Ok(bytes.into())
}

/// A client in a spare slot may stay until it has made its request, if it starts on that soon.
async fn may_stay(connection: &Connection) -> bool {
    if !connection.is_overflow() {
        return true;
    }
    let speaks = poll_fn(|cx| connection.tcp.lock().stream()?.poll_read_ready(cx));
    tokio::select! {
        _ = speaks => true,
        () = sleep(SPARE_SILENCE) => connection.slot.move_to(connection.group).await,
    }
}

/// A load balancer that disagrees about the PROXY protocol loses every call, so the log says why.
async fn mismatch<T>(
    stream: impl Stream,
    connection: &Connection,
    peer: IpAddr,
    why: &str,
) -> Option<T> {
    if connection.server.mismatches.may_log() {
        tracing::warn!(%peer, "{}", why.trim_end());
    }
    turn_away(stream, connection, ("400 Bad Request", why)).await
}

/// Answers a client that has made no request that hyper could answer.
async fn turn_away<T>(
    mut stream: impl Stream,
    connection: &Connection,
    (status, text): (&str, &str),
) -> Option<T> {
    let length = text.len();
    let answer =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{text}");
    stream.write_all(answer.as_bytes()).await.ok()?;
    discard::linger(connection).await;
    None
}
