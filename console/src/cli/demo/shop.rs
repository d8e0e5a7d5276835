//! The service that the demo protects. It knows nothing of Tidegate.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::scenario::{Scenario, WORKERS};

pub(super) const CYCLE_SECONDS: u64 = 40;
/// The seconds of each cycle in which the payment provider is down.
pub(super) const OUTAGE: Range<u64> = 8..14;
/// Longer than customers wait, so a full queue spends the workers on calls that nobody wants.
const QUEUE_TIMEOUT: Duration = Duration::from_millis(1_500);

/// One machine's workers, and their first-in, first-out queue. The usual traffic keeps two thirds
/// of them busy.
struct Workers {
    /// When each is next free. Work is booked and not run, so it takes no CPU, and a busy computer
    /// does not cost the shop capacity.
    free_at: Mutex<[Instant; WORKERS]>,
    scenario: Arc<Scenario>,
}

type Answer = Result<String, (StatusCode, &'static str)>;

pub(super) fn open(listener: TcpListener, scenario: Arc<Scenario>) -> io::Result<SocketAddr> {
    let address = listener.local_addr()?;
    let shop = Router::new()
        .route("/", get(async || "Welcome to the shop.\n"))
        .route("/coupon", get(async || "Here is 10% off.\n"))
        .route("/products/{id}", get(product))
        .route("/reviews/{id}", get(reviews))
        .route("/search", get(search))
        .route("/checkout", post(checkout))
        .with_state(Arc::new(Workers { free_at: Mutex::new([Instant::now(); WORKERS]), scenario }))
        .route("/login", post(async || (StatusCode::UNAUTHORIZED, "Wrong password.\n")))
        .route("/wallet", get(wallet))
        .with_state(Instant::now());
    tokio::spawn(axum::serve(listener, shop).into_future());
    Ok(address)
}

impl Workers {
    /// As in most servers, a call is worked on even if its client has left.
    async fn run(&self, milliseconds: Range<u64>, answer: String) -> Answer {
        let (now, work) = (Instant::now(), Duration::from_millis(rand::random_range(milliseconds)));
        let done = (self.free_at.lock().iter_mut().take(self.scenario.workers()).min())
            .filter(|free| **free < now + QUEUE_TIMEOUT)
            .map(|free| {
                *free = now.max(*free) + work;
                *free
            });
        sleep(done.map_or(QUEUE_TIMEOUT, |done| done - now)).await;
        done.map(|_| answer).ok_or((StatusCode::SERVICE_UNAVAILABLE, "No worker came free.\n"))
    }
}

async fn product(State(workers): State<Arc<Workers>>, Path(id): Path<u32>) -> Answer {
    workers.run(10..30, format!("Product {id} is in stock.\n")).await
}

async fn reviews(State(workers): State<Arc<Workers>>, Path(id): Path<u32>) -> Answer {
    workers.run(60..100, format!("People like product {id}.\n")).await
}

async fn search(State(workers): State<Arc<Workers>>) -> Answer {
    workers.run(60..100, "Three products match.\n".to_owned()).await
}

async fn checkout(State(workers): State<Arc<Workers>>) -> Answer {
    workers.run(30..70, "Thank you for your order.\n".to_owned()).await
}

async fn wallet(State(opened): State<Instant>) -> (StatusCode, &'static str) {
    sleep(Duration::from_millis(rand::random_range(30..80))).await;
    if OUTAGE.contains(&(opened.elapsed().as_secs() % CYCLE_SECONDS)) {
        (StatusCode::BAD_GATEWAY, "The payment provider is down.\n")
    } else {
        (StatusCode::OK, "You have one saved card.\n")
    }
}
