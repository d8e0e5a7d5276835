//! `count_statuses`, with many calls at once.

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use crate::support::*;

fn logins(status: u16) -> Value {
    let options = json!({"per": {"key": "ip"}, "count_statuses": [status], "ban_ms": 7_200_000});
    web_rule("logins", "/**", with(allow(5), options))
}

/// Sends 100 calls at once, and lets the service answer only when all are in it or waiting.
async fn admitted_of_a_hundred(counted: u16) -> (usize, u16) {
    let (_console, service, sidecar) = Sidecar::running(&[logins(counted)], &[]).await;
    let client = http();
    let call =
        async |_| client.get(format!("{}/hold", sidecar.proxy)).send().await.unwrap().status();
    let answer = async {
        until("95 wait", async || sidecar.metric("tidegate_waiting_calls").await == 95).await;
        until("5 are in the service", async || service.held() == 5).await;
        (0..100).for_each(|_| service.release());
    };
    let (statuses, ()) = join(join_all((0..100).map(call)), answer).await;
    let admitted = statuses.iter().filter(|status| **status == 200).count();
    assert_eq!(service.arrived(), admitted);
    (admitted, sidecar.status("/").await)
}

#[tokio::test]
async fn five_of_a_hundred_guesses_pass_and_all_of_a_hundred_good_logins() {
    assert_eq!(admitted_of_a_hundred(200).await, (5, 429));
    assert_eq!(admitted_of_a_hundred(401).await, (100, 200));
}

#[tokio::test]
async fn a_guesser_who_hangs_up_before_each_answer_still_spends() {
    let (_console, service, sidecar) = Sidecar::running(&[logins(401)], &[]).await;
    for guesses in 1..=5 {
        let socket = sidecar.open("GET /hold HTTP/1.1\r\nhost: shop\r\n\r\n").await;
        until("the guess arrives", async || service.arrived() == guesses).await;
        drop(socket);
        until("it is cancelled", async || service.held() == 0).await;
    }
    assert_eq!(sidecar.get("/").await.headers()["retry-after"], "7200");
}
