//! One corpus of traffic, sent to real services directly, and through nginx and two sidecars that
//! restart in turn. A refused call must read its refusal, and any other must get the same answer.

mod clients;
mod site;

use std::cell::Cell;
use std::process::Command;

use clients::{Answer, Client, OF_THE_HOP, corpus, digest};
use futures_util::future::join_all;
use serde_json::{Value, json};
use site::{REFUSAL, Site};
use tempfile::TempDir;

use super::grpc::{descriptor_set, order};
use super::programs::{Dialogue, peer};
use super::servers::{Server, free_address};

/// What each case got from the service itself. One that a rule refuses is not sent there.
async fn directly(client: &mut Client, service: &Server) -> Vec<(Value, Option<Answer>)> {
    let mut answers = Vec::new();
    for case in corpus() {
        let answer = match case["refused"] == true {
            true => None,
            false => Some(client.send(&service.address, &case).await),
        };
        let answer = answer.transpose().unwrap_or_else(|error| panic!("{case}: {error}"));
        answers.push((case, answer));
    }
    answers
}

async fn compare(
    name: &str,
    client: &mut Client,
    address: &str,
    direct: &[(Value, Option<Answer>)],
) {
    for (case, direct) in direct {
        let about = format!("{name} to {address}: {case}");
        let answer = client.send(address, case).await.expect(&about);
        if let Some(direct) = direct {
            assert_eq!(&answer, direct, "{about}");
        } else {
            let text = if case["method"] == "HEAD" { "" } else { REFUSAL };
            assert_eq!((answer.status, answer.body), (429, digest(text)), "{about}");
            assert_eq!(answer.headers["x-tidegate-rule"], ["shut"], "{about}");
        }
    }
}

async fn holds_for(service: Server, reads_uploads: bool) {
    let (site, mut running) = Site::start(&service, false).await;
    let mut clients = Vec::new();
    for (name, mut client) in Client::all() {
        let direct = directly(&mut client, &service).await;
        // nginx hides much of what a client does, so each meets a sidecar itself too.
        compare(name, &mut client, &site.sidecars[0], &direct).await;
        clients.push((name, client, direct));
    }
    // Over HTTP/2, curl 7.88 hangs on any server's 2xx that comes while it waits to upload more.
    let mut cases = clients[0].2.clone();
    cases.retain(|(case, direct)| {
        reads_uploads || direct.is_none() || case["size"].as_u64() <= Some(u16::MAX.into())
    });
    for version in ["--http2-prior-knowledge", "--http2"] {
        compare(version, &mut Client::Curl(version), &site.sidecars[1], &cases).await;
    }
    let has_restarted = Cell::new(false);
    let traffic = clients.iter_mut().map(async |(name, client, direct)| {
        while !has_restarted.get() {
            compare(name, client, &site.front.address, direct).await;
        }
    });
    let restarts = async {
        site.restart_in_turn(&mut running).await;
        has_restarted.set(true);
    };
    tokio::join!(join_all(traffic), restarts);
}

#[tokio::test]
#[ignore = "needs gunicorn, nginx, curl and Node"]
async fn gunicorn_answers_the_same_through_restarting_sidecars() {
    for workers in [["--workers", "3"], ["--threads", "6"]] {
        let (dir, address, mut command) =
            (TempDir::new().unwrap(), free_address(), Command::new("gunicorn"));
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("HOME", dir.path()).args(workers);
        command.args(["--chdir", &peer(""), "--bind", &address, "corpus_app:app"]);
        holds_for(Server::listening(&mut command, dir, &address).await, true).await;
    }
}

#[tokio::test]
#[ignore = "needs nginx, curl and Node"]
async fn node_answers_the_same_through_restarting_sidecars() {
    holds_for(Server::announcing(Command::new("node").arg(peer("corpus_service.mjs"))).await, true)
        .await;
}

#[tokio::test]
#[ignore = "needs nginx, curl and Node"]
async fn nginx_answers_the_same_through_restarting_sidecars() {
    let (files, address) = (TempDir::new().unwrap(), free_address());
    std::fs::write(files.path().join("large"), "0123456789".repeat(300_000)).unwrap();
    std::fs::write(files.path().join("stream"), "0123456789".repeat(30_000)).unwrap();
    let statuses = [204, 304, 599].map(|it| format!("location /status/{it} {{ return {it}; }}"));
    let http = format!(
        "server {{ listen {address}; root {}; client_max_body_size 0; absolute_redirect off;
             location / {{ return 200 '$request_method $request_uri $http_cookie $http_x_tab'; }}
             location /large {{ }}
             location /stream {{ limit_rate 1m; }}
             location /unread {{ client_max_body_size 1k; }}
             location /status/302 {{ return 302 /echo; }}
             {} }}",
        files.path().display(),
        statuses.concat()
    );
    holds_for(Server::nginx(&address, &http).await, false).await;
}

#[tokio::test]
#[ignore = "needs nginx, curl and grpcio"]
async fn grpc_answers_the_same_through_restarting_sidecars() {
    let dir = TempDir::new().unwrap();
    let set = descriptor_set(dir.path()).await;
    let service = Server::python("grpc_service.py", &[&set]).await;
    let (site, mut running) = Site::start(&service, true).await;
    let call = |method: &str, send: Value| json!({"method": format!("/shop.Orders/{method}"), "send": send});
    let large = order(&"x".repeat(1_000_000));
    let admitted = [
        call("Place", json!([order("ann")])),
        call("Place", json!([large])),
        call("Place", json!([{"fail_with": 5}])),
        call("Haggle", json!([order("ann"), order("bob")])),
        call("Missing", json!([order("ann")])),
    ];
    let refused = [call("Track", json!([order("ann")])), call("Track", json!([large]))];
    let client = |address: &str| Dialogue::start("grpc_client.py", &[address, &set]);
    let ask = async |client: &mut Dialogue, call: &Value| {
        let mut answer = client.ask(call.clone()).await;
        // An error with no message has one block of headers, which the client takes for trailers.
        let trailers = answer["trailers"].as_object_mut().unwrap();
        trailers.retain(|name, _| !OF_THE_HOP.contains(&name.as_str()));
        answer
    };
    let (mut direct, mut expected) = (client(&service.address), Vec::new());
    for call in &admitted {
        expected.push(ask(&mut direct, call).await);
    }
    let compare = async |client: &mut Dialogue| {
        for (call, expected) in admitted.iter().zip(&expected) {
            let answer = ask(client, call).await;
            assert!(
                answer == *expected,
                "{:.300} is not {:.300}",
                answer.to_string(),
                expected.to_string()
            );
        }
        for call in &refused {
            let answer = client.ask(call.clone()).await;
            assert_eq!((&answer["code"], &answer["replies"]), (&json!(8), &json!([])));
        }
    };
    compare(&mut client(&site.sidecars[0])).await;
    let has_restarted = Cell::new(false);
    let traffic = async {
        let mut client = client(&site.front.address);
        while !has_restarted.get() {
            compare(&mut client).await;
        }
    };
    let restarts = async {
        site.restart_in_turn(&mut running).await;
        has_restarted.set(true);
    };
    tokio::join!(traffic, restarts);
}
