//! Every route, of the API and the pages, with every role and with none.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::accounts::{add_token, add_user};
use crate::support::agent::Agent;
use crate::support::routes::{filled, in_full, served};
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::{Page, Visitor};
use crate::support::{client, text};

/// Who may use each route. `admin*` also needs access to all apps.
const ROUTES: &str = "
    open      GET /healthz  GET /api/v1/openapi.json  GET /api/v1/rules.schema.json  GET /static/{*path}
    open      GET /login  POST /login  POST /logout
    viewer    GET /  GET /password  POST /password  GET /api/v1/apps
    admin*    POST /  POST /api/v1/apps  GET /history  GET /api/v1/audit

    admin     GET /users  POST /users  GET /users/{name}  POST /users/{name}
    admin     GET /users/{name}/remove  POST /users/{name}/remove
    admin     GET /tokens  POST /tokens  GET /tokens/{id}  POST /tokens/{id}
    admin     GET /tokens/{id}/remove  POST /tokens/{id}/remove
    admin     GET /webhooks  POST /webhooks  GET /webhooks/{id}/remove  POST /webhooks/{id}/remove
    admin     GET /api/v1/users  POST /api/v1/users  PUT /api/v1/users/{name}
    admin     DELETE /api/v1/users/{name}  PUT /api/v1/users/{name}/password
    admin     GET /api/v1/tokens  POST /api/v1/tokens
    admin     PUT /api/v1/tokens/{id}  DELETE /api/v1/tokens/{id}
    admin     GET /api/v1/webhooks  POST /api/v1/webhooks
    admin     DELETE /api/v1/webhooks/{id}  POST /api/v1/webhooks/{id}/test

    viewer    GET APP  GET APP/history  GET APP/switch  GET APP/machines  GET APP/machines/forget
    viewer    GET APP/rules/new  GET APP/rules/{id}  GET APP/rules/{id}/edit
    viewer    GET APP/rules/{id}/change  GET APP/rules/{id}/rollback
    viewer    GET APP/behaviors  GET APP/behaviors/edit  GET APP/behaviors/delete
    viewer    GET APP/traffic  GET APP/machine  GET APP/charts  POST APP/preview
    viewer    GET APP/explain  POST APP/explain  GET APP/export
    viewer    GET APP/import  POST APP/import  GET APP/import/apply
    support   GET APP/refusals  POST APP/refusals  POST API/refusals/search
    operator  POST APP/import/apply
    operator  POST APP/switch  POST APP/machines/forget
    operator  POST APP/rules/new  POST APP/rules/{id}/edit  POST APP/traffic
    operator  POST APP/rules/{id}/change  POST APP/rules/{id}/rollback
    operator  POST APP/behaviors/edit  POST APP/behaviors/delete
    viewer    GET APP/history/{id}/undo  GET API/audit/{id}/undo
    operator  POST APP/history/{id}/undo  POST API/audit/{id}/undo
    admin     GET APP/remove  POST APP/remove  POST APP/machines
    admin     GET APP/tokens/{id}/delete  POST APP/tokens/{id}/delete

    viewer    GET API  GET API/audit  GET API/machines  GET API/behaviors  GET API/behaviors/{name}
    viewer    GET API/rules  GET API/rules/{id}  GET API/rules/{id}/canary
    viewer    GET API/rules/{id}/revisions  GET API/rules/{id}/stats  GET API/rules/{id}/adaptive
    viewer    GET API/stats  GET API/busiest  GET API/rules/{id}/values  POST API/explain
    viewer    GET API/export  POST API/diff  GET API/canaries
    support   POST API/rules/{id}/keys/lookup  POST API/rules/{id}/keys/reset
    support   GET APP/rules/{id}/keys/lookup  POST APP/rules/{id}/keys/lookup
    support   GET APP/rules/{id}/keys/reset  POST APP/rules/{id}/keys/reset
    operator  POST API/apply  PUT API/switch  DELETE API/machines/{name}
    operator  PUT API/behaviors/{name}  DELETE API/behaviors/{name}
    operator  POST API/rules  PUT API/rules/{id}  DELETE API/rules/{id}
    operator  POST API/rules/{id}/enable  POST API/rules/{id}/disable  POST API/rules/{id}/rollback
    operator  PUT API/rules/{id}/canary  DELETE API/rules/{id}/canary
    operator  POST API/rules/{id}/canary/promote  POST API/rules/{id}/clear
    admin     DELETE API  GET API/agent-tokens  POST API/agent-tokens  DELETE API/agent-tokens/{id}
";
const ROLES: [&str; 4] = ["viewer", "support", "operator", "admin"];

/// Each route's method, pattern and need.
fn expected() -> Vec<(String, String, &'static str)> {
    let mut routes = Vec::new();
    for line in ROUTES.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let Some((need, rest)) = words.split_first() else { continue };
        for route in rest.chunks(2) {
            let path = in_full(route[1]);
            routes.push((route[0].to_owned(), path, *need));
        }
    }
    routes
}

