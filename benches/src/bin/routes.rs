//! The time of one web decision through the tower layer, among 10,000 rules and among 10.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use http::{Request, Response, Uri};
use serde_json::json;
use tidegate_agent::{Guard, GuardService};
use tidegate_benches::{Console, compare, rounds, table, time_calls};
use tower_layer::Layer;
use tower_service::Service;

const CALLS: usize = 300_000;
const MANY: usize = 10_000;
const FEW: usize = 10;

#[derive(Clone)]
struct Answering;

#[tokio::main]
async fn main() {
    let (many, few) = (start(MANY).await, start(FEW).await);
    table(&["A web decision", "Among 10,000 rules, ns", "Among 10, ns", "Ratio"]);
    for (title, busy) in [("Calls to 10 routes", FEW), ("Calls to every route, at random", MANY)] {
        let contestants = [(&many.1, uris(busy)), (&few.1, uris(FEW))];
        let [many, few] = rounds(|who| {
            let (guard, uris) = &contestants[who];
            let service = std::sync::Mutex::new(guard.layer().layer(Answering));
            time_calls(1, CALLS, true, |n| {
                admits(&mut service.lock().unwrap(), &uris[n % uris.len()])
            })
        });
        compare(title, &many, &few);
    }
}

async fn start(size: usize) -> (Console, Guard) {
    let console = Console::start().await;
    let rule = |number| {
        json!({"name": format!("rule-{number}"), "type": "web",
               "targets": [{"path": format!("{}/{{id}}", route(number)), "methods": ["GET"]}],
               "limits": [{"kind": "rate", "threshold": 1_000_000_000}]})
    };
    console.enable_all((0..size).map(rule)).await;
    let guard = console.guard().await;
    (console, guard)
}

fn route(number: usize) -> String {
    format!("/api/service-{}/resource-{}", number / 100, number % 100)
}

fn uris(routes: usize) -> Vec<Uri> {
    let mut numbers = Vec::from_iter((0..MANY).map(|n| n % routes));
    fastrand::shuffle(&mut numbers);
    numbers.into_iter().map(|number| format!("{}/42", route(number)).parse().unwrap()).collect()
}

fn admits(service: &mut GuardService<Answering>, uri: &Uri) -> bool {
    let mut request = Request::new(());
    *request.uri_mut() = uri.clone();
    request.extensions_mut().insert(SocketAddr::from(([10, 0, 0, 7], 4711)));
    service.call(request).now_or_never().unwrap().unwrap().status().is_success()
}

impl Service<Request<()>> for Answering {
    type Response = Response<()>;
    type Error = Infallible;
    type Future = Ready<Result<Response<()>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        ready(Ok(Response::new(())))
    }
}
