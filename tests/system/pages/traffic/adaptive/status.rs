//! What pages, the API and the CLI say of how an adaptive rule stands now.

use serde_json::{Value, json};
use tidegate_shared::protocol::{Stats, ToAgent};

use super::super::{charts, line};
use super::levels;
use crate::api::traffic::{second_of, tell, until};
use crate::push::statistics::{join_after, play};
use crate::support::adaptive::{second_with, stay_up};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::visitor::Visitor;
use crate::support::{TOKEN, client, text, tidegate, wait_for};

async fn fleet(shop: &Shop, size: usize) -> Vec<Scripted> {
    let mut agents = Vec::new();
    for number in 1..=size {
        agents.push(Scripted::join(shop, hello(&format!("web-{number}"), "1")).await);
    }
    agents
}

/// Has each agent repeat its second until what `read` gives holds all of the `words`.
async fn shows(
    agents: &mut [Scripted],
    seconds: &[Stats],
    read: impl AsyncFn() -> String,
    words: &[&str],
) -> String {
    wait_for(&format!("{words:?}"), async || {
        for (agent, second) in agents.iter_mut().zip(seconds) {
            tell(agent, second.clone()).await;
            agent.ping().await;
        }
        Some(read().await).filter(|text| words.iter().all(|it| text.contains(it)))
    })
    .await
}

fn cli(shop: &Shop, arguments: &[&str]) -> String {
    let mut command = tidegate();
    command.args(arguments).args(["--console", &shop.url, "--app", "shop"]);
    String::from_utf8(command.env("TIDEGATE_TOKEN", TOKEN).output().unwrap().stdout).unwrap()
}

#[tokio::test]
async fn the_page_the_api_and_the_cli_say_in_one_line_which_machines_are_held() {
    let shop = Shop::start().await;
    let stored = shop.add(stay_up("block")).await;
    let (visitor, mut agents) = (Visitor::log_in(&shop).await, fleet(&shop, 3).await);
    let status = async || shop.get(&path(&stored, "/adaptive")).await.ok().to_string();
    let page = async || visitor.get(&path(&stored, "")).await.html;
    let show = async || cli(&shop, &["rules", "show", "stay-up"]);
    let held = |limit| second_with(&stored, Some(limit), 15.0);
    let (free, of_an_old_agent) = (second_with(&stored, None, 3.0), second_of(&stored, 5, 0));
    let mut deserted = held(18);
    deserted.rule_adaptation.values_mut().for_each(|it| it.limit = None);
    for (seconds, words) in [
        (
            [(); 3].map(|()| deserted.clone()),
            "No limit is in force. Clients are giving up on 75% of low priority calls.",
        ),
        (
            [(); 3].map(|()| of_an_old_agent.clone()),
            "Whether the service is keeping up is unknown. Figures are missing from all 3 machines.",
        ),
        ([(); 3].map(|()| free.clone()), "The service is keeping up, so no limit is in force."),
        (
            [held(2), held(500), held(20)],
            "Holding all 3 machines to between 2 and 500 calls at once each.",
        ),
        (
            [held(18), free.clone(), of_an_old_agent.clone()],
            "Holding 1 of 3 machines to about 18 calls at once. Losing 38% of low priority calls, \
             refused or timed out. Figures are missing from 1 of 3 machines.",
        ),
        (
            [held(16), held(20), free.clone()],
            "Holding 2 of 3 machines to about 18 calls at once each.",
        ),
    ] {
        shows(&mut agents, &seconds, status, &[words]).await;
        shows(&mut agents, &seconds, page, &[words]).await;
        shows(&mut agents, &seconds, show, &[&format!("Now: {words}")]).await;
    }
    let seconds = [held(16), held(20), free];
    let of_web_1 = format!("/apps/shop/machine?name=web-1&rule={}", text(&stored["id"]));
    for (address, words) in [
        ("/apps/shop", &["limiting on 2 machines"][..]),
        (&of_web_1, &["Holding web-1 to about 16 calls at once.", "held to 16 at once"]),
    ] {
        shows(&mut agents, &seconds, async || visitor.get(address).await.html, words).await;
    }
    let machines = async || cli(&shop, &["machines"]);
    shows(&mut agents, &seconds, machines, &["stay-up: held to 20 at once"]).await;
}

