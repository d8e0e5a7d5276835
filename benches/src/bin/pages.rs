//! How long the console's pages take with 1,000 machines and 1,000 rules in one app, beside the
//! same pages with 10 of each, and whether serving them holds up a push.
//!
//! Every machine is a WebSocket agent that applies snapshots and sends statistics each second, and a
//! flood is going on. It needs `ulimit -n` of 2,048 or more.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tidegate_benches::machine::{self, Fleet};
use tidegate_benches::{APP, Console, PASSWORD, ROUNDS, Spread, TOKEN};

/// Each page's title, and its path. `RULE` stands for a busy rule with a canary on 10% of machines,
/// and `UNDO` for that of a recent change.
const PAGES: &[(&str, &str)] = &[
    ("Apps", "/"),
    ("Rules", "/apps/shop"),
    ("Rules, last page", "/apps/shop?page=20"),
    ("Rules, searched", "/apps/shop?q=route+enabled"),
    ("A rule", "RULE"),
    ("A rule, its machines searched", "RULE?machines_q=zone%3Deast"),
    ("Editor", "RULE/edit"),
    ("A new rule for the flood", "/apps/shop/rules/new?busy=clients&name=10.0.0.0"),
    ("Confirming all machines", "RULE/change?do=disable-all"),
    ("Confirming a selector", "RULE/change?do=disable-selected&labels=zone%3Deast&percent=50"),
    ("Machines", "/apps/shop/machines"),
    ("Machines, searched", "/apps/shop/machines?q=zone%3Deast"),
    ("A machine", "/apps/shop/machine?name=web-0000"),
    ("Traffic", "/apps/shop/traffic"),
    ("The app's charts", "/apps/shop/charts?last=300"),
    ("Behaviours", "/apps/shop/behaviors"),
    ("History", "/apps/shop/history"),
    ("Confirming an Undo", "UNDO"),
    ("API, all rules", "/api/v1/apps/shop/rules"),
    ("API, 10 machines with their rules", "/api/v1/apps/shop/machines?limit=10"),
];

/// A console whose app has `size` rules and as many connected machines.
struct Site {
    agents: Fleet,
    console: Console,
    cookie: String,
    rules: Vec<Value>,
    undo: String,
}

#[tokio::main]
async fn main() {
    let mut sites = [Site::start(1_000).await, Site::start(10).await];
    println!("Milliseconds: the median of {ROUNDS} rounds, and the range of their middle half.\n");
    println!("| Page | 1,000 machines and rules | KiB | 10 machines and rules | KiB |");
    println!("|---|---|---|---|---|");
    let mut cells = Vec::from_iter(PAGES.iter().flat_map(|page| [(page.1, 0), (page.1, 1)]));
    let mut samples = BTreeMap::<_, (Vec<f64>, usize)>::new();
    for _ in 0..ROUNDS {
        fastrand::shuffle(&mut cells);
        for &(path, site) in &cells {
            let start = Instant::now();
            let bytes = sites[site].get(path).await.len();
            let (times, size) = samples.entry((path, site)).or_default();
            times.push(start.elapsed().as_secs_f64() * 1e3);
            *size = bytes.div_ceil(1024);
        }
    }
    for (title, path) in PAGES {
        let [large, small] = [0, 1].map(|site| {
            let (times, size) = &samples[&(*path, site)];
            format!("{} | {size}", Spread::of(times.iter().copied()))
        });
        println!("| {title} | {large} | {small} |");
    }

    println!(
        "\n| A canary to one machine, until it is applied | 1,000 machines and rules | 10 machines and rules |"
    );
    println!("|---|---|---|");
    for (title, is_busy) in
        [("With no page open", false), ("While two users load pages without pause", true)]
    {
        let (large, small) =
            (sites[0].time_pushes(is_busy).await, sites[1].time_pushes(is_busy).await);
        println!("| {title} | {large} | {small} |");
    }
    for site in &mut sites {
        let ended = site.agents.try_join_next();
        assert!(
            ended.is_none(),
            "an agent lost its connection, so the figures are void: {ended:?}"
        );
    }
}

