//! Users, API tokens and passwords.

use serde_json::{Value, json};

use crate::support::accounts::{add_token, add_user, call, column, post_with_late_body};
use crate::support::shop::Shop;
use crate::support::visitor::Visitor;
use crate::support::{PASSWORD, text, tidegate};

const ALL: &Value = &Value::Null;

#[tokio::test]
async fn changing_or_revoking_takes_effect_at_the_next_request() {
    let mut shop = Shop::start().await;
    let token = add_token(&shop, "operator", &json!(["shop"])).await;
    let ana = add_user(&shop, "ana", "operator", ALL).await;
    shop.restart().await;
    let statuses = async || {
        let api = call(&shop, &token, "PUT /apps/shop/switch", json!({"state": "on"})).await;
        let page = ana.post("/apps/shop/switch", &[("state", "on")]).await;
        (api.status, page.status, page.location.starts_with("/login"))
    };
    assert_eq!(statuses().await, (200, 303, false));

    let token_path = format!("/tokens/{}", text(&token["id"]));
    let demoted = shop.put(&token_path, json!({"role": "viewer"})).await.ok();
    assert_eq!(demoted["apps"], json!(["shop"]), "a change of role must not widen the apps");
    shop.put("/users/ana", json!({"role": "viewer"})).await.ok();
    assert_eq!(statuses().await, (403, 403, false));

    shop.delete(&token_path).await.ok();
    shop.delete("/users/ana").await.ok();
    add_user(&shop, "ana", "admin", ALL).await;
    assert_eq!(statuses().await, (401, 303, true));
}

#[tokio::test]
async fn an_admin_of_some_apps_sees_and_grants_nothing_beyond_them() {
    let shop = Shop::start().await;
    shop.add_app("bank").await;
    let own = add_token(&shop, "admin", &json!(["shop"])).await;
    let wider = add_token(&shop, "viewer", &json!(["shop", "bank"])).await;
    let ana = add_user(&shop, "ana", "admin", &json!(["shop"])).await;
    let ask = async |route: &str, body| call(&shop, &own, route, body).await;

    assert_eq!(column(&ask("GET /apps", json!({})).await.ok()["apps"], "name"), ["shop"]);
    assert_eq!(column(&ask("GET /users", json!({})).await.ok()["users"], "name"), ["ana"]);
    assert_eq!(
        column(&ask("GET /tokens", json!({})).await.ok()["tokens"], "id"),
        [text(&own["id"])]
    );
    for url in ["/", "/users", "/tokens", "/webhooks"] {
        assert!(!ana.get(url).await.html.contains("bank"), "{url}");
    }
    for apps in [Value::Null, json!(["bank"]), json!(["shop", "unknown"])] {
        let attempts = [
            ("POST /tokens", json!({"name": "x", "role": "viewer", "apps": apps})),
            (
                "POST /users",
                json!({"name": "x", "password": PASSWORD, "role": "viewer", "apps": apps}),
            ),
            ("POST /webhooks", json!({"url": shop.url, "apps": apps})),
            ("PUT /users/ana", json!({"role": "admin", "apps": apps})),
            (&format!("PUT /tokens/{}", text(&own["id"])), json!({"role": "admin", "apps": apps})),
        ];
        for (route, body) in attempts {
            assert_eq!(ask(route, body).await.error(), (403, "forbidden", ""), "{route} {apps}");
        }
    }
    let widened = ana.get("/users/ana").await.fields().with("reach", "all");
    assert_eq!(ana.press("/users/ana", &widened, "").await.status, 403);
    assert_eq!(
        ask("PUT /users/admin/password", json!({"password": "taken over"})).await.status,
        404
    );
    assert_eq!(ask(&format!("DELETE /tokens/{}", text(&wider["id"])), json!({})).await.status, 404);
    ask("POST /tokens", json!({"name": "x", "role": "operator", "apps": ["shop"]})).await.ok();
}

#[tokio::test]
async fn a_grant_does_not_open_a_later_app_of_the_same_name() {
    let shop = Shop::start().await;
    let token = add_token(&shop, "viewer", &json!(["shop"])).await;
    shop.delete("/apps/shop").await.ok();
    shop.add_app("shop").await;
    assert_eq!(call(&shop, &token, "GET /apps/shop", json!({})).await.status, 403);
}

