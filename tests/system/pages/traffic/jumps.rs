//! What the pages say of a flood, and of who a limit would refuse.

use serde_json::Value;
use tidegate_shared::protocol::Stats;

use super::preview;
use crate::api::traffic::busy;
use crate::push::statistics::{join_after, play};
use crate::support::scripted::Scripted;
use crate::support::shop::Shop;
use crate::support::text;
use crate::support::visitor::{Fields, Visitor};

const CALM: u32 = 50;
const FLOOD: u32 = 20;

/// A second with these calls, each a client, a route and how many.
fn second(calls: &[(&str, &str, u64)]) -> Stats {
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

const USUAL: [(&str, &str, u64); 4] = [
    ("198.51.100.1", "GET /search", 2),
    ("198.51.100.2", "GET /search", 2),
    ("198.51.100.3", "GET /search", 2),
    ("198.51.100.4", "GET /cart", 5),
];

/// Only web-2 gets calls. Its flood lasts up to the present.
async fn flooded(calm: &[(&str, &str, u64)], flood: &[(&str, &str, u64)]) -> (Shop, [Scripted; 2]) {
    let shop = Shop::start().await;
    let mut idle = join_after(&shop, "web-1", (CALM + FLOOD).into()).await;
    let mut busy = join_after(&shop, "web-2", (CALM + FLOOD).into()).await;
    play(&mut idle, 0..CALM + FLOOD, &Stats::default()).await;
    play(&mut busy, 0..CALM, &second(calm)).await;
    play(&mut busy, CALM..CALM + FLOOD, &second(&[calm, flood].concat())).await;
    (shop, [idle, busy])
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
    let (shop, _agents) = flooded(&USUAL, &[("203.0.113.9", "GET /search", 194)]).await;
    let visitor = Visitor::log_in(&shop).await;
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
    let wide = "Would have refused about 93%. That is 93% of the flood, and 93% of the other \
                calls: 5.6 a second, from at least 3 clients.";
    assert_eq!(said(&preview(&visitor, &route).await), wide);
    let each = route.with("limits[0].per.key", "ip");
    let fair = "Would have refused about 90%. That is 93% of the flood, and no other client.";
    assert_eq!(said(&preview(&visitor, &each).await), fair);
    let tight = "Would have refused about 98%. That is 99% of the flood, and 50% of the other \
                 calls: 3.0 a second, from at least 3 clients.";
    assert_eq!(said(&preview(&visitor, &each.with("limits[0].threshold", "1")).await), tight);
}

#[tokio::test]
async fn a_load_balancer_is_never_offered_for_a_limit_and_the_flag_is_named() {
    let calm = [("192.0.2.1", "GET /search", 6), ("198.51.100.4", "GET /cart", 2)];
    let (shop, _agents) = flooded(&calm, &[("192.0.2.1", "GET /search", 194)]).await;
    let visitor = Visitor::log_in(&shop).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says("--trusted-proxy 192.0.2.1");
    page.assert_says("Limit this route…");
    for page in [page, visitor.get("/apps/shop/machine?name=web-2").await] {
        assert!(page.html.contains("Limit 198.51.100.4") && !page.html.contains("Limit 192.0.2.1"));
    }
    let form = offered(&visitor, "/apps/shop/traffic").await;
    assert!(
        said(&preview(&visitor, &form).await).ends_with("93% of the other calls: 5.6 a second.")
    );
}

#[tokio::test]
async fn the_preview_gives_no_count_that_is_not_the_target_s() {
    let (shop, _agents) = flooded(&USUAL, &[]).await;
    let visitor = Visitor::log_in(&shop).await;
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
