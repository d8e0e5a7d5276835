//! What the pages say of a flood, and of who a limit would refuse.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_shared::protocol::Stats;

use super::preview;
use crate::api::traffic::{busy, second_of};
use crate::push::statistics::{join_after, play};
use crate::support::scripted::Scripted;
use crate::support::shop::Shop;
use crate::support::visitor::{Fields, Visitor};
use crate::support::{text, wait_for};

const CALM: u32 = 50;
const FLOOD: u32 = 20;

/// A second with these calls, each a client, a route and how many.
pub(super) fn second(calls: &[(&str, &str, u64)]) -> Stats {
    let list = |name: fn(&str, &str) -> String| {
        Vec::from_iter(calls.iter().map(|(who, to, calls)| busy(&name(who, to), *calls)))
    };
    Stats {
        routes: list(|_, to| to.into()),
        clients: list(|who, _| who.into()),
        client_flows: list(|who, to| format!("{who} {to}")),
        ..Stats::default()
    }
}

const SEARCHER: (&str, &str, u64) = ("203.0.113.9", "GET /search", 194);
const USUAL: [(&str, &str, u64); 4] = [
    ("198.51.100.1", "GET /search", 2),
    ("198.51.100.2", "GET /search", 2),
    ("198.51.100.3", "GET /search", 2),
    ("198.51.100.4", "GET /cart", 5),
];

type Running = (Shop, [Scripted; 2]);

/// Only web-2 gets calls: in stretches of so many seconds, which last up to the present.
async fn played(stretches: &[(u32, Stats)]) -> (Visitor, Running) {
    let shop = Shop::start().await;
    // First, since it is slow and a jump is shown only while its figures are fresh.
    let visitor = Visitor::log_in(&shop).await;
    let all: u32 = stretches.iter().map(|(seconds, _)| seconds).sum();
    let mut idle = join_after(&shop, "web-1", all.into()).await;
    play(&mut idle, 0..all, &Stats::default()).await;
    let (mut busy, mut next) = (join_after(&shop, "web-2", all.into()).await, 0);
    for (seconds, stats) in stretches {
        play(&mut busy, next..next + seconds, stats).await;
        next += seconds;
    }
    (visitor, (shop, [idle, busy]))
}

async fn flooded(calm: &[(&str, &str, u64)], flood: &[(&str, &str, u64)]) -> (Visitor, Running) {
    played(&[(CALM, second(calm)), (FLOOD, second(&[calm, flood].concat()))]).await
}

async fn offered(visitor: &Visitor, page: &str) -> Fields {
    let html = visitor.get(page).await.html;
    let link = html.split('"').find(|it| it.contains("rules/new?rule=")).expect("an offer");
    visitor.get(link).await.fields()
}

fn said(preview: &Value) -> String {
    format!("{}. {}", text(&preview["verdict"]), text(&preview["who"]))
}

#[tokio::test]
async fn one_client_s_flood_is_named_and_the_preview_tells_its_rule_from_the_route_s() {
    let (visitor, _running) = flooded(&USUAL, &[SEARCHER]).await;
    for page in ["/apps/shop", "/apps/shop/traffic"] {
        let page = visitor.get(page).await;
        page.assert_says("GET /search jumped from 6.0 to 200 calls a second");
        page.assert_says("203.0.113.9 sends 97% of them");
        page.assert_says("Limit this client…");
    }
    let form = offered(&visitor, "/apps/shop").await;
    assert_eq!(form.get("machine"), Some("web-2"), "the canary goes where the flood is");
    let narrow = "Would have refused about 99%. That is 99% of the flood, and no other client.";
    assert_eq!(said(&preview(&visitor, &form).await), narrow);

    let route = visitor.get("/apps/shop/rules/new?busy=routes&name=GET+/search").await.fields();
    assert_eq!(
        route.get("limits[0].threshold"),
        Some("14"),
        "the earlier level, not half the flood"
    );
    let wide = "Would have refused about 93%. That is 93% of the flood, but also 93% of \
                everyone else's calls (5.6 a second, from at least 3 clients).";
    assert_eq!(said(&preview(&visitor, &route).await), wide);
    assert_eq!(preview(&visitor, &route).await["harms"], true);
    assert_eq!(preview(&visitor, &form).await["harms"], false);
    let each = route.with("limits[0].per.key", "ip");
    let fair = "Would have refused about 90%. That is 93% of the flood, and no other client.";
    assert_eq!(said(&preview(&visitor, &each).await), fair);
    let tight = "Would have refused about 98%. That is 99% of the flood, but also 50% of \
                 everyone else's calls (3.0 a second, from at least 3 clients).";
    assert_eq!(said(&preview(&visitor, &each.with("limits[0].threshold", "1")).await), tight);
}