#[tokio::test]
async fn a_limit_in_a_backlog_is_not_said_to_hold_now() {
    let shop = Shop::start().await;
    let stored = shop.add(stay_up("block")).await;
    let mut agent = join_after(&shop, "web-1", 60).await;
    play(&mut agent, 0..30, &second_with(&stored, Some(16), 15.0)).await;
    let status = shop.get(&path(&stored, "/adaptive")).await.ok()["adaptive"][0].take();
    assert_eq!((&status["state"], &status["limit"]), (&json!("unknown"), &Value::Null));
}

/// Pushes a canary to the first agent, and has it report that.
async fn try_on_first(shop: &Shop, stored: &Value, rule: Value, agents: &mut [Scripted]) {
    let run = async {
        let canary = loop {
            match agents[0].next().await.unwrap() {
                ToAgent::Canary(canary) => break canary,
                ToAgent::Snapshot(part) => {
                    agents[0].state.snapshot = Some(part.id);
                }
                _ => {}
            }
        };
        agents[0].state.canaries = vec![canary];
        agents[0].report().await;
    };
    tokio::join!(shop.canary(stored, rule, json!(["web-1"])), run).0.ok();
}

#[tokio::test]
async fn a_canary_has_its_own_line_and_is_compared_with_a_monitor_that_knows_no_refusals() {
    let shop = Shop::start().await;
    let stored = shop.add(stay_up("monitor")).await;
    let (visitor, mut agents) = (Visitor::log_in(&shop).await, fleet(&shop, 3).await);
    try_on_first(&shop, &stored, stay_up("block"), &mut agents).await;
    let free = second_with(&stored, None, 90.0);
    let seconds = [second_with(&stored, Some(16), 15.0), free.clone(), free];
    // The comparison's cells, without their bars.
    let page = async || {
        let html = visitor.get(&path(&stored, "")).await.html;
        let texts = html.split('<').filter_map(|it| Some(it.split_once('>')?.1.trim()));
        Vec::from_iter(texts.filter(|it| !it.is_empty())).join("|")
    };
    let words = [
        "Holding web-1 to about 16 calls at once. Losing 75% of low priority calls,",
        "what one would refuse. This leaves out the machines that run a canary.",
        "Would refuse|0%|unknown|",
        "Limit|16|none|In flight|15|90|Lost, critical|0%|0%|Lost, low|75%|0%|",
    ];
    shows(&mut agents, &seconds, page, &words).await;
}

#[tokio::test]
async fn a_monitor_shows_what_it_knows_and_no_zero_for_what_it_would_refuse() {
    for (mode, switch) in [("monitor", "on"), ("block", "monitor")] {
        let shop = Shop::start().await;
        let stored = shop.add(stay_up(mode)).await;
        shop.put("/apps/shop/switch", json!({"state": switch})).await.ok();
        let (visitor, id) = (Visitor::log_in(&shop).await, text(&stored["id"]));
        let mut agent = join_after(&shop, "web-1", 60).await;
        play(&mut agent, 0..60, &second_with(&stored, None, 90.0)).await;

        let board = charts(&visitor, &format!("rule={id}&last=3600")).await;
        let ids = Vec::from_iter(board["charts"].as_array().unwrap().iter().map(|it| &it["id"]));
        assert_eq!(json!(ids[..4]), json!(["calls", "flight", "admitted", "latency"]));
        assert_eq!(levels(&board, "flight", "In flight"), [90.0]);
        assert_eq!(levels(&board, "admitted", "Low"), [40.0]);
        assert_eq!(line(&board, "flight", "Limit"), None);
        for board in [board, charts(&visitor, "last=3600").await] {
            assert!(!board.to_string().contains("Would refuse"), "{board}");
        }
        for address in [&path(&stored, ""), "/apps/shop", "/apps/shop/machine?name=web-1"] {
            let html = visitor.get(address).await.html;
            let cells = html.split("data-label=\"Would refuse\">").skip(1);
            let unknown = "<b>–<small>/s</small></b><span>unknown</span>";
            assert!(cells.clone().count() > 0 && cells.clone().all(|it| it.starts_with(unknown)));
        }
        let page = visitor.get(&path(&stored, "")).await;
        page.assert_says("<span>Would refuse</span><b>–<small>/s</small></b><span>unknown</span>");
        page.assert_says("cannot tell what one would refuse");
        assert!(cli(&shop, &["rules", "show", "stay-up"]).contains("cannot tell what one would"));
        let stats = shop.get(&path(&stored, "/stats")).await.ok();
        assert_eq!(stats.get("would_refuse"), Some(&Value::Null));
        let metrics = client().get(format!("{}/metrics", shop.url));
        let metrics = metrics.bearer_auth(TOKEN).send().await.unwrap().text().await.unwrap();
        assert!(metrics.contains("\"admitted\"") && !metrics.contains("would_refuse"));
    }
}