#[tokio::test]
async fn the_last_admin_stays_even_when_two_go_at_once() {
    let shop = Shop::start().await;
    add_user(&shop, "limited", "admin", &json!(["shop"])).await;
    for access in [json!({"role": "operator"}), json!({"role": "admin", "apps": ["shop"]})] {
        assert_eq!(shop.put("/users/admin", access).await.error(), (409, "conflict", ""));
    }
    assert_eq!(shop.delete("/users/admin").await.status, 409);

    add_user(&shop, "ana", "admin", ALL).await;
    let (first, second) = tokio::join!(shop.delete("/users/admin"), shop.delete("/users/ana"));
    assert!(matches!((first.status, second.status), (200, 409) | (409, 200)));
}

#[tokio::test]
async fn a_bad_account_names_its_field_and_its_form_keeps_the_rest() {
    let shop = Shop::start().await;
    let faults = [
        ("name", json!("token:ci")),
        ("name", json!("Console")),
        ("password", json!("short")),
        ("role", json!("root")),
        ("apps", json!([])),
        ("apps", json!(["unknown"])),
    ];
    for (field, value) in faults {
        let mut user = json!({"name": "ana", "password": PASSWORD, "role": "viewer"});
        user[field] = value;
        assert_eq!(shop.post("/users", user).await.error(), (422, "invalid", field));
    }
    let admin = Visitor::log_in(&shop).await;
    let form = [("name", "<b>ana"), ("password", PASSWORD), ("role", "admin"), ("apps", "shop")];
    let page = admin.post("/users", &form).await;
    page.assert_says("The name must be 1 to 64");
    assert_eq!(
        (page.fields().get("name"), page.fields().get("apps")),
        (Some("<b>ana"), Some("shop"))
    );
    assert!(page.html.contains(r#"value="admin" checked"#));
    assert!(!page.html.contains(PASSWORD) && !page.html.contains("<b>ana"));

    let page = admin.post("/tokens", &[("name", "ci"), ("role", "admin"), ("reach", "some")]).await;
    page.assert_says("must name at least one app");
}

#[tokio::test]
async fn a_token_from_the_page_is_shown_once_and_reaches_no_file() {
    let shop = Shop::start().await;
    let admin = Visitor::log_in(&shop).await;
    let form = [("name", "ci"), ("role", "viewer"), ("reach", "all")];
    let page = admin.follow(admin.post("/tokens", &form).await).await;
    let token = page.html.split_once(r#"id="secret""#).unwrap().1.split(['>', '<']).nth(1).unwrap();
    call(&shop, &json!({"token": token}), "GET /apps/shop", json!({})).await.ok();
    assert!(!admin.get("/tokens").await.html.contains(token));
    assert_eq!(shop.files_holding(token), [""; 0]);
}

#[tokio::test]
async fn changing_ones_password_needs_the_old_one_and_ends_other_sessions() {
    let shop = Shop::start().await;
    let here = add_user(&shop, "ana", "viewer", &json!(["shop"])).await;
    let there = Visitor::log_in_as(&shop, "ana", PASSWORD).await.unwrap();
    let change = async |current, again| {
        let form = [("current", current), ("password", "a new password"), ("again", again)];
        here.post("/password", &form).await
    };
    change("a guess", "a new password").await.assert_says("The current password is wrong");
    change(PASSWORD, "a typo").await.assert_says("differs from the first");
    assert_eq!(there.get("/").await.status, 200);

    here.follow(change(PASSWORD, "a new password").await)
        .await
        .assert_says("Changed your password");
    assert_eq!(there.get("/").await.status, 303);
    assert!(Visitor::log_in_as(&shop, "ana", PASSWORD).await.is_none());
    assert!(Visitor::log_in_as(&shop, "ana", "a new password").await.is_some());
}

#[tokio::test]
async fn an_admin_sets_others_passwords_but_not_their_own_without_the_current_one() {
    let shop = Shop::start().await;
    let ana = add_user(&shop, "ana", "admin", ALL).await;
    let own = ana.get("/users/ana").await;
    assert!(own.fields().get("password").is_none());
    own.assert_says("Change your password");
    let form = [("do", "password"), ("password", "taken over")];
    ana.post("/users/ana", &form).await.assert_says("needs the current one");
    assert_eq!(ana.post("/users/ANA", &form).await.status, 404);
    assert!(Visitor::log_in_as(&shop, "ana", PASSWORD).await.is_some());

    let short = [("do", "password"), ("password", "a")];
    ana.post("/users/admin", &short).await.assert_says("must be 8 to 1,024");
    let short = shop.put("/users/admin/password", json!({"password": "a"})).await;
    assert_eq!(short.error(), (422, "invalid", "password"));
    let opened = ana.get("/users/admin").await.fields();
    let form = [form[0], form[1], ("version", opened.get("version").unwrap())];
    assert_eq!(ana.post("/users/admin", &form).await.status, 303);
    assert!(Visitor::log_in_as(&shop, "admin", "taken over").await.is_some());
}

#[tokio::test]
async fn a_name_ignores_case_at_login_unless_two_users_differ_only_in_that() {
    let shop = Shop::start().await;
    add_user(&shop, "Ana", "viewer", ALL).await;
    let who = async |name, password| {
        let page = Visitor::log_in_as(&shop, name, password).await?.get("/password").await;
        Some(page.html.split_once("<h1>")?.1.split_once('<')?.0.to_owned())
    };
    assert_eq!(who("aNA", PASSWORD).await.unwrap(), "Ana");

    // No console adds such a pair, but nothing in a database forbids it.
    let twin = json!({"name": "twin", "password": "another password", "role": "viewer"});
    shop.post("/users", twin).await.ok();
    let database = sqlx::SqlitePool::connect(shop.database().to_str().unwrap()).await.unwrap();
    let rename = sqlx::query("UPDATE users SET name = 'ana' WHERE name = 'twin'");
    rename.execute(&database).await.unwrap();
    assert_eq!(who("Ana", PASSWORD).await.unwrap(), "Ana");
    assert_eq!(who("ana", "another password").await.unwrap(), "ana");
    assert_eq!(who("ana", PASSWORD).await, None);
}

#[tokio::test]
async fn the_command_line_resets_a_password_while_the_console_runs() {
    let shop = Shop::start().await;
    let old_session = Visitor::log_in(&shop).await;
    let reset =
        |user| tidegate().args(["reset-password", user]).current_dir(shop.dir()).output().unwrap();
    let unknown = reset("nobody");
    assert!(!unknown.status.success() && unknown.stdout.is_empty());

    let password = String::from_utf8(reset("admin").stdout).unwrap();
    assert_eq!(old_session.get("/").await.status, 303);
    assert!(Visitor::log_in_as(&shop, "admin", PASSWORD).await.is_none());
    assert!(Visitor::log_in_as(&shop, "admin", password.trim()).await.is_some());
    let events = shop.get("/audit").await.ok();
    assert_eq!(column(&events["events"], "actor"), ["command-line", "console"]);
}

#[tokio::test]
async fn a_request_whose_body_comes_after_a_revocation_is_refused() {
    let shop = Shop::start().await;
    let token = add_token(&shop, "admin", ALL).await;
    let ana = add_user(&shop, "ana", "admin", ALL).await;
    let bearer = format!("Authorization: Bearer {}", text(&token["token"]));
    for (path, login, body, account) in [
        ("/api/v1/apps", bearer, r#"{"name": "late"}"#, format!("/tokens/{}", text(&token["id"]))),
        ("/", format!("Cookie: {}", ana.cookie), "name=late", "/users/ana".to_owned()),
    ] {
        post_with_late_body(&shop, path, &login, body, async { shop.delete(&account).await.ok() })
            .await;
        assert_eq!(shop.get("/apps/late").await.status, 404, "{path}");
    }
}

#[tokio::test]
async fn an_account_whose_app_is_gone_belongs_to_no_limited_admin() {
    let shop = Shop::start().await;
    shop.add_app("bank").await;
    add_user(&shop, "banker", "admin", &json!(["bank"])).await;
    let limited = add_token(&shop, "admin", &json!(["shop"])).await;
    shop.delete("/apps/bank").await.ok();
    assert_eq!(call(&shop, &limited, "GET /users", json!({})).await.ok()["users"], json!([]));
}