#[tokio::test]
async fn a_load_balancer_is_never_offered_for_a_limit_and_the_flag_is_named() {
    let calm = [("192.0.2.1", "GET /search", 6), ("198.51.100.4", "GET /cart", 2)];
    let (visitor, _running) = flooded(&calm, &[("192.0.2.1", "GET /search", 194)]).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says("--trusted-proxy 192.0.2.1");
    page.assert_says("Limit this route…");
    for page in [page, visitor.get("/apps/shop/machine?name=web-2").await] {
        assert!(page.html.contains("Limit 198.51.100.4") && !page.html.contains("Limit 192.0.2.1"));
    }
    let form = offered(&visitor, "/apps/shop/traffic").await;
    assert!(
        said(&preview(&visitor, &form).await)
            .ends_with("93% of everyone else's calls (5.6 a second).")
    );
}

#[tokio::test]
async fn the_preview_gives_no_count_that_is_not_the_target_s() {
    let (visitor, _running) = flooded(&USUAL, &[]).await;
    assert!(!visitor.get("/apps/shop/traffic").await.html.contains("jumped"));
    let form = visitor.get("/apps/shop/rules/new?busy=clients&name=198.51.100.4").await.fields();
    let detail = async |form: &Fields| text(&preview(&visitor, form).await["detail"]).to_owned();
    let counted = detail(&form).await;
    let numbers = Vec::from_iter(counted.split(' ').filter_map(|it| it.parse::<u64>().ok()));
    assert_eq!(numbers, [numbers[2] * 5, 1, numbers[2]], "{counted}");

    let form = form.with("targets[0].path", "/search");
    assert_eq!(preview(&visitor, &form).await["verdict"], "No data for this target");
    let unknown = detail(&form.with("targets[0].conditions[0].key", "header.x-user")).await;
    assert!(unknown.starts_with("Agents do not count the target's calls apart"), "{unknown}");
}

#[tokio::test]
async fn a_load_balancer_is_known_beside_many_calls_that_have_no_address() {
    let through = |calls| Stats {
        methods: vec![busy("Orders place", 50)],
        ..second(&[("192.0.2.1", "GET /search", calls)])
    };
    let (visitor, _running) = played(&[(CALM, through(6)), (FLOOD, through(200))]).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says("--trusted-proxy 192.0.2.1");
    page.assert_says("Limit this route…");
}

#[tokio::test]
async fn a_load_balancer_that_forwards_over_ipv6_is_known_by_its_network() {
    let through = |calls| Stats {
        addressed: calls + 11,
        forwarded: calls,
        forwarders: [("fd00::7".to_owned(), calls)].into(),
        ..second(&[&USUAL[..], &[("fd00::/64", "GET /search", calls)]].concat())
    };
    let (visitor, _running) = played(&[(CALM, through(2)), (FLOOD, through(200))]).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says("They come through fd00::/64");
    page.assert_says("Limit this route…");
}

#[tokio::test]
async fn a_flood_that_leaves_the_app_idle_has_ended() {
    let (visitor, _running) =
        played(&[(CALM, second(&USUAL)), (FLOOD, second(&[SEARCHER])), (8, Stats::default())])
            .await;
    assert!(!visitor.get("/apps/shop/traffic").await.html.contains("jumped"));
}

#[tokio::test]
async fn the_earlier_level_counts_the_seconds_in_which_the_app_was_idle() {
    let sparse = (0..10).flat_map(|_| [(1, second(&USUAL)), (3, Stats::default())]);
    let (visitor, _running) =
        played(&Vec::from_iter(sparse.chain([(FLOOD, second(&[SEARCHER]))]))).await;
    visitor.get("/apps/shop/traffic").await.assert_says("GET /search jumped from 1.5 to 194");
}

#[tokio::test]
async fn calls_that_were_refused_before_the_jump_do_not_make_it_look_held() {
    let with = |flood: &[_]| {
        let mut stats = second(&[&USUAL[..], &[("192.0.2.7", "GET /search", 150)], flood].concat());
        stats.routes[USUAL.len()].refused = 150;
        stats
    };
    let (visitor, _running) = played(&[(CALM, with(&[])), (FLOOD, with(&[SEARCHER]))]).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says("Limit this client…");
    assert!(!page.html.contains("back at about its earlier level"));
}

