//! A receiver of webhooks on loopback.

use std::sync::Arc;
use std::time::SystemTime;

use axum::http::{HeaderMap, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::wait_for;

pub struct Receiver {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub at: SystemTime,
    pub headers: HeaderMap,
    pub body: String,
    pub json: Value,
}

impl Receiver {
    /// Answers with these statuses in turn, and then with 200. A redirect leads back to itself.
    pub async fn answering(statuses: &'static [u16]) -> Self {
        Self::start(statuses, None, None).await
    }

    /// The same, with a `Retry-After` header.
    pub async fn asking_to_wait(statuses: &'static [u16], retry_after: &str) -> Self {
        Self::start(statuses, Some(retry_after.to_owned()), None).await
    }

    /// Also returns its self-signed certificate, as PEM.
    #[allow(deprecated, reason = "ring is the provider that the console uses")]
    pub async fn with_tls() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        (Self::start(&[], None, Some(Arc::new(config).into())).await, made.cert.pem())
    }

    async fn start(
        statuses: &'static [u16],
        retry_after: Option<String>,
        tls: Option<TlsAcceptor>,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/hook", listener.local_addr().unwrap());
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let log = received.clone();
        let router = axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
            let mut log = log.lock();
            let status = StatusCode::from_u16(*statuses.get(log.len()).unwrap_or(&200)).unwrap();
            log.push(Received {
                at: SystemTime::now(),
                headers,
                json: body.parse().unwrap_or_default(),
                body,
            });
            (status, retry_after.map(|it| [("retry-after", it)]), [("location", "/elsewhere")])
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (http, service) =
                    (http1::Builder::new(), TowerToHyperService::new(router.clone()));
                let _ = match &tls {
                    None => http.serve_connection(TokioIo::new(stream), service).await,
                    Some(tls) => match tls.accept(stream).await {
                        Ok(stream) => http.serve_connection(TokioIo::new(stream), service).await,
                        Err(_) => continue,
                    },
                };
            }
        });
        Self { url, received }
    }

    /// All that it has received, once that is at least `count`.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        let enough = async || Some(self.received.lock().clone()).filter(|it| it.len() >= count);
        wait_for(&format!("{count} deliveries"), enough).await
    }

    /// All that it has received, once the latest is a test.
    pub async fn until_test(&self) -> Vec<Received> {
        let ends_so = |all: &Vec<Received>| all.last().is_some_and(|it| it.json["event"] == "test");
        wait_for("a test", async || Some(self.received.lock().clone()).filter(ends_so)).await
    }
}
