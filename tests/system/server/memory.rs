//! What requests can make a real console hold, as the kernel counts it.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tidegate_shared::protocol::ToConsole;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::support::accounts::add_token;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::{Page, Visitor};
use crate::support::{Answer, PATIENCE, TOKEN, TestApp, client, text, wait_for};

/// A test's build is slow, and these requests queue.
const LONG: std::time::Duration = PATIENCE.saturating_mul(10);

/// An allocation that takes it past 512 MiB aborts it.
async fn capped_shop() -> Shop {
    // The allocator would reserve a gigabyte before there is a process to cap.
    let app = TestApp::start_with(|serve| _ = serve.env("MIMALLOC_ARENA_RESERVE", "32MiB")).await;
    let cap = Some((512 << 20, 512 << 20));
    rlimit::prlimit(app.pid() as i32, rlimit::Resource::DATA, cap, None).unwrap();
    Shop::on(app).await
}

fn status_mib(shop: &Shop, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", shop.pid())).unwrap();
    let kib = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<u64>().unwrap() >> 10
}

/// The program's own code is left out, since a test's build has several times as much.
#[track_caller]
fn assert_peak_under(shop: &Shop, mib: u64) {
    let peak = status_mib(shop, "VmHWM:") - status_mib(shop, "RssFile:");
    eprintln!("The console's peak was {peak} MiB.");
    assert!(peak < mib, "it took {peak} MiB");
}