#[tokio::test]
async fn the_preview_counts_other_clients_that_came_only_with_the_flood() {
    let flood = [("203.0.113.9", "GET /new", 196), ("198.51.100.1", "GET /new", 2)];
    let (visitor, _running) = flooded(&USUAL, &flood).await;
    let route = visitor.get("/apps/shop/rules/new?busy=routes&name=GET+/new").await.fields();
    let said = said(&preview(&visitor, &route).await);
    assert!(said.ends_with("else's calls (2.0 a second, from at least 1 client)."), "{said}");
}

#[tokio::test]
async fn the_preview_does_not_vouch_for_clients_that_a_flood_has_pushed_off_the_lists() {
    let names = Vec::from_iter((0..20).map(|n| format!("203.0.113.{n}")));
    let listed = second(&Vec::from_iter(names.iter().map(|it| (&**it, "GET /search", 40))));
    let flood = Stats { routes: vec![busy("GET /search", 806)], ..listed };
    let (visitor, _running) = played(&[(CALM, second(&USUAL)), (FLOOD, flood)]).await;
    let form = offered(&visitor, "/apps/shop").await;
    assert_eq!(form.get("limits[0].per.key"), Some("ip"));
    let said = said(&preview(&visitor, &form.with("limits[0].threshold", "1")).await);
    assert!(said.starts_with("Would have refused at least"), "{said}");
    assert!(said.ends_with("of the flood, and no other client among the busiest."), "{said}");
}

#[tokio::test]
async fn a_flood_on_one_machine_names_it_and_costs_other_clients_only_there() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let mut calm = join_after(&shop, "web-1", (CALM + FLOOD).into()).await;
    play(&mut calm, 0..CALM + FLOOD, &second(&USUAL)).await;
    let mut hit = join_after(&shop, "web-2", (CALM + FLOOD).into()).await;
    play(&mut hit, 0..CALM, &second(&USUAL)).await;
    play(&mut hit, CALM..CALM + FLOOD, &second(&[&USUAL[..], &[SEARCHER]].concat())).await;
    visitor.get("/apps/shop/traffic").await.assert_says("Most go to web-2.");
    let route = visitor.get("/apps/shop/rules/new?busy=routes&name=GET+/search").await.fields();
    let route = route.with("limits[0].threshold", "20").with("limits[0].period_ms", "1 s");
    let said = said(&preview(&visitor, &route).await);
    assert!(said.ends_with("45% of everyone else's calls (5.4 a second)."), "{said}");
}

#[tokio::test]
async fn the_banner_says_before_and_after_that_a_limit_on_the_route_refuses_other_clients() {
    let through = |calls| second(&[("192.0.2.1", "GET /search", calls)]);
    let (visitor, _running) = played(&[(CALM, through(6)), (FLOOD, through(200))]).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says("It would refuse other clients along with the flood.");

    let shop = Shop::start().await;
    let limits = json!([{"kind": "rate", "threshold": 10}]);
    let rule =
        json!({"name": "s", "type": "web", "targets": [{"path": "/search"}], "limits": limits});
    let (stored, visitor) = (shop.add(rule).await, Visitor::log_in(&shop).await);
    let mut held = Stats { rules: second_of(&stored, 10, 190).rules, ..through(200) };
    held.routes[0].refused = 190;
    let mut agent = join_after(&shop, "web-1", (CALM + FLOOD).into()).await;
    play(&mut agent, 0..CALM, &through(6)).await;
    play(&mut agent, CALM..CALM + FLOOD, &held).await;
    // A rule's rate is known for only a moment after its last second.
    let (mut pace, mut next) = (tokio::time::interval(Duration::from_secs(1)), CALM + FLOOD);
    let page = wait_for("the rule to be named", async || {
        pace.tick().await;
        play(&mut agent, next..next + 1, &held).await;
        next += 1;
        Some(visitor.get("/apps/shop/traffic").await).filter(|page| page.html.contains("“s”"))
    })
    .await;
    page.assert_says("earlier level. <b>“s” refuses other clients along with the flood.");
    assert!(page.html.contains("jump warn") && page.html.contains("Open “s”"));
}