#[tokio::test]
async fn a_monitor_shows_the_calls_that_clients_give_up_on_and_still_no_limit() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(stay_up("monitor")).await, Visitor::log_in(&shop).await);
    let mut second = second_with(&stored, None, 90.0);
    second.rule_adaptation.values_mut().for_each(|it| it.lost.low = 120);
    let page = async || visitor.get(&path(&stored, "")).await.html;
    let words = ["would refuse. Clients are giving up on 75% of low priority calls."];
    shows(&mut fleet(&shop, 1).await, &[second], page, &words).await;
    let query = format!("rule={}&last=60", text(&stored["id"]));
    let board = wait_for("the lost calls", async || {
        let board = charts(&visitor, &query).await;
        line(&board, "lost", "Low").map(|_| board)
    })
    .await;
    assert_eq!(line(&board, "flight", "Limit"), None);
}

#[tokio::test]
async fn what_a_monitor_s_other_limits_would_refuse_is_shown_as_a_floor() {
    let shop = Shop::start().await;
    let mut rule = stay_up("monitor");
    rule["limits"] = json!([rule["limits"][0], {"kind": "rate", "threshold": 50}]);
    let (stored, visitor) = (shop.add(rule).await, Visitor::log_in(&shop).await);
    let mut second = second_with(&stored, None, 9.0);
    second.rules.values_mut().for_each(|counts| counts.would_refuse = 7);
    play(&mut join_after(&shop, "web-1", 60).await, 0..60, &second).await;
    visitor.get(&path(&stored, "")).await.assert_says("<span>at least 420</span>");
    until(&shop, &path(&stored, "/stats"), "/would_refuse", 420).await;
    let board = charts(&visitor, &format!("rule={}&last=3600", text(&stored["id"]))).await;
    assert_eq!(levels(&board, "calls", "Would refuse, at least"), [7.0]);
}

#[tokio::test]
async fn behind_a_gateway_the_page_says_that_ends_are_unseen_and_claims_no_health() {
    let shop = Shop::start().await;
    let limits = json!([{"kind": "adaptive"}]);
    let rule = json!({"name": "r", "type": "web", "targets": [{"path": "/**"}], "limits": limits});
    let (stored, visitor) = (shop.add(rule).await, Visitor::log_in(&shop).await);
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), "web-1").await;
    command.args(["--admin-listen", "127.0.0.1:0"]);
    let sidecar = Sidecar::start(&mut command, &shop.dir().join("agent.log")).await;
    shop.in_sync("web-1").await;
    let admin = wait_for("the admin listener", async || {
        Some(sidecar.log().split_once("admin listening on ")?.1.split_once('\n')?.0.to_owned())
    })
    .await;
    let ask = client().get(format!("{admin}/v1/auth")).header("x-forwarded-method", "GET");
    assert_eq!(ask.header("x-forwarded-uri", "/").send().await.unwrap().status(), 200);

    let words = [
        "A gateway does not report how a call ends. For its calls, concurrency, adaptive limits,",
        "Whether the service is keeping up is unknown. On web-1, calls come through a gateway",
    ];
    shows(&mut [], &[], async || visitor.get(&path(&stored, "")).await.html, &words).await;
    let board = charts(&visitor, &format!("rule={}&last=60", text(&stored["id"]))).await;
    assert_eq!(
        board["charts"][1]["lines"][0]["values"].as_array().unwrap().last(),
        Some(&Value::Null)
    );
}
