//! How long a submit to one app takes while another gets a file of 10,000 rules, and while 1,000
//! machines join that other app all at once. A submit includes the answer of its app's one agent,
//! and a join lasts until the machine has all of its rules.
//!
//! The machines are a process of their own, at the lowest priority, since real ones take no CPU from
//! the console. It needs `ulimit -n` above 1,200. An argument sets the number of rounds.

use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use tidegate_agent::Guard;
use tidegate_benches::{APP, Console, Process, Spread, TOKEN, machine, table};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::task::JoinSet;

const RULES: usize = 10_000;
const MACHINES: usize = 1_000;
/// The first two bytes of a WebSocket frame whose length follows in eight more.
const LONG_TEXT_FRAME: u16 = 0x817f;
const READ_BYTES: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(10);

/// Each case's title, whether there is an apply, and how many machines join.
const CASES: [(&str, bool, usize); 4] = [
    ("Alone", false, 0),
    ("During the apply", true, 0),
    ("While 1,000 machines join", false, MACHINES),
    ("During both", true, MACHINES),
];

#[tokio::main]
async fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [role, url, token] = &arguments[..]
        && role == "fleet"
    {
        return be_a_fleet(url, token).await;
    }
    let rounds = arguments.first().map_or(5, |rounds| rounds.parse().unwrap());
    table(&["Milliseconds", "Submit, median", "Submit, worst", "Join, median", "Join, worst"]);
    for (title, applies, machines) in CASES {
        let (mut submits, mut joins) = (Vec::new(), Vec::new());
        for round in 0..rounds {
            // Spread over the apply, so that the machines meet each part of it in some round.
            let part = round as f64 / rounds as f64;
            let (more_submits, more_joins) = measure(applies, machines, part).await;
            submits.extend(more_submits);
            joins.extend(more_joins);
        }
        println!("| {title} | {} | {} |", median_and_worst(submits), median_and_worst(joins));
    }
}

/// The milliseconds of each submit and each join, on a new console. The machines come once `part`
/// of an apply's usual time has passed.
async fn measure(applies: bool, machines: usize, part: f64) -> (Vec<f64>, Vec<f64>) {
    let console = Console::start().await;
    let blog = console.post("/apps", json!({"name": "blog"})).await;
    let guard = Guard::builder().console(&console.url).app("blog");
    let guard = guard.token(blog["agent_token"].as_str().unwrap()).start().unwrap();
    while !guard.holds_rules() {
        tokio::time::sleep(PAUSE).await;
    }
    let mut stored = console.post("/apps/blog/rules", json!({"rule": rule(0, 1)})).await;
    let (first, second, started) = (file(100), file(200), Instant::now());
    apply(&console, first).await;
    let delay = started.elapsed().mul_f64(part);

    // It outlives the submits, since waiting for a process to end would count against them.
    let mut fleet = None;
    let join = async {
        if machines == 0 {
            return Vec::new();
        }
        tokio::time::sleep(delay).await;
        let mut command = Command::new("nice");
        command.args(["-n", "19"]).arg(std::env::current_exe().unwrap());
        command.args(["fleet", &console.url, &console.agent_token]);
        let fleet = fleet.insert(Process::start(&mut command));
        serde_json::from_str(&fleet.logged("joined in ").await).unwrap()
    };
    let work = async {
        match applies {
            true => apply(&console, second).await,
            false => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    };
    let is_over = std::cell::Cell::new(false);
    let disturb = async {
        let (joins, ()) = tokio::join!(join, work);
        is_over.set(true);
        joins
    };
    let submit = async {
        let mut times = Vec::new();
        while !is_over.get() {
            let route = format!("/apps/blog/rules/{}", stored["id"].as_str().unwrap());
            let edit = json!({"rule": rule(0, times.len() + 2), "revision": stored["revision"]});
            let started = Instant::now();
            stored = console.send(Method::PUT, &route, edit).await;
            times.push(milliseconds(started));
            tokio::time::sleep(PAUSE).await;
        }
        times
    };
    tokio::join!(submit, disturb)
}

/// The answer is not parsed, which would hold up the submits on this side.
async fn apply(console: &Console, file: String) {
    let request = console.http.post(format!("{}/api/v1/apps/{APP}/apply", console.url));
    let answer = request.bearer_auth(TOKEN).body(file).send().await.unwrap();
    let mut answer = answer.error_for_status().unwrap();
    while answer.chunk().await.unwrap().is_some() {}
}

/// Each machine discards its rules as they come, since keeping a thousand copies would load the
/// computer that the console is measured on.
async fn be_a_fleet(url: &str, token: &str) {
    let mut fleet = JoinSet::new();
    for number in 0..MACHINES {
        let (url, token) = (url.to_owned(), token.to_owned());
        fleet.spawn(async move {
            let started = Instant::now();
            let mut socket = machine::connect(&url, &token, number).await;
            let mut bytes = BufReader::with_capacity(READ_BYTES, socket.get_mut());
            assert_eq!(bytes.read_u16().await.unwrap(), LONG_TEXT_FRAME);
            let length = bytes.read_u64().await.unwrap();
            let read = tokio::io::copy_buf(&mut bytes.take(length), &mut tokio::io::sink()).await;
            assert_eq!(read.unwrap(), length);
            // It goes on reading, as an agent would, or the next push would fill the kernel's buffers.
            tokio::spawn(async move {
                let mut bytes = BufReader::with_capacity(READ_BYTES, socket.get_mut());
                tokio::io::copy_buf(&mut bytes, &mut tokio::io::sink()).await
            });
            milliseconds(started)
        });
    }
    eprintln!("joined in {}", json!(fleet.join_all().await));
}

fn rule(number: usize, threshold: usize) -> Value {
    json!({
        "name": format!("route-{number}"),
        "type": "web",
        "targets": [{"path": format!("/routes/{number}/**"), "methods": ["GET", "POST"]}],
        "limits": [{"kind": "rate", "threshold": threshold}],
    })
}

fn file(threshold: usize) -> String {
    let rules = (0..RULES).map(|number| json!({"enabled": true, "rule": rule(number, threshold)}));
    json!({"version": 1, "rules": Value::from_iter(rules)}).to_string()
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}

fn median_and_worst(samples: Vec<f64>) -> String {
    let Some(worst) = samples.iter().copied().reduce(f64::max) else { return " | ".to_owned() };
    format!("{:.1} | {worst:.0}", Spread::of(samples).median)
}