#[tokio::test]
async fn every_route_admits_exactly_the_roles_and_apps_that_it_should() {
    let shop = Shop::start().await;
    shop.add_app("other").await;
    // An enabled rule keeps the walk from removing the app.
    shop.add(blocking("place")).await;
    let listed: BTreeSet<_> = expected().into_iter().map(|it| (it.0, it.1)).collect();
    let served = served(&shop).await;
    let unlisted = Vec::from_iter(served.symmetric_difference(&listed));
    assert!(unlisted.is_empty(), "ROUTES must list what is served: {unlisted:#?}");

    let mut callers = vec![(None, Value::Null, shop.agent_token.clone(), String::new())];
    for (rank, role) in ROLES.into_iter().enumerate() {
        for (number, apps) in [Value::Null, json!(["shop"]), json!(["other"])].iter().enumerate() {
            let token = text(&add_token(&shop, role, apps).await["token"]);
            let visitor = add_user(&shop, &format!("{role}-{number}"), role, apps).await;
            callers.push((Some(rank), apps.clone(), token, visitor.cookie));
        }
    }
    callers.push((None, Value::Null, String::new(), String::new()));
    for (method, pattern, need) in expected() {
        let is_api = pattern.starts_with("/api/");
        for (rank, apps, token, cookie) in &callers {
            let url = format!("{}{}", shop.url, filled(&pattern, "shop"));
            let request = client().request(method.parse().unwrap(), url);
            let request = match need {
                "open" => request,
                _ if is_api => request.bearer_auth(token),
                _ => request.header("cookie", cookie),
            };
            let page = Page::from(request).await;
            let found = match page.status {
                401 if is_api => "anonymous",
                303 if page.location.starts_with("/login?next=") => "anonymous",
                403 => "forbidden",
                500.. => "broken",
                _ => "admitted",
            };
            let least = ROLES.iter().position(|role| need.starts_with(role));
            let wanted = match rank {
                _ if need == "open" => "admitted",
                None => "anonymous",
                _ if *rank < least || (need == "admin*" && !apps.is_null()) => "forbidden",
                _ if pattern.contains("{app}") && apps[0] == "other" => "forbidden",
                _ => "admitted",
            };
            assert_eq!(
                found,
                wanted,
                "{method} {pattern} as {:?} of {apps}",
                rank.map(|it| ROLES[it])
            );
        }
    }
}

#[tokio::test]
async fn a_viewer_can_preview_a_rule_but_not_save_it() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let (viewer, edit) =
        (add_user(&shop, "vi", "viewer", &Value::Null).await, path(&stored, "/edit"));
    let fields = viewer.get(&edit).await.fields().with("limits[0].threshold", "4321");
    viewer.press(&edit, &fields, "refresh").await.assert_says("4,321");
    for command in ["submit", "submit-and-enable", "canary", "refresh\nsubmit", ""] {
        assert_eq!(viewer.press(&edit, &fields, command).await.status, 403, "{command}");
    }
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["revision"], stored["revision"]);
}

#[tokio::test]
async fn viewers_and_support_are_offered_no_button_that_they_cannot_use() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let stored = shop.submit(&shop.add(blocking("a")).await, blocking("b")).await.ok();
    shop.canary(&stored, blocking("c"), json!(["web-1"])).await.ok();
    shop.put("/apps/shop/behaviors/quiet", json!({"action": {"kind": "empty"}})).await.ok();
    let (admin, viewer) =
        (Visitor::log_in(&shop).await, add_user(&shop, "vi", "viewer", &Value::Null).await);
    let support = add_user(&shop, "su", "support", &Value::Null).await;
    let offers = ["/change", "/rollback", "/remove", "/delete", "New rule", "…</a>", "Add a token"];
    let offers =
        [&offers[..], &["Edit</a>", "name=\"state\"", "value=\"submit", "id=\"confirm\""]].concat();
    let of_app =
        ["", "/machines", "/behaviors", "/history", "/switch"].map(|it| format!("/apps/shop{it}"));
    let of_rule = ["", "/edit", "/change?do=disable-all"].map(|rest| path(&stored, rest));
    for url in of_app.iter().chain(&of_rule).chain([&"/".to_owned()]) {
        let offered = async |visitor: &Visitor| {
            let page = visitor.get(url).await;
            assert_eq!(page.status, 200, "{url}");
            let main = page.html.split_once("<main").unwrap().1;
            Vec::from_iter(offers.iter().filter(|offer| main.contains(**offer)).copied())
        };
        assert_ne!(offered(&admin).await, [""; 0], "{url}");
        assert_eq!(offered(&viewer).await, [""; 0], "{url}");
        assert_eq!(offered(&support).await, [""; 0], "{url}");
    }
}
