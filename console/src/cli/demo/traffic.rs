//! The demo's clients. Their addresses are from the ranges reserved for documentation.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::random_range;
use reqwest::{Client, Method};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::cli::output::Result;
use crate::http_client;

pub(super) const GREEDY_CLIENT: &str = "203.0.113.66";

/// One kind of request, and how many of them each machine gets in a second.
#[derive(Clone)]
struct Load {
    per_second: f64,
    starts_after: Duration,
    method: Method,
    path: fn() -> String,
    /// The first three bytes of its clients' addresses, and the range of the last.
    clients: (&'static str, RangeInclusive<u8>),
}

/// The traffic flows until the result is dropped.
pub(super) fn start(
    proxies: &[SocketAddr],
    flood_after: Duration,
    bots: u8,
) -> Result<JoinSet<()>> {
    let http = http_client::builder(http_client::trusting(Vec::new())?);
    let http = http.timeout(Duration::from_secs(10)).build()?;
    let shoppers = |per_second, method, path| Load {
        per_second,
        starts_after: Duration::ZERO,
        method,
        path,
        clients: ("198.51.100", 1..=60),
    };
    let streams = [
        shoppers(3.0, Method::GET, || "/".to_owned()),
        shoppers(12.0, Method::GET, || format!("/products/{}", random_range(1..500))),
        shoppers(4.0, Method::GET, search),
        shoppers(8.0, Method::POST, || "/checkout".to_owned()),
        shoppers(2.0, Method::GET, reviews),
        Load { clients: ("203.0.113", 66..=66), ..shoppers(20.0, Method::GET, search) },
        Load {
            starts_after: flood_after,
            clients: ("192.0.2", 1..=bots),
            ..shoppers(65.0, Method::GET, reviews)
        },
    ];
    let flows = |proxy: &SocketAddr| streams.clone().map(|it| it.flow(http.clone(), *proxy));
    Ok(proxies.iter().flat_map(flows).collect())
}

impl Load {
    /// Requests do not wait for each other, as those of real clients would not.
    async fn flow(self, http: Client, proxy: SocketAddr) {
        let mut due = Instant::now() + self.starts_after;
        loop {
            // A short delay is made up for, so that a busy computer does not dent the charts.
            if due.elapsed() > Duration::from_secs(1) {
                due = Instant::now();
            }
            due += Duration::from_secs_f64(random_range(0.5..1.5) / self.per_second);
            sleep_until(due).await;
            let url = format!("http://{proxy}{}", (self.path)());
            let client = format!("{}.{}", self.clients.0, random_range(self.clients.1.clone()));
            let request = http.request(self.method.clone(), url).header("x-forwarded-for", client);
            tokio::spawn(async { request.send().await?.bytes().await });
        }
    }
}

fn reviews() -> String {
    format!("/reviews/{}", random_range(1..500))
}

fn search() -> String {
    format!("/search?q={}", ["boots", "kettle", "lamp", "tent"][random_range(0..4)])
}
