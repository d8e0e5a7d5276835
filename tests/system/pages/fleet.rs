//! Pages stay true and short while machines are cut off, replaced or excepted.

use serde_json::json;

use crate::support::accounts::add_user;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::Visitor;

#[tokio::test]
async fn no_page_says_that_a_cut_off_machine_follows_the_switch() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    let visitor = Visitor::log_in(&shop).await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    for (state, refuses, doubt) in
        [("off", true, "refuse calls"), ("on", false, "admit every call")]
    {
        cable.unplug(&shop, "web-1").await;
        shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
        assert_eq!(agent.refuses("place"), refuses);
        for page in ["", "/traffic", "/explain", "/nowhere"] {
            let page = visitor.get(&format!("/apps/shop{page}")).await;
            page.assert_says(&format!("web-1 has not confirmed that, and may still {doubt}."));
            assert!(!page.html.contains("every call is admitted"));
        }
        cable.plug_in(&shop, "web-1").await;
        assert!(!visitor.get("/apps/shop").await.html.contains("not confirmed"));
    }
}

#[tokio::test]
async fn a_rule_that_every_machine_has_disabled_is_not_called_enabled() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let _agents = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    let visitor = Visitor::log_in(&shop).await;
    for (machine, badge) in
        [("web-1", "enabled on all but 1 machine"), ("web-2", "disabled on every online machine")]
    {
        shop.post(&path(&stored, "/disable"), json!({"machines": [machine]})).await.ok();
        visitor.get("/apps/shop").await.assert_says(badge);
        visitor.get(&path(&stored, "")).await.assert_says(badge);
    }
}

#[tokio::test]
async fn an_error_page_has_the_navigation_that_its_user_may_use() {
    let shop = Shop::start().await;
    shop.add_app("other").await;
    let viewer = add_user(&shop, "vi", "viewer", &json!(["shop"])).await;
    for (address, status, is_in_shop) in [
        ("/apps/shop/rules/nothing", 404, true),
        ("/apps/shop/nowhere", 404, true),
        ("/apps/shop/remove", 403, true),
        ("/apps/other", 403, false),
        ("/users", 403, false),
        ("/nowhere", 404, false),
    ] {
        let page = viewer.get(address).await;
        assert_eq!(
            (page.status, page.html.contains("/traffic\"")),
            (status, is_in_shop),
            "{address}"
        );
        page.assert_says("<nav");
        page.assert_says("Log out");
    }
}

#[tokio::test]
async fn replaced_pods_are_one_line_of_each_page_and_a_search_lists_them() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let _agent = Agent::join(&shop, "web-1").await;
    for name in ["old-1", "old-2", "old-3", "old-4"] {
        drop(Agent::join(&shop, name).await);
        shop.offline(name).await;
    }
    let (visitor, edit) = (Visitor::log_in(&shop).await, path(&stored, "/edit"));
    let fields = visitor.get(&edit).await.fields().with("limits[0].threshold", "1");
    let saved = visitor.follow(visitor.press(&edit, &fields, "submit").await).await;
    saved.assert_says("4 offline machines</a> did not hear of it");
    let mut pages = vec![saved];
    for address in ["/machines", "/switch", "/rules/new"] {
        pages.push(visitor.get(&format!("/apps/shop{address}")).await);
    }
    let question = visitor.get(&path(&stored, "/change?do=disable-all")).await;
    question.assert_says("<summary>4 offline machines");
    for page in pages {
        assert!(page.html.contains("web-1") && !page.html.contains("old-1"), "{}", page.html);
        page.assert_says("offline");
    }
    visitor.get("/").await.assert_says("good\">1 online");
    visitor.get("/apps/shop/machines?q=offline").await.assert_says("old-4");

    // One that is cut off may still be running, so it is not lost among them.
    let (_cut_off, cable) = Agent::join_by_cable(&shop, "web-2").await;
    cable.unplug(&shop, "web-2").await;
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    for address in ["/apps/shop/machines".to_owned(), path(&stored, "")] {
        let page = visitor.get(&address).await;
        page.assert_says("id=\"machine-web-2\"");
        page.assert_says("</strong> web-2 has not confirmed");
    }
}