impl Site {
    async fn start(size: usize) -> Self {
        let (console, mut rules) = (Console::start().await, Vec::new());
        for number in 0..size {
            rules.push(console.enable(rule(number, 100)).await);
        }
        let (stats, sent) = tokio::sync::watch::channel(machine::stats(&rules, 0));
        let agents = machine::fleet(&console.url, &console.agent_token, size, Some(sent)).await;
        let (cookie, undo) = (log_in(&console).await, String::new());
        let mut site = Self { agents, cookie, console, rules, undo };
        let history = site.get("/apps/shop/history").await;
        site.undo = history.split('"').find(|it| it.ends_with("/undo")).unwrap().to_owned();
        site.push_canary(0, json!({"percent": 10})).await;
        // A calm stretch and then a flood, until each machine's share of memory is full.
        tokio::time::sleep(Duration::from_secs(20)).await;
        stats.send_replace(machine::stats(&site.rules, 200));
        tokio::time::sleep(Duration::from_secs(20)).await;
        assert!(site.get("/apps/shop/traffic").await.contains("Limit this client"));
        let fleet = site.get("/api/v1/apps/shop").await;
        assert_eq!(serde_json::from_str::<Value>(&fleet).unwrap()["online"], size);
        site
    }

    fn path_of(&self, number: usize) -> String {
        format!("/apps/{APP}/rules/{}", self.rules[number]["id"].as_str().unwrap())
    }

    async fn get(&self, path: &str) -> String {
        let path = path.replace("RULE", &self.path_of(0)).replace("UNDO", &self.undo);
        let url = format!("{}{path}", self.console.url);
        let request = self.console.http.get(&url).header("cookie", &self.cookie);
        let request = if path.starts_with("/api") { request.bearer_auth(TOKEN) } else { request };
        let response = request.send().await.unwrap();
        assert!(
            response.status().is_success() && response.url().as_str() == url,
            "{url}: {response:?}"
        );
        response.text().await.unwrap()
    }

    async fn push_canary(&self, number: usize, machines: Value) -> Value {
        let revision = &self.rules[number]["revision"];
        let body = json!({"rule": rule(number, 50), "revision": revision, "machines": machines});
        let url = format!("{}/api/v1{}/canary", self.console.url, self.path_of(number));
        let response = self.console.http.put(url).bearer_auth(TOKEN).json(&body).send().await;
        response.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    async fn time_pushes(&self, is_busy: bool) -> Spread {
        let browse = async |first: usize| {
            for (_, path) in PAGES.iter().cycle().skip(first) {
                self.get(path).await;
            }
        };
        let push = async {
            let mut times = Vec::new();
            for _ in 0..ROUNDS {
                // Spreads the pushes over the pages, and over the agents' second.
                tokio::time::sleep(Duration::from_millis(fastrand::u64(50..250))).await;
                let start = Instant::now();
                let pushed = self.push_canary(1, json!([machine::name(0)])).await;
                times.push(start.elapsed().as_secs_f64() * 1e3);
                assert_eq!(pushed["delivery"][machine::name(0)], "applied");
            }
            Spread::of(times)
        };
        tokio::select! {
            times = push => times,
            _ = async { tokio::join!(browse(0), browse(PAGES.len() / 2)) }, if is_busy => unreachable!(),
        }
    }
}

async fn log_in(console: &Console) -> String {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let login = client.build().unwrap().post(format!("{}/login", console.url));
    let answer = login.form(&[("name", "admin"), ("password", PASSWORD)]).send().await.unwrap();
    answer.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

fn rule(number: usize, threshold: u64) -> Value {
    json!({"name": format!("rule-{number:04}"), "type": "web", "targets": [{"path": format!("/route/{number}")}],
           "limits": [{"kind": "rate", "threshold": threshold}]})
}
