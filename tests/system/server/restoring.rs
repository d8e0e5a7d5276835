//! A backup takes the database's place, in the right way and in the wrong ones.

use std::path::Path;
use std::process::Output;

use serde_json::json;
use tempfile::TempDir;

use crate::support::accounts::column;
use crate::support::shop::{Shop, blocking, named};
use crate::support::visitor::Visitor;
use crate::support::{TestApp, text, tidegate};

fn run(dir: &Path, words: &str) -> (bool, String) {
    let Output { status, stderr, .. } =
        tidegate().args(words.split(' ')).current_dir(dir).output().unwrap();
    (status.success(), String::from_utf8(stderr).unwrap())
}

/// `copy.db` holds the rule `old`, and only the write-ahead log holds `new`.
async fn shop_with_backup() -> Shop {
    let shop = Shop::start().await;
    shop.add(named("old", blocking("place"))).await;
    assert!(run(shop.dir(), "backup copy.db").0);
    shop.add(named("new", blocking("place"))).await;
    shop
}

async fn rules(app: &TestApp) -> Vec<String> {
    let file = app.get("/apps/shop/export").await.ok();
    file["rules"].as_array().unwrap().iter().map(|it| text(&it["rule"]["name"])).collect()
}

async fn assert_refuses_writes(shop: &Shop, visitor: &Visitor) {
    let rule = |number| json!({"rule": named(&format!("lost-{number}"), blocking("place"))});
    let large = json!({"version": 1, "rules": Vec::from_iter((0..600).map(rule))});
    for (path, body) in [
        ("/apps/shop/rules", rule(0)),
        ("/apps/shop/apply", large),
        ("/apps", json!({"name": "lost"})),
        ("/tokens", json!({"name": "lost", "role": "viewer"})),
    ] {
        let answer = shop.post(path, body).await;
        assert_eq!(answer.error(), (503, "unavailable", ""), "{path}");
        assert!(text(&answer.json["error"]["message"]).contains("Restart the console"));
    }
    visitor.post("/logout", &[]).await.assert_says("replaced while the console ran");
    assert_eq!(rules(shop).await, ["new", "old"], "agents go on getting these");
}

#[tokio::test]
async fn a_backup_put_over_a_running_console_stops_its_writes_and_then_opens_whole() {
    for (is_moved, is_killed) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut shop = shop_with_backup().await;
        let (visitor, copy) = (Visitor::log_in(&shop).await, shop.dir().join("copy.db"));
        match is_moved {
            true => std::fs::rename(copy, shop.database()).unwrap(),
            false => drop(std::fs::copy(copy, shop.database()).unwrap()),
        }
        assert_refuses_writes(&shop, &visitor).await;
        assert!(is_killed || shop.terminate().await.success());
        shop.restart().await;
        assert_eq!(rules(&shop).await, ["old"], "moved: {is_moved}, killed: {is_killed}");
        shop.add(named("later", blocking("place"))).await;
        crate::drills::assert_intact(&shop.database()).await;
    }
}

#[tokio::test]
async fn a_plain_copy_of_an_earlier_run_is_noticed_too() {
    let mut shop = Shop::start().await;
    shop.add(named("old", blocking("place"))).await;
    shop.terminate().await;
    let earlier = std::fs::read(shop.database()).unwrap();
    shop.restart().await;
    shop.add(named("new", blocking("place"))).await;
    let visitor = Visitor::log_in(&shop).await;
    std::fs::write(shop.database(), earlier).unwrap();
    assert_refuses_writes(&shop, &visitor).await;
    shop.terminate().await;
    shop.restart().await;
    assert_eq!(rules(&shop).await, ["old"]);
}

#[tokio::test]
async fn writes_stop_while_the_file_or_its_log_is_away_and_go_on_once_it_is_back() {
    let mut shop = shop_with_backup().await;
    let (visitor, away) = (Visitor::log_in(&shop).await, shop.dir().join("away"));
    for name in ["tidegate.db", "tidegate.db-wal"] {
        std::fs::rename(shop.dir().join(name), &away).unwrap();
        assert_refuses_writes(&shop, &visitor).await;
        std::fs::rename(&away, shop.dir().join(name)).unwrap();
    }
    shop.add(named("later", blocking("place"))).await;
    shop.restart().await;
    assert_eq!(rules(&shop).await, ["later", "new", "old"]);
}

#[tokio::test]
async fn restore_needs_the_console_stopped_and_keeps_what_it_replaces() {
    let mut shop = shop_with_backup().await;
    let (is_done, said) = run(shop.dir(), "restore --database tidegate.db copy.db");
    assert!(!is_done && said.contains("a console is using tidegate.db; stop it"), "{said}");

    shop.kill();
    let copy = std::fs::read(shop.dir().join("copy.db")).unwrap();
    let (is_done, said) = run(shop.dir(), "restore --database tidegate.db copy.db");
    assert!(is_done && said.contains("tidegate.db.before-restore"), "{said}");
    assert!(std::fs::read(shop.dir().join("copy.db")).unwrap() == copy);
    shop.restart().await;
    assert_eq!(rules(&shop).await, ["old"]);

    shop.kill();
    assert!(run(shop.dir(), "restore tidegate.db.before-restore").0);
    shop.restart().await;
    assert_eq!(rules(&shop).await, ["new", "old"]);
}

#[tokio::test]
async fn restore_leaves_the_database_alone_if_the_copy_is_not_sound() {
    let mut shop = shop_with_backup().await;
    shop.kill();
    let copy = std::fs::read(shop.dir().join("copy.db")).unwrap();
    for (name, bytes) in
        [("empty", &b""[..]), ("prose", &[b'a'; 9_000]), ("half", &copy[..copy.len() / 2])]
    {
        std::fs::write(shop.dir().join(name), bytes).unwrap();
    }
    for name in ["empty", "prose", "half", "missing", "tidegate.db-history"] {
        let (is_done, said) = run(shop.dir(), &format!("restore {name}"));
        assert!(!is_done && said.contains(&format!("cannot restore {name} ")), "{said}");
    }
    shop.restart().await;
    assert_eq!(rules(&shop).await, ["new", "old"]);
}

#[tokio::test]
async fn a_new_database_is_announced_once() {
    let mut app = TestApp::start().await;
    app.restart().await;
    let path = app.database().canonicalize().unwrap();
    let announcement = format!("started a new, empty database at {}", path.display());
    assert_eq!(app.log().matches(&announcement).count(), 1, "{}", app.log());
}

#[tokio::test]
async fn a_short_first_password_stops_only_the_start_that_would_use_it() {
    let dir = TempDir::new().unwrap();
    let mut serve = tidegate();
    serve.args(["serve", "--listen", "127.0.0.1:0"]).current_dir(&dir);
    let output = serve.env("TIDEGATE_ADMIN_PASSWORD", "a").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(said, "error: TIDEGATE_ADMIN_PASSWORD must be 8 to 1,024 characters\n");

    let mut first = TestApp::start_in(dir, |_| {}).await;
    assert!(first.log().contains("started a new, empty database"));
    first.terminate().await;
    let later = TestApp::start_with(|serve| {
        serve.arg("--database").arg(first.database()).env("TIDEGATE_ADMIN_PASSWORD", "a");
    });
    assert_eq!(column(&later.await.get("/users").await.ok()["users"], "name"), ["admin"]);
}
