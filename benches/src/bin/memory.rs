//! The console's peak memory under its heaviest requests, and whether reads hold up the switch.
//!
//! Each row has a console of its own. It needs Linux, and `ulimit -n` of 2,048 or more. An argument
//! sets the number of machines and of rules, which is 1,000 by default.

use std::time::Instant;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tidegate_benches::{APP, Console, ROUNDS, Spread, TOKEN, machine, number_after};

/// A request's method, path and body.
type Call = (Method, String, String);

#[tokio::main]
async fn main() {
    let size = std::env::args().nth(1).map_or(1_000, |size| size.parse().unwrap());
    let post = |path: &str, body: &str| (Method::POST, api(path), body.to_owned());
    let get = |path: &str| (Method::GET, api(path), String::new());
    let objects = file(&vec![r#"{"a":1}"#; 600_000].join(","));
    let yaml = format!("version: 1\nrules:\n{}", "- a: 1\n".repeat(660_000));
    let [largest, other] = [100, 200].map(largest_file);
    let stored = || vec![post("apply", &largest)];
    let login = (Method::POST, "/login".to_owned(), format!("password={}", "x".repeat(2_000_000)));
    let mix = [
        vec![post("diff", &objects); 4],
        vec![post("diff", &yaml); 2],
        vec![post("diff", &largest); 2],
        vec![post("apply", &objects); 4],
        vec![login.clone(); 200],
        vec![get("machines"); 4],
        vec![get("export?format=yaml"); 16],
        vec![get("audit?limit=1000"); 16],
    ];

    println!("| Requests, all at once | MiB before | Peak MiB | Statuses |\n|---|---|---|---|");
    for (title, fleet, first, calls) in [
        ("A diff of 4.6 MiB of `{\"a\":1}`", 0, vec![], vec![post("diff", &objects)]),
        ("The same as YAML", 0, vec![], vec![post("diff", &yaml)]),
        ("A diff of 10,000 valid rules in 15 MiB", 0, vec![], vec![post("diff", &largest)]),
        ("An apply of those", 0, vec![], vec![post("apply", &largest)]),
        (
            "A diff, and an apply that replaces each of those",
            0,
            stored(),
            vec![post("diff", &other), post("apply", &other), get("export")],
        ),
        (
            "An undo of that apply, its preview and a diff",
            0,
            [stored(), vec![post("apply", &other)]].concat(),
            vec![post("audit/LATEST/undo", ""), get("audit/LATEST/undo"), post("diff", &largest)],
        ),
        ("200 logins of 2 MB", 0, vec![], vec![login; 200]),
        ("`GET /machines` of the fleet", size, vec![], vec![get("machines")]),
        ("248 diffs, applies, logins, lists and exports", size, vec![], mix.concat()),
    ] {
        let console = Console::start().await;
        console.enable_all((0..fleet).map(|number| rule(number, 0))).await;
        let mut agents = machine::fleet(&console.url, &console.agent_token, fleet, None).await;
        for call in first {
            assert_eq!(send(&console, call).await, 200);
        }
        let trail = format!("/apps/{APP}/audit?limit=1");
        let latest = console.send(Method::GET, &trail, json!({})).await["events"][0]["id"].take();
        let calls = calls.into_iter().map(|(method, path, body): Call| {
            (method, path.replace("LATEST", &latest.to_string()), body)
        });
        let proc = format!("/proc/{}", console.process.child.id());
        // From here on, the kernel counts the peak anew.
        std::fs::write(format!("{proc}/clear_refs"), "5").unwrap();
        let before = console.process.resident_kib() / 1024.0;
        let mut statuses = join_all(calls.map(|call| send(&console, call))).await;
        let status = std::fs::read_to_string(format!("{proc}/status")).unwrap();
        let peak = number_after("VmHWM:", &status).unwrap() / 1024.0;
        statuses.sort_unstable();
        statuses.dedup();
        println!("| {title} | {before:.0} | {peak:.0} | {statuses:?} |");
        assert!(agents.try_join_next().is_none(), "an agent lost its connection");
    }
    time_the_switch(size).await;
}

async fn time_the_switch(size: usize) {
    let console = Console::start().await;
    for threshold in 0..50 {
        console.enable_all((0..size).map(|number| rule(number, threshold))).await;
    }
    println!("\n| The switch, with {} events in the trail | Milliseconds |\n|---|---|", size * 50);
    for (title, searchers) in [("Alone", 0), ("During 16 searches of the trail", 16)] {
        let search = async |_| loop {
            let call = (Method::GET, api("audit?q=nowhere"), String::new());
            assert_eq!(send(&console, call).await, 200);
        };
        let switch = async {
            let mut times = Vec::new();
            for state in ["off", "on"].iter().cycle().take(ROUNDS) {
                tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(50..250))).await;
                let (start, route) = (Instant::now(), format!("/apps/{APP}/switch"));
                console.send(Method::PUT, &route, json!({"state": state})).await;
                times.push(start.elapsed().as_secs_f64() * 1e3);
            }
            Spread::of(times)
        };
        tokio::select! {
            times = switch => println!("| {title} | {times} |"),
            _ = join_all((0..searchers).map(search)), if searchers > 0 => unreachable!(),
        }
    }
}

/// Reads the whole answer, and keeps only its status.
async fn send(console: &Console, (method, path, body): Call) -> u16 {
    let request = console.http.request(method, format!("{}{path}", console.url)).bearer_auth(TOKEN);
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let mut response = request.body(body).send().await.unwrap();
    while response.chunk().await.unwrap().is_some() {}
    response.status().as_u16()
}

fn api(path: &str) -> String {
    format!("/api/v1/apps/{APP}/{path}")
}

fn file(rules: &str) -> String {
    format!(r#"{{"version":1,"rules":[{rules}]}}"#)
}

/// Near the limits of a file's rules, bytes and values, all three.
fn largest_file(threshold: u64) -> String {
    let entry = |number| {
        let mut rule = rule(number, threshold);
        let values = Vec::from_iter((0..120).map(|value| format!("{number:04}-{value:03}")));
        rule["targets"][0]["conditions"] = json!([{"key": "caller", "op": "in", "value": values}]);
        json!({"rule": rule}).to_string()
    };
    file(&Vec::from_iter((0..10_000).map(entry)).join(","))
}

fn rule(number: usize, threshold: u64) -> Value {
    json!({"name": format!("rule-{number:04}"), "type": "web", "targets": [{"path": format!("/route/{number}")}],
           "limits": [{"kind": "rate", "threshold": threshold}]})
}
