//! Delivering one webhook's messages: in order, signed, and with bounded patience.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use reqwest::{Client, Response, StatusCode, header};
use tokio::sync::{OnceCell, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::Message;
use super::chat::Receiver;
use crate::http_client::{self, root_cause};
use crate::model::Webhook;

const MAX_WAITING: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Before each attempt.
const PAUSE_SECONDS: [u64; 4] = [0, 1, 2, 4];
/// The most that a receiver can ask for, so that a wrong date does not silence it for good.
const LONGEST_PAUSE_SECONDS: f64 = 3_600.0;

type Failure = Box<dyn Error + Send + Sync>;

/// Dropping it ends its deliveries.
pub(super) struct Sender {
    queue: mpsc::Sender<Message>,
    pub results: Arc<Mutex<Results>>,
    _task: AbortOnDropHandle<()>,
}

/// One try at a delivery.
#[derive(Clone, serde::Serialize, utoipa::ToSchema)]
pub(crate) struct Attempt {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub event: &'static str,
    /// From 1.
    pub attempt: usize,
    pub delivered: bool,
    /// The receiver's status, or why there is none.
    pub result: String,
}

#[derive(Clone, Default)]
pub(super) struct Results {
    pub last: Option<Attempt>,
    pub dropped: usize,
}

impl Sender {
    pub fn start(hook: &Webhook) -> Self {
        let (queue, mut waiting) = mpsc::channel(MAX_WAITING);
        let results = Arc::<Mutex<Results>>::default();
        let (hook, shared) = (hook.clone(), results.clone());
        let task = tokio::spawn(async move {
            while let Some(message) = waiting.recv().await {
                tokio::time::sleep(deliver(&hook, &message, &shared).await).await;
            }
        });
        Self { queue, results, _task: AbortOnDropHandle::new(task) }
    }

    pub fn queue(&self, message: Message) {
        if self.queue.try_send(message).is_err() {
            self.results.lock().dropped += 1;
        }
    }
}

/// Returns how long the receiver wants to be left alone afterwards.
async fn deliver(hook: &Webhook, message: &Message, results: &Mutex<Results>) -> Duration {
    let mut asked = Duration::ZERO;
    for (attempt, pause) in (1..).zip(PAUSE_SECONDS) {
        tokio::time::sleep(asked.max(Duration::from_secs(pause))).await;
        let answer = tokio::time::timeout(TIMEOUT, send(hook, message)).await;
        let answer = answer.unwrap_or_else(|_| Err("no answer in 5 s".into()));
        asked = answer.as_ref().ok().and_then(retry_after).unwrap_or_default();
        let answer = answer.map(|response| response.status());
        let mut result =
            answer.as_ref().map_or_else(|it| root_cause(&**it).to_string(), StatusCode::to_string);
        if !asked.is_zero() {
            result += &format!(", so nothing is sent for {} s", asked.as_secs_f64().ceil());
        }
        let (at, event) = (Timestamp::now(), message.event);
        let delivered = answer.as_ref().is_ok_and(StatusCode::is_success);
        results.lock().last = Some(Attempt { at, event, attempt, delivered, result });
        match answer.map(|status| status.as_u16()) {
            _ if delivered => return Duration::ZERO,
            Err(_) | Ok(408 | 429 | 500..) => {}
            Ok(_) => break,
        }
    }
    results.lock().dropped += 1;
    tracing::warn!(webhook = hook.name, event = message.event, "a webhook was not delivered");
    asked
}

/// The header holds seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let header = response.headers().get(header::RETRY_AFTER);
    let text = header.filter(|_| matches!(response.status().as_u16(), 429 | 503))?.to_str().ok()?;
    let until = |date: Timestamp| date.duration_since(Timestamp::now()).as_secs_f64();
    let date = || DateTimeParser::new().parse_timestamp(text).ok().map(until);
    let seconds = text.parse().ok().or_else(date).filter(|seconds| *seconds > 0.0)?;
    Some(Duration::from_secs_f64(seconds.min(LONGEST_PAUSE_SECONDS)))
}

/// The receiver's body is never read.
async fn send(hook: &Webhook, message: &Message) -> Result<Response, Failure> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    let client =
        CLIENT.get_or_try_init(async || tokio::task::spawn_blocking(client).await?).await?;
    let (body, timestamp) = (message.body(Receiver::at(&hook.url)), Timestamp::now().as_second());
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(hook.secret.as_bytes())?;
    mac.update(format!("{timestamp}.").as_bytes());
    mac.update(&body);
    let signature = format!("sha256={}", hex::encode(mac.finalize().as_bytes()));
    let request = client
        .post(hook.url.clone())
        .header(header::CONTENT_TYPE, "application/json")
        .header("x-tidegate-event", message.event)
        .header("x-tidegate-timestamp", timestamp)
        .header("x-tidegate-signature", signature)
        .body(body);
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}

fn client() -> Result<Client, Failure> {
    let tls = http_client::trusting(rustls_native_certs::load_native_certs().certs)?;
    // Messages are rare, so a kept connection would mostly be found dead.
    Ok(http_client::builder(tls).pool_max_idle_per_host(0).build()?)
}
