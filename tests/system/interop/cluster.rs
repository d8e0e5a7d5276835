//! Three real sidecars that share one budget, with each keeper.

mod bans;
mod load;
mod machines;
mod quotas;
mod stores;

use std::process::Command;

use serde_json::{Value, json};

use super::redis::{PASSWORD, Redis};
use super::servers::{ANY_PORT, Certificates, Server, Sidecar, free_address, hourly};
use crate::support::browser::Process;
use crate::support::shop::Shop;
use crate::support::visitor::Visitor;
use crate::support::{agent_program, client, text, wait_for};

const MACHINES: [&str; 3] = ["web-1", "web-2", "web-3"];

struct Fleet {
    shop: Shop,
    sidecars: Vec<Sidecar>,
    proxies: Vec<String>,
    client: reqwest::Client,
    site: Server,
}

impl Fleet {
    async fn start(store: Option<&str>, more: &[&str]) -> Self {
        let (shop, site) = (Shop::start().await, Server::site().await);
        let flags = Vec::from_iter(store.into_iter().flat_map(|url| ["--cluster-store", url]));
        let flags = [&flags, more, &["--workers", "1"]].concat();
        let (mut sidecars, mut proxies) = (Vec::new(), Vec::new());
        for machine in MACHINES {
            let (sidecar, proxy) = Sidecar::proxy(&shop, machine, &site.url(""), &flags).await;
            sidecars.push(sidecar);
            proxies.push(proxy);
        }
        Self { shop, sidecars, proxies, client: client(), site }
    }

    /// One whose calls wait for the keeper however busy this computer is.
    async fn patient(store: Option<&str>) -> Self {
        Self::start(store, &["--cluster-timeout-ms", "5000"]).await
    }

    /// Starts one more sidecar, whose calls wait for the keeper.
    async fn add(&mut self, machine: &str, store: Option<&str>) {
        let mut flags = vec!["--workers", "1", "--cluster-timeout-ms", "5000"];
        flags.extend(store.into_iter().flat_map(|url| ["--cluster-store", url]));
        let (sidecar, proxy) =
            Sidecar::proxy(&self.shop, machine, &self.site.url(""), &flags).await;
        self.sidecars.push(sidecar);
        self.proxies.push(proxy);
    }

    /// Waits until a new user gets exactly so many calls.
    async fn until_a_user_gets(&self, calls: usize) {
        let what = format!("a user to get exactly {calls} calls");
        wait_for(&what, async || {
            let path = format!("/pay?user={}", fastrand::u64(..));
            (self.admitted(&path, 48).await == calls).then_some(())
        })
        .await;
    }

    /// How many requests are admitted, made on each machine in turn.
    async fn admitted(&self, path: &str, requests: usize) -> usize {
        let mut admitted = 0;
        for proxy in self.proxies.iter().cycle().take(requests) {
            let answer = self.client.get(format!("http://{proxy}{path}")).send().await.unwrap();
            assert!(matches!(answer.status().as_u16(), 200 | 429), "{answer:?}");
            admitted += usize::from(answer.status() == 200);
        }
        admitted
    }

    /// Waits until the first rule satisfies `holds` on every machine.
    async fn until_all(&self, holds: impl Fn(&Value) -> bool) {
        for machine in MACHINES {
            self.shop.wait_for_machine("shop", machine, |it| holds(&it["rules"][0])).await;
        }
    }
}

fn shared(name: &str, threshold: u32, per: Option<&str>) -> Value {
    let mut rule = hourly(name, json!({"path": format!("/{name}")}), threshold, per);
    rule["limits"][0]["scope"] = "cluster".into();
    rule
}

