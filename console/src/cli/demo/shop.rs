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

pub(super) const CYCLE_SECONDS: u64 = 40;
/// The seconds of each cycle in which the payment provider is down.
pub(super) const OUTAGE: Range<u64> = 8..14;

/// Enough for shoppers, and too few for a flood.
const CONNECTIONS: usize = 3;
const CONNECTION_TIMEOUT: Duration = Duration::from_millis(400);

/// The connections to the catalogue's database, which products, reviews and search share. Each
/// is the time at which it is next free, so a busy computer does not cost the database capacity.
type ShopDatabase = Arc<Mutex<[Instant; CONNECTIONS]>>;
type Answer = Result<String, (StatusCode, &'static str)>;

pub(super) fn open(listener: TcpListener) -> io::Result<SocketAddr> {
    let address = listener.local_addr()?;
    let shop = Router::new()
        .route("/", get(async || "Welcome to the shop.\n"))
        .route("/coupon", get(async || "Here is 10% off.\n"))
        .route("/products/{id}", get(product))
        .route("/reviews/{id}", get(reviews))
        .route("/search", get(search))
        .with_state(Arc::new(Mutex::new([Instant::now(); CONNECTIONS])))
        .route("/login", post(async || (StatusCode::UNAUTHORIZED, "Wrong password.\n")))
        .route("/checkout", post(checkout))
        .with_state(Instant::now());
    tokio::spawn(axum::serve(listener, shop).into_future());
    Ok(address)
}

async fn product(State(database): State<ShopDatabase>, Path(id): Path<u32>) -> Answer {
    query(&database, 4..12, format!("Product {id} is in stock.\n")).await
}

async fn reviews(State(database): State<ShopDatabase>, Path(id): Path<u32>) -> Answer {
    query(&database, 40..70, format!("People like product {id}.\n")).await
}

async fn search(State(database): State<ShopDatabase>) -> Answer {
    query(&database, 10..30, "Three products match.\n".to_owned()).await
}

async fn query(database: &ShopDatabase, milliseconds: Range<u64>, found: String) -> Answer {
    let (now, work) = (Instant::now(), Duration::from_millis(rand::random_range(milliseconds)));
    let done = (database.lock().iter_mut().min())
        .filter(|free| **free < now + CONNECTION_TIMEOUT)
        .map(|free| {
            *free = now.max(*free) + work;
            *free
        });
    sleep(done.map_or(CONNECTION_TIMEOUT, |done| done - now)).await;
    done.map(|_| found).ok_or((StatusCode::SERVICE_UNAVAILABLE, "The database is busy.\n"))
}

async fn checkout(State(opened): State<Instant>) -> (StatusCode, &'static str) {
    sleep(Duration::from_millis(rand::random_range(30..80))).await;
    if OUTAGE.contains(&(opened.elapsed().as_secs() % CYCLE_SECONDS)) {
        (StatusCode::BAD_GATEWAY, "The payment provider is down.\n")
    } else {
        (StatusCode::OK, "Thank you for your order.\n")
    }
}