fn items(count: usize) -> String {
    format!("[{}]", vec![r#"{"a":1}"#; count].join(","))
}

/// 4.6 MiB of small objects: as rules, within one rule, and as the values of valid rules.
fn files() -> [String; 3] {
    let action = format!(r#"{{"action":{{"kind":"value","value":{}}},"#, items(8_000));
    let rule =
        |number| named(&format!("r{number}"), blocking("a")).to_string().replacen('{', &action, 1);
    let valid = Vec::from_iter((0..75).map(|number| format!(r#"{{"rule":{}}}"#, rule(number))));
    [
        items(600_000),
        format!(r#"[{{"rule":{}}}]"#, items(600_000)),
        format!("[{}]", valid.join(",")),
    ]
    .map(|rules| format!(r#"{{"version":1,"rules":{rules}}}"#))
}

async fn post(shop: &Shop, token: &str, path: &str, body: &str) -> Answer {
    let request = client().post(format!("{}/api/v1/apps/shop/{path}", shop.url)).timeout(LONG);
    Answer::to(request.bearer_auth(token).body(body.to_owned())).await
}

async fn viewer(shop: &Shop) -> String {
    text(&add_token(shop, "viewer", &Value::Null).await["token"])
}

async fn large_logins(shop: &Shop) {
    let form = bytes::Bytes::from(format!("name=admin&password={}", "x".repeat(2_000_000)));
    let (client, url) = (client(), format!("{}/login", shop.url));
    let login = || client.post(&url).header("content-type", "application/x-www-form-urlencoded");
    for answer in join_all((0..200).map(|_| login().body(form.clone()).timeout(LONG).send())).await
    {
        assert_eq!(answer.unwrap().status(), 413);
    }
}

/// Their export takes 7 MiB.
async fn add_large_rules(shop: &Shop) {
    let rule = |number| {
        let mut rule = named(&format!("rule-{number}"), blocking("place"));
        rule["action"] = json!({"kind": "value", "value": "x".repeat(60_000)});
        json!({"rule": rule})
    };
    let file = json!({"version": 1, "rules": Vec::from_iter((0..120).map(rule))});
    post(shop, TOKEN, "apply", &file.to_string()).await.ok();
}

/// Asks, and reads no more than the status.
async fn stall(shop: &Shop, path: &str) -> (String, tokio::net::TcpStream) {
    let (socket, mut line) = (TcpSocket::new_v4().unwrap(), [0; 12]);
    socket.set_recv_buffer_size(4_096).unwrap();
    let mut stream = socket.connect(shop.address().parse().unwrap()).await.unwrap();
    let head =
        format!("GET /api/v1{path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    stream.read_exact(&mut line).await.unwrap();
    (String::from_utf8_lossy(&line[9..]).into_owned(), stream)
}

/// Compiled, its paths take 100 MiB.
fn wild_file(threshold: u64) -> String {
    let targets = vec![json!({"path": "/*".repeat(64)}); 100];
    let entry = |number| {
        json!({"rule": {"name": format!("rule-{number}"), "type": "web", "targets": targets,
                        "limits": [{"kind": "rate", "threshold": threshold}]}})
    };
    json!({"version": 1, "rules": Vec::from_iter((0..64).map(entry))}).to_string()
}

#[tokio::test]
async fn diffs_applies_and_undos_hold_no_rule_in_its_compiled_form() {
    let (shop, [old, new]) = (Shop::start().await, [1, 2].map(wild_file));
    post(&shop, TOKEN, "apply", &old).await.ok();
    let (diff, apply) =
        tokio::join!(post(&shop, TOKEN, "diff", &new), post(&shop, TOKEN, "apply", &new));
    assert_eq!((diff.status, apply.ok()["rules"][63]["verb"].as_str()), (200, Some("change")));
    let event = &shop.get("/apps/shop/audit?limit=1").await.ok()["events"][0]["id"];
    let undone = post(&shop, TOKEN, &format!("audit/{event}/undo"), "").await.ok();
    assert_eq!(undone["rules"].as_array().unwrap().len(), 64);
    assert_peak_under(&shop, 150);
}

#[tokio::test]
async fn pages_of_history_hold_one_parsed_event_at_a_time_and_show_excerpts() {
    let shop = Shop::start().await;
    let rule = |number: usize| {
        // Parsed, it takes over 2 MiB.
        let mut value = vec![json!(0); 30_000];
        value[15_000] = format!("Version {number}.").into();
        let mut rule = blocking("place");
        rule["action"] = json!({"kind": "value", "value": value});
        rule
    };
    let mut stored = shop.add(rule(0)).await;
    for number in 1..=25 {
        stored = shop.submit(&stored, rule(number)).await.ok();
    }
    let visitor = Visitor::log_in(&shop).await;
    for path in ["/apps/shop/history", &path(&stored, "")] {
        let page = Page::from(visitor.request(Method::GET, path).timeout(LONG)).await;
        page.assert_says("Version 20.");
        assert!(page.html.len() < 300_000, "{}", page.html.len());
    }
    // Each of these fills a piece of the answer by itself.
    let list = shop.request(Method::GET, "/apps/shop/audit?limit=3").timeout(LONG);
    let list = Answer::to(list).await.ok();
    assert_eq!(list["events"][2]["after"]["rule"]["action"]["value"][15_000], "Version 23.");
    assert_eq!((&list["next"], &list["events"][3]), (&list["events"][2]["id"], &Value::Null));
    assert_peak_under(&shop, 150);
}

#[tokio::test]
async fn a_viewers_diff_of_many_small_objects_takes_under_150_mib() {
    let shop = capped_shop().await;
    // As `ulimit -v` does, which also counts addresses that are only reserved.
    let cap = Some((512 << 20, 512 << 20));
    rlimit::prlimit(shop.pid() as i32, rlimit::Resource::AS, cap, None).unwrap();
    let viewer = viewer(&shop).await;
    for (file, fault) in files().iter().zip(["600,000 items", "100,000 keys", "200,000 keys"]) {
        let answer = post(&shop, &viewer, "diff", file).await;
        assert!(text(&answer.json["error"]["message"]).contains(fault), "{answer:?}");
    }
    assert_peak_under(&shop, 150);
}

#[tokio::test]
async fn large_logins_and_bodies_of_many_values_take_under_150_mib() {
    let shop = capped_shop().await;
    large_logins(&shop).await;
    let values = format!("[{}0]", "[0],".repeat(150_000));
    let answer = post(&shop, TOKEN, "rules", &format!(r#"{{"rule":{values}}}"#)).await;
    assert_eq!(answer.error(), (413, "too_large", ""));
    let form = [("action.kind", "value"), ("action.value", &values), ("do", "check")];
    assert_eq!(Visitor::log_in(&shop).await.post("/apps/shop/rules/new", &form).await.status, 413);
    assert_peak_under(&shop, 150);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn listing_machines_never_holds_all_of_their_rules() {
    let shop = capped_shop().await;
    let rule = |number| json!({"rule": named(&format!("{number:0>128}"), blocking("place"))});
    let file = json!({"version": 1, "rules": Vec::from_iter((0..1_000).map(rule))});
    post(&shop, TOKEN, "apply", &file.to_string()).await.ok();
    for number in 0..100 {
        let mut agent = Scripted::open(&shop, "shop", &shop.agent_token).await.unwrap();
        agent.send(ToConsole::Hello(hello(&format!("web-{number:03}"), "1"))).await;
        agent.apply().await;
        agent.ping().await;
        tokio::spawn(async move { agent.stall().await });
    }
    // From here on, the kernel counts the peak anew.
    std::fs::write(format!("/proc/{}/clear_refs", shop.pid()), "5").unwrap();
    let [before, code] = ["RssAnon:", "RssFile:"].map(|field| status_mib(&shop, field));
    let request = shop.request(Method::GET, "/apps/shop/machines?q=web").timeout(LONG);
    let list = Answer::to(request).await.ok();
    assert_eq!((&list["total"], &list["machines"][99]["name"]), (&json!(100), &json!("web-099")));
    assert_eq!(list["machines"][99]["rules"].as_array().unwrap().len(), 1_000);
    // The answer alone is 20 MiB. The kernel may have dropped pages of code since the peak.
    let peak = status_mib(&shop, "VmHWM:") - code.max(status_mib(&shop, "RssFile:"));
    eprintln!("The console went from {before} to {peak} MiB.");
    assert!(peak < before + 15, "it went from {before} to {peak} MiB");
}

#[tokio::test]
async fn clients_that_stop_reading_hold_little_and_keep_out_neither_pages_nor_writes() {
    let shop = capped_shop().await;
    add_large_rules(&shop).await;
    let (visitor, mut stalled) = (Visitor::log_in(&shop).await, Vec::new());
    loop {
        let (status, stream) = stall(&shop, "/apps/shop/export").await;
        stalled.push(stream);
        if status == "503" {
            break;
        }
        assert!(status == "200" && stalled.len() < 20, "{status}, and {} are held", stalled.len());
    }
    assert_eq!(visitor.get("/apps/shop").await.status, 200);
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    drop(stalled);
    let export = async || Some(shop.get("/apps/shop/export").await).filter(|it| it.status == 200);
    assert_eq!(wait_for("room", export).await.json["rules"].as_array().unwrap().len(), 120);
}

#[tokio::test]
async fn a_diff_that_finds_no_room_is_told_to_come_again_while_an_apply_goes_ahead() {
    let shop = Shop::start().await;
    let mut largest = tokio::net::TcpStream::connect(shop.address()).await.unwrap();
    let head = format!(
        "POST /api/v1/apps/shop/diff HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        16 << 20
    );
    largest.write_all(head.as_bytes()).await.unwrap();
    // It is told to go on once it has its room.
    largest.read_exact(&mut [0; 25]).await.unwrap();

    let file = json!({"version": 1, "rules": [{"rule": blocking("place")}]}).to_string();
    post(&shop, TOKEN, "apply", &file).await.ok();
    let padded = format!("{file}{}", " ".repeat(8 << 20));
    assert_eq!(post(&shop, TOKEN, "diff", &padded).await.error(), (503, "overloaded", ""));
    drop(largest);
    assert_eq!(post(&shop, TOKEN, "diff", &file).await.ok()["changes"], false);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_mix_of_the_heaviest_requests_takes_under_512_mib() {
    // A cap would also count the stack of each thread that the moment happens to need.
    let shop = Shop::start().await;
    add_large_rules(&shop).await;
    let (viewer, files) = (viewer(&shop).await, files());
    let yaml = format!("version: 1\nrules:\n{}", "- a: 1\n".repeat(100_000));
    let call = format!(r#"{{"a":{}}}"#, items(90_000));
    let mut posts = vec![(&*viewer, "diff", &yaml), (TOKEN, "apply", &files[0])];
    posts.extend(files.iter().map(|file| (&*viewer, "diff", file)));
    posts.extend([(&*viewer, "explain", &call), (TOKEN, "rules", &call)].repeat(8));
    let posts = posts.into_iter().map(|(token, path, body)| post(&shop, token, path, body));
    let paths = ["/apps/shop/export", "/apps/shop/rules", "/apps/shop/audit?limit=1000"].repeat(4);
    let gets = paths.iter().map(|path| stall(&shop, path));
    let (posts, gets, ()) = tokio::join!(join_all(posts), join_all(gets), large_logins(&shop));
    // On a slow machine, the last in a queue are told to come again.
    assert!(posts.iter().all(|answer| matches!(answer.status, 422 | 503)), "{posts:?}");
    assert!(posts.iter().any(|answer| answer.status == 422));
    assert!(gets.iter().all(|(status, _)| status == "200" || status == "503"));
    assert_peak_under(&shop, 512);
}
