//! A limit for each address, behind a load balancer that the agent does not trust.

use serde_json::{Value, json};
use tidegate_shared::protocol::{Stats, ToConsole};

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::visitor::Visitor;
use crate::support::{client, wait_for};

const NEW: &str = "/apps/shop/rules/new";

fn for_each_address() -> Value {
    json!({"name": "each", "type": "web", "targets": [{"path": "/**"}],
           "limits": [{"kind": "rate", "threshold": 5, "per": {"key": "ip"}}]})
}

/// Starts a sidecar and sends it 50 calls, `forwarded` of them for other clients.
async fn serve(shop: &Shop, machine: &str, flags: &[&str], forwarded: usize) -> Sidecar {
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), machine).await;
    let log = shop.dir().join(format!("{machine}.log"));
    let (sidecar, client) = (Sidecar::start(command.args(flags), &log).await, client());
    shop.in_sync(machine).await;
    // The plain calls go first, so that no early second has a majority of forwarded ones.
    for number in (0..50).rev() {
        let header = if number < forwarded { "x-forwarded-for" } else { "x-other" };
        let request = client.get(format!("{}/{machine}", sidecar.url));
        request.header(header, format!("203.0.113.{number}")).send().await.unwrap();
    }
    wait_for("its calls to be counted", async || {
        let busiest = shop.get(&format!("/apps/shop/busiest?machine={machine}")).await.ok();
        (busiest["routes"][0]["calls"] == 50).then_some(())
    })
    .await;
    sidecar
}

#[tokio::test]
async fn the_form_and_the_rules_page_name_the_peer_and_the_flag() {
    const FLAG: &str = "--trusted-proxy 127.0.0.1";
    let shop = Shop::start().await;
    let (visitor, _sidecar) = (Visitor::log_in(&shop).await, serve(&shop, "web", &[], 50).await);
    shop.wait_for_machine("shop", "web", |it| it["untrusted_proxies"] == json!(["127.0.0.1"]))
        .await;

    let blank = visitor.get(NEW).await;
    assert!(!blank.html.contains(FLAG));
    let typed = blank.fields().with("limits[0].per.key", "ip");
    visitor.press(NEW, &typed, "refresh").await.assert_says(FLAG);
    visitor.get(&format!("{NEW}?template=protect-login")).await.assert_says(FLAG);

    let stored = shop.post("/apps/shop/rules", json!({"rule": for_each_address()})).await.ok();
    visitor.get(&path(&stored, "")).await.assert_says(FLAG);
    shop.post(&path(&stored, "/enable"), json!({})).await.ok();
    visitor.get("/apps/shop").await.assert_says("untrusted proxy on 1 machine");
    assert!(shop.in_sync("web").await["rules"][0]["notices"].to_string().contains(FLAG));

    let other = shop.add(blocking("place")).await;
    assert!(!visitor.get(&path(&other, "")).await.html.contains(FLAG));
}

#[tokio::test]
async fn a_trusted_proxy_gets_no_advice() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(for_each_address()).await, Visitor::log_in(&shop).await);
    let _trusting = serve(&shop, "trusting", &["--trusted-proxy", "127.0.0.1"], 50).await;
    assert!(!visitor.get(&path(&stored, "")).await.html.contains("--trusted-proxy"));
}

#[tokio::test]
async fn a_balancer_that_adds_no_header_is_named_too_but_is_no_proven_fault() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(for_each_address()).await, Visitor::log_in(&shop).await);
    // A few forged headers prove nothing either.
    let _sidecar = serve(&shop, "web", &[], 10).await;
    for page in [path(&stored, ""), format!("{NEW}?template=protect-login")] {
        let page = visitor.get(&page).await;
        page.assert_says("Nearly all calls come from 127.0.0.1");
        page.assert_says("--trusted-proxy 127.0.0.1");
    }
    let machine = shop.in_sync("web").await;
    assert!(machine["untrusted_proxies"].is_null(), "{machine}");
    assert!(!machine.to_string().contains("--trusted-proxy"), "{machine}");
}

#[tokio::test]
async fn a_balancer_in_front_of_a_released_agent_is_named() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(for_each_address()).await, Visitor::log_in(&shop).await);
    let mut agent = Scripted::join(&shop, hello("web", "1")).await;
    // One public address with nearly all the calls is a flood, and must not be trusted.
    for (client, calls, is_named) in [("198.51.100.7", 50, false), ("10.0.0.7", 5_000, true)] {
        let stats =
            json!({"calls": {"admitted": calls}, "clients": [{"name": client, "calls": calls}]});
        agent.send(ToConsole::Stats(serde_json::from_value(stats).unwrap())).await;
        agent.ping().await;
        let page = visitor.get(&path(&stored, "")).await;
        assert_eq!(page.html.contains(&format!("--trusted-proxy {client}")), is_named, "{client}");
    }
}

#[tokio::test]
async fn a_public_address_comes_with_a_caution() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(for_each_address()).await, Visitor::log_in(&shop).await);
    let mut agent = Scripted::join(&shop, hello("web", "1")).await;
    let forwarders = [("198.51.100.7".to_owned(), 90)].into();
    let stats = Stats { addressed: 100, forwarded: 90, forwarders, ..Stats::default() };
    agent.send(ToConsole::Stats(stats.into())).await;
    agent.ping().await;
    let page = visitor.get(&path(&stored, "")).await;
    page.assert_says("Check first: 198.51.100.7 is a public address, and any client can forge");
}
