//! `tidegate demo`: a console, three agents, a shop and its traffic, all in one process.

mod outcomes;
mod panel;
mod scenario;
mod shop;
mod traffic;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Parser};
use serde_json::Value;
use tidegate_agent::sidecar::{Options, Sidecar};
use tidegate_agent::signals::stop_signal;
use tidegate_shared::rule::Rule;

use self::panel::Panel;
use self::scenario::{MACHINES, Scenario};
use super::output::Result;
use super::serve::{listen, secret};
use crate::accounts::sessions::ADMIN;
use crate::apps::commands::{self, RuleRef};
use crate::server::{Server, Settings};

const APP: &str = "shop";

#[derive(Args)]
pub(crate) struct Demo {
    /// The console's address
    #[arg(long, env = "TIDEGATE_LISTEN", default_value = "127.0.0.1:8700", value_name = "ADDR")]
    listen: SocketAddr,
    /// When bots begin to flood a route that has no rule
    #[arg(long, env = "TIDEGATE_FLOOD_AFTER", default_value_t = 30, value_name = "SECONDS")]
    flood_after: u32,
    /// How many addresses the flood comes from
    #[arg(long, env = "TIDEGATE_FLOOD_CLIENTS", default_value_t = 250, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    flood_clients: u8,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let stop = stop_signal()?;
        let (password, token) =
            (secret("TIDEGATE_ADMIN_PASSWORD")?, secret("TIDEGATE_ADMIN_TOKEN")?);
        let dir = tempfile::tempdir()?;
        let listener = listen(self.listen).await?;
        let console = listener.local_addr()?;
        let settings = Settings {
            history_mb: crate::apps::history::DEFAULT_CAP_MB,
            keep_events: None,
            database: &dir.path().join("demo.db"),
            admin_password: password.as_deref(),
            admin_token: token.as_deref(),
            forget_after: crate::apps::jobs::absent::FORGET_AFTER,
            transport: crate::web::client_ip::Transport::default(),
        };
        let server = Server::start(listener, settings).await?;
        let agent_token = server.console.apps.add(ADMIN, APP).await?.token;
        for rule in serde_json::from_str::<Vec<Value>>(include_str!("demo/rules.json"))? {
            let (hub, rule) = (server.console.apps.hub(APP)?, Rule::from_json(&rule)?);
            commands::submit(&hub, ADMIN, RuleRef::New, rule, true).await?;
        }
        let scenario = Arc::new(Scenario::new(Duration::from_secs(self.flood_after.into())));
        let any_port = async || listen(([127, 0, 0, 1], 0).into()).await;
        let mut sidecars = Vec::new();
        for (machine, zone) in MACHINES {
            let shop = shop::open(any_port().await?, scenario.clone())?;
            sidecars.push(start_sidecar(console, &agent_token, machine, zone, shop).await?);
        }
        let proxies = Vec::from_iter(sidecars.iter().filter_map(|sidecar| sidecar.proxy));
        let customers = Arc::default();
        let traffic = traffic::start(&proxies, &scenario, &customers, self.flood_clients)?;
        let traffic_url = format!("http://{console}/apps/{APP}/traffic");
        let panel = Panel { scenario, customers, traffic_url: traffic_url.clone() };
        let panel = panel.open(any_port().await?)?;

        let password = server.generated_password.as_deref().unwrap_or("in TIDEGATE_ADMIN_PASSWORD");
        println!(
            "Tidegate's demo is running. It keeps nothing; Ctrl-C ends it.

  Console   http://{console}
  User      {ADMIN}
  Password  {password}
  Shop      http://{panel}

A shop runs behind three agents. Its page shows how many checkouts succeed, and lets you flood it
or take half of its workers away. In {flood_after} seconds a flood starts by itself, and checkouts fail.
The console then says what changed, and offers a rule that keeps them working:

  {traffic_url}

Meanwhile the client {greedy} searches far too much, and the payment provider fails for {outage}
seconds in every {cycle}. Meet the rule that allows 3 coupons in 10 seconds:

  curl -s -w '%{{http_code}}\\n' 'http://{proxy}/coupon?try=[1-5]'
",
            flood_after = self.flood_after,
            greedy = traffic::GREEDY_CLIENT,
            outage = shop::OUTAGE.end - shop::OUTAGE.start,
            cycle = shop::CYCLE_SECONDS,
            proxy = proxies[0],
        );
        stop.await;
        drop(traffic);
        futures_util::future::join_all(sidecars.into_iter().map(Sidecar::drain)).await;
        server.stop().await;
        Ok(())
    }
}

/// The traffic names its clients in `X-Forwarded-For`, so the agents trust loopback. The shop runs
/// in this process, so that is what they measure.
async fn start_sidecar(
    console: SocketAddr,
    token: &str,
    machine: &str,
    zone: &str,
    shop: SocketAddr,
) -> Result<Sidecar> {
    let line = format!(
        "tidegate-agent --console http://{console} --app {APP} --token={token} --machine {machine} \
         --label zone={zone} --listen 127.0.0.1:0 --upstream http://{shop} --workers 1 \
         --trusted-proxy 127.0.0.1 --watch-pid {}",
        std::process::id()
    );
    Ok(Sidecar::start(Options::try_parse_from(line.split(' '))?).await?)
}