async fn assert_five_an_hour_is_five(store: Option<&str>) {
    let fleet = Fleet::patient(store).await;
    // Enough pools that some fall on each node of a cluster.
    for name in (0..8).map(|number| format!("r{number}")) {
        fleet.shop.add(shared(&name, 5, Some("query.user"))).await;
        for user in ["ann", "bob"] {
            assert_eq!(fleet.admitted(&format!("/{name}?user={user}"), 12).await, 5, "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn five_an_hour_for_each_user_is_exactly_five_with_each_keeper() {
    assert_five_an_hour_is_five(None).await;
    let redis = Redis::start().await;
    assert_five_an_hour_is_five(Some(&redis.url())).await;
    assert!(!redis.run(&["keys", "*"]).await.trim().is_empty());
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn one_node_s_address_is_enough_for_a_redis_cluster() {
    let nodes = Redis::cluster(0).await;
    assert_five_an_hour_is_five(Some(&nodes[0].url())).await;
    let elsewhere = nodes[1].run(&["keys", "*"]).await + &nodes[2].run(&["keys", "*"]).await;
    assert!(elsewhere.contains("tidegate:"));
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn a_wrong_address_or_password_is_explained_and_the_shares_hold() {
    let redis = Redis::start().await;
    for (url, words) in [
        (format!("redis://:wrong-{PASSWORD}@{}", redis.address), "refuses the password"),
        (format!("redis://{}", redis.address), "needs a password"),
        (format!("redis://:{PASSWORD}@{}", free_address()), "refuses connections"),
    ] {
        let fleet = Fleet::start(Some(&url), &[]).await;
        let stored = fleet.shop.add(shared("pay", 30, None)).await;
        let explains =
            |notice: &str| notice.contains(words) && notice.contains("1/3 of the budget");
        fleet.until_all(|it| it["fallback"] == true && explains(&it["notices"].to_string())).await;
        assert_eq!(fleet.admitted("/pay", 60).await, 30);

        let visitor = Visitor::log_in(&fleet.shop).await;
        let page = visitor.get(&format!("/apps/shop/rules/{}", text(&stored["id"]))).await;
        page.assert_says("fallback on 3 machines");
        page.assert_says(words);
        let log = fleet.sidecars[0].0.output();
        assert!(log.contains(words) && !(log + &page.html).contains(PASSWORD));
    }
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn a_store_that_comes_back_empty_learns_from_the_machines_what_was_spent() {
    let mut redis = Redis::start().await;
    let fleet = Fleet::patient(Some(&redis.url())).await;
    fleet.shop.add(shared("pay", 20, None)).await;
    assert_eq!(fleet.admitted("/pay", 40).await, 20);
    redis.process = None;
    fleet.until_all(|rule| rule["fallback"] == true).await;
    assert_eq!(fleet.admitted("/pay", 12).await, 0);
    redis.restart().await;
    fleet.until_all(|rule| rule["fallback"].is_null()).await;
    assert_eq!(fleet.admitted("/pay", 12).await, 0);
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn one_machine_s_hint_pauses_the_others_with_each_keeper() {
    let (redis, address) = (Redis::start().await, free_address());
    let site = format!(
        "server {{ listen {address}; return 200; }}
         server {{ listen {address}; server_name tired; add_header Retry-After 600 always; return 503; }}"
    );
    let site = Server::nginx(&address, &site).await;
    for flags in [&[][..], &["--cluster-store", &redis.url()]] {
        let shop = Shop::start().await;
        let limits = json!([{"kind": "hint", "scope": "cluster"}]);
        shop.add(json!({"name": "r", "type": "web", "targets": [{"path": "/"}], "limits": limits}))
            .await;
        let (_one, first) = Sidecar::proxy(&shop, "web-1", &site.url(""), flags).await;
        let (_two, second) = Sidecar::proxy(&shop, "web-2", &site.url(""), flags).await;
        let status = async |proxy: &str, host: &str| {
            let request = client().get(format!("http://{proxy}/")).header("host", host);
            request.send().await.unwrap().status()
        };
        assert_eq!(status(&second, "well").await, 200);
        assert_eq!(status(&first, "tired").await, 503);
        wait_for("the pause", async || (status(&second, "well").await != 200).then_some(())).await;
    }
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn a_store_can_be_reached_over_tls() {
    let Certificates { ca, cert, key, .. } = &Certificates::new();
    let tls = format!("--tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no");
    let redis = Redis::start_with(|port| format!("--port 0 --tls-port {port} {tls}")).await;
    let (shop, site) = (Shop::start().await, Server::site().await);
    let mut rule = shared("pay", 5, None);
    rule["limits"][0]["strict"] = true.into();
    shop.add(rule).await;
    let mut command = Command::new(agent_program());
    command.env_clear().env("TIDEGATE_AGENT_TOKEN", &shop.agent_token).env("SSL_CERT_FILE", ca);
    command.env("TIDEGATE_CLUSTER_STORE", redis.url().replace("redis:", "rediss:"));
    command.args(["--console", &shop.url, "--app", "shop", "--machine", "web-1"]);
    command.args(["--listen", ANY_PORT, "--upstream", &site.url("")]);
    let mut sidecar = Sidecar(Process::start(&mut command, &shop.dir().join("web-1.log")));
    let url = format!("http://{}/pay", sidecar.address("proxy").await);
    shop.in_sync("web-1").await;
    // A strict limit admits only what its keeper has granted.
    wait_for("a grant", async || {
        (client().get(&url).send().await.unwrap().status() == 200).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn the_share_of_a_machine_that_never_reached_the_store_is_held_back() {
    let redis = Redis::start().await;
    let mut fleet = Fleet::patient(Some(&redis.url())).await;
    let wrong = ["--cluster-store", &format!("redis://:wrong@{}", redis.address)];
    let (_stray, proxy) = Sidecar::proxy(&fleet.shop, "web-4", &fleet.site.url(""), &wrong).await;
    fleet.proxies.push(proxy);
    fleet.shop.add(shared("pay", 20, Some("query.user"))).await;
    // Until the console has told the others, each new user gets a quarter more.
    fleet.until_a_user_gets(20).await;
    assert_eq!(fleet.admitted("/pay?user=next", 48).await, 20);
}
