//! An agent's WebSocket, as bytes.
//!
//! tungstenite would copy each message into a buffer of the connection's own, and keep it: the
//! app's whole state, once for each machine. A server's frames are the same for every peer, so
//! they are encoded once and written from here, and tungstenite only reads.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tidegate_shared::protocol::{MAX_MESSAGE_BYTES, READ_BUFFER_BYTES, ToConsole};
use tokio::io::{AsyncWriteExt, Join, ReadHalf, Sink, WriteHalf, sink};
use tokio::sync::Semaphore;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_util::io::InspectWriter;

use super::liveness::Liveness;
use super::replies::Replies;

/// Ends a connection whose agent still talks, but has taken no byte for this long. The kernel
/// makes room only once a good part of its buffer has drained, which a slow link does rarely.
const SEND_TIMEOUT: Duration = Duration::from_secs(300);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);
const SMALL_WRITE_BYTES: usize = 64 << 10;
const LARGE_WRITE_BYTES: usize = 1 << 20;
const STATS_TAG: &str = r#"{"type":"stats","#;

/// A large write keeps a worker for about a millisecond. A fleet's worth of them waits here, since
/// in the workers' own queue every request and every small push would be behind them all. They
/// get half of the cores, so that a transaction, which holds up every writer, has one to run on.
static LARGE_WRITES: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(cores.div_ceil(2))
});

pub(super) type Reader = WebSocketStream<Join<ReadHalf<TokioIo<Upgraded>>, Pongs>>;

pub(super) struct Writer {
    half: WriteHalf<TokioIo<Upgraded>>,
    liveness: Arc<Liveness>,
    is_mid_frame: bool,
}

/// Takes the frames that tungstenite sends by itself, to be written between ours.
type Pongs = InspectWriter<Sink, Box<dyn FnMut(&[u8]) + Send>>;

pub(super) async fn split(
    socket: Upgraded,
    replies: Arc<Replies>,
    liveness: Arc<Liveness>,
) -> (Reader, Writer) {
    let (incoming, half) = tokio::io::split(TokioIo::new(socket));
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(0)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    let reply = move |frames: &[u8]| replies.push(Bytes::copy_from_slice(frames));
    let stream = tokio::io::join(incoming, Pongs::new(sink(), Box::new(reply)));
    let reader = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;
    (reader, Writer { half, liveness, is_mid_frame: false })
}

pub(super) fn frame(message: &impl serde::Serialize) -> Bytes {
    let json = serde_json::to_vec(message).expect("messages hold only JSON types and string keys");
    encode(Frame::message(json, OpCode::Data(Data::Text), true))
}

/// serde copies a tagged message into a tree before it reads the tag. Statistics are nearly all
/// that a fleet sends, so they go without that when the tag comes first, as our agents write it.
pub(super) fn parse(text: &str) -> serde_json::Result<ToConsole> {
    if text.starts_with(STATS_TAG) {
        return serde_json::from_str(text).map(ToConsole::Stats);
    }
    serde_json::from_str(text)
}

pub(super) fn ping() -> Bytes {
    encode(Frame::ping(Bytes::new()))
}

fn encode(frame: Frame) -> Bytes {
    let mut bytes = Vec::with_capacity(frame.len());
    frame.format(&mut bytes).expect("memory takes any bytes");
    bytes.into()
}

impl Writer {
    pub async fn send(&mut self, mut frames: impl Buf) -> Result<(), &'static str> {
        self.is_mid_frame = true;
        let sending = async {
            loop {
                // Only this write waits for the agent, so a stalled one holds no permit.
                self.half.write_all_buf(&mut (&mut frames).take(SMALL_WRITE_BYTES)).await?;
                if !frames.has_remaining() {
                    return self.half.flush().await;
                }
                let _permit = LARGE_WRITES.acquire().await;
                tokio::task::yield_now().await;
                let piece = &mut (&mut frames).take(LARGE_WRITE_BYTES);
                self.half.write_buf(piece).now_or_never().transpose()?;
            }
        };
        let sent = self.liveness.written.while_active(SEND_TIMEOUT, sending).await;
        sent.ok_or("the agent stopped reading")?.or(Err("the connection broke"))?;
        self.is_mid_frame = false;
        Ok(())
    }

    pub async fn close(mut self, code: CloseCode, reason: &'static str) {
        if !self.is_mid_frame {
            let goodbye = encode(Frame::close(Some(CloseFrame { code, reason: reason.into() })));
            let _ = tokio::time::timeout(GOODBYE_TIMEOUT, self.send(goodbye)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tidegate_shared::protocol::{Counts, Stats};

    use super::*;
    use crate::fuzzer;

    #[test]
    fn statistics_read_the_same_wherever_their_tag_is() {
        let rules = [("a".to_owned(), Counts { refused: 2, ..Counts::default() })].into();
        let stats = Stats { rules, heap_mb: Some(5.0), ..Stats::default() };
        let stats = ToConsole::Stats(stats.into());
        assert!(serde_json::to_string(&stats).unwrap().starts_with(STATS_TAG));
        let both = |fields: &str| {
            [format!(r#"{{"type":"stats",{fields}}}"#), format!(r#"{{{fields},"type":"stats"}}"#)]
                .map(|text| parse(&text).ok())
        };
        let from_a_later_agent = r#""rules":{"a":{"refused":2,"new":1}},"heap_mb":5,"new":[{}]"#;
        assert_eq!(both(from_a_later_agent), [Some(stats.clone()), Some(stats)]);
        assert_eq!(both(r#""rules":{"a":{"refused":-2}}"#), [None, None]);
    }

    #[test]
    fn a_message_of_empty_records_takes_bounded_memory() {
        let text = format!(r#"{STATS_TAG}"refusals":[{}{{}}],"heap_mb":5}}"#, "{},".repeat(40_000));
        let Ok(ToConsole::Stats(stats)) = parse(&text) else { panic!("it must be read") };
        assert_eq!((stats.refusals.len(), stats.heap_mb), (16_384, Some(5.0)));
    }

    #[test]
    fn fuzz_the_shortcut_for_statistics() {
        let messages = include_str!("../../../shared/tests/fuzz/samples/to-console.json");
        let mut samples = fuzzer::samples(messages);
        samples.retain(|text| text.starts_with(STATS_TAG));
        fuzzer::fuzz(1_000, &samples, |input| {
            let Ok(text) = str::from_utf8(input) else { return false };
            let parsed = parse(text).ok();
            // The shortcut may accept more, as it skips unknown fields without building them.
            if let Ok(message) = serde_json::from_str::<ToConsole>(text) {
                assert_eq!(parsed, Some(message));
            }
            let Some(message) = parsed else { return false };
            let written = serde_json::to_string(&message).unwrap();
            assert_eq!(serde_json::from_str::<ToConsole>(&written).unwrap(), message);
            text.starts_with(STATS_TAG)
        });
    }
}
