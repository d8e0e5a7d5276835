//! The demo's clients. Their addresses are from the ranges reserved for documentation.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rand::random_range;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::outcomes::{Customers, Outcome, Outcomes};
use super::scenario::Scenario;
use crate::cli::output::Result;
use crate::http_client;

pub(super) const GREEDY_CLIENT: &str = "203.0.113.66";
/// How long a customer waits for an answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
const BOTS_PATIENCE: Duration = Duration::from_secs(10);

/// One kind of request, and how many of them each machine gets in a second.
#[derive(Clone)]
struct Load {
    per_second: f64,
    is_flood: bool,
    method: Method,
    path: fn() -> String,
    /// The first three bytes of its clients' addresses, and the range of the last.
    clients: (&'static str, RangeInclusive<u8>),
    patience: Duration,
    counted_in: Option<fn(&Customers) -> &Outcomes>,
}

/// The traffic flows until the result is dropped.
pub(super) fn start(
    proxies: &[SocketAddr],
    scenario: &Arc<Scenario>,
    customers: &Arc<Customers>,
    bots: u8,
) -> Result<JoinSet<()>> {
    let http = http_client::builder(http_client::trusting(Vec::new())?).build()?;
    let shoppers = |per_second, method, path| Load {
        per_second,
        is_flood: false,
        method,
        path,
        clients: ("198.51.100", 1..=60),
        patience: PATIENCE,
        counted_in: None,
    };
    let robots = |per_second, path, clients| Load {
        clients,
        patience: BOTS_PATIENCE,
        ..shoppers(per_second, Method::GET, path)
    };
    let streams = [
        shoppers(3.0, Method::GET, || "/".to_owned()),
        shoppers(12.0, Method::GET, || format!("/products/{}", random_range(1..500))),
        shoppers(2.0, Method::GET, reviews),
        shoppers(6.0, Method::GET, || "/wallet".to_owned()),
        Load { counted_in: Some(|it| &it.searches), ..shoppers(4.0, Method::GET, search) },
        Load {
            counted_in: Some(|it| &it.checkouts),
            ..shoppers(8.0, Method::POST, || "/checkout".to_owned())
        },
        robots(20.0, search, ("203.0.113", 66..=66)),
        Load { is_flood: true, ..robots(65.0, reviews, ("192.0.2", 1..=bots)) },
    ];
    let flows = |proxy: &SocketAddr| {
        streams.clone().map(|it| it.flow(http.clone(), *proxy, scenario.clone(), customers.clone()))
    };
    Ok(proxies.iter().flat_map(flows).collect())
}

impl Load {
    /// Requests do not wait for each other, as those of real clients would not.
    async fn flow(
        self,
        http: Client,
        proxy: SocketAddr,
        scenario: Arc<Scenario>,
        customers: Arc<Customers>,
    ) {
        let mut due = Instant::now();
        loop {
            // A short delay is made up for, so that a busy computer does not dent the charts.
            if due.elapsed() > Duration::from_secs(1) {
                due = Instant::now();
            }
            due += Duration::from_secs_f64(random_range(0.5..1.5) / self.per_second);
            sleep_until(due).await;
            if self.is_flood && !scenario.is_flooded() {
                continue;
            }
            let url = format!("http://{proxy}{}", (self.path)());
            let client = format!("{}.{}", self.clients.0, random_range(self.clients.1.clone()));
            let request = http.request(self.method.clone(), url).header("x-forwarded-for", client);
            let (request, customers) = (request.timeout(self.patience), customers.clone());
            tokio::spawn(async move {
                let outcome = send(request).await.unwrap_or(Outcome::Failed);
                if let Some(outcomes) = self.counted_in {
                    outcomes(&customers).add(outcome);
                }
            });
        }
    }
}

async fn send(request: RequestBuilder) -> reqwest::Result<Outcome> {
    let answer = request.send().await?;
    let status = answer.status();
    // A connection is used again only once its answer has been read.
    answer.bytes().await?;
    Ok(match status {
        StatusCode::OK => Outcome::Succeeded,
        StatusCode::TOO_MANY_REQUESTS => Outcome::Refused,
        _ => Outcome::Failed,
    })
}

fn reviews() -> String {
    format!("/reviews/{}", random_range(1..500))
}

fn search() -> String {
    format!("/search?q={}", ["boots", "kettle", "lamp", "tent"][random_range(0..4)])
}
