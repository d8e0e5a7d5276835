//! Nothing that restarts or returns brings back a count or a ban from before a reset.

use serde_json::{Value, json};

use super::{ANN, DAY, reset};
use crate::interop::redis::Redis;
use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::wait_for;

const BUDGET: usize = 12;

struct Site {
    shop: Shop,
    store: Option<Redis>,
    stored: Value,
}

impl Site {
    async fn start(scope: &str, store: Option<Redis>) -> Self {
        let shop = Shop::start().await;
        let rule = json!({"name": "plan", "type": "web", "targets": [{"path": "/api"}],
            "limits": [{"kind": "rate", "threshold": BUDGET, "period_ms": DAY, "ban_ms": DAY,
                        "scope": scope, "per": {"key": "query.key"}}]});
        Self { stored: shop.add(rule).await, shop, store }
    }

    /// Starts a machine, which keeps its state directory.
    async fn boot(&self, name: &str) -> Sidecar {
        let Self { shop, store, .. } = self;
        let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), name).await;
        command.args(["--cluster-timeout-ms", "5000"]);
        command.envs(store.as_ref().map(|it| ("TIDEGATE_CLUSTER_STORE", it.url())));
        Sidecar::start(&mut command, &shop.dir().join(format!("{name}.log"))).await
    }

    async fn join(&self, name: &str) -> Sidecar {
        let sidecar = self.boot(name).await;
        self.shop.in_sync(name).await;
        sidecar
    }

    /// Waits until every machine is heard, and the rows have these `used`, with no ban.
    async fn until_ann_has_used(&self, wanted: &[usize]) {
        let route = path(&self.stored, "/keys/lookup");
        wait_for(&format!("{wanted:?} to be used"), async || {
            let found = self.shop.post(&route, json!({"value": ANN})).await.json;
            let rows = found["limits"].as_array().filter(|_| found["missing"].is_null())?;
            assert!(rows.iter().all(|row| row["banned_until"].is_null()), "{found}");
            rows.iter().map(|row| &row["used"]).eq(wanted).then_some(())
        })
        .await;
    }
}

async fn passes(sidecar: &Sidecar, key: &str) -> bool {
    sidecar.status(&format!("/api?key={key}")).await == 200
}

/// Calls until it is refused, and so banned.
async fn drain(sidecar: &Sidecar, key: &str) -> usize {
    let mut admitted = 0;
    while passes(sidecar, key).await {
        admitted += 1;
    }
    admitted
}

/// Bans two customers on three machines, and resets one of them while the third is stopped. Then
/// one machine stops and one is killed, and both start again while the console is down. Returns
/// the three, after one call of that customer's to each.
async fn reset_and_restart_everything(site: &mut Site) -> [Sidecar; 3] {
    let mut fleet = [site.join("web-1").await, site.join("web-2").await, site.join("web-3").await];
    for sidecar in &fleet {
        drain(sidecar, ANN).await;
        drain(sidecar, "bob").await;
    }
    let [clean, killed, away] = &mut fleet;
    // Stopping puts the old counts and bans on their disks.
    for (sidecar, name) in [(&mut *killed, "web-2"), (&mut *away, "web-3")] {
        sidecar.terminate().await;
        site.shop.offline(name).await;
    }
    *killed = site.join("web-2").await;
    assert!(!passes(killed, ANN).await);

    let delivery = reset(&site.shop, &site.stored, ANN).await.ok()["delivery"].take();
    assert_eq!(delivery, json!({"web-1": "applied", "web-2": "applied", "web-3": "offline"}));
    killed.kill();
    assert!(passes(clean, ANN).await);
    clean.terminate().await;
    site.shop.terminate().await;

    (*clean, *killed) = (site.boot("web-1").await, site.boot("web-2").await);
    assert!(passes(killed, ANN).await);
    assert!(!passes(clean, "bob").await && !passes(killed, "bob").await);

    site.shop.restart().await;
    *away = site.join("web-3").await;
    assert!(passes(away, ANN).await);
    fleet
}

#[tokio::test]
async fn a_reset_of_a_limit_on_each_machine_holds_through_restarts_and_returns() {
    let mut site = Site::start("machine", None).await;
    let fleet = reset_and_restart_everything(&mut site).await;
    site.until_ann_has_used(&[1, 1, 1]).await;
    for sidecar in &fleet {
        assert_eq!([drain(sidecar, ANN).await, drain(sidecar, "bob").await], [BUDGET - 1, 0]);
    }
}

/// The keeper dies, and the machines tell the next one all that they know.
async fn assert_holds_with_the_keeper(store: Option<Redis>) {
    let mut site = Site::start("cluster", store).await;
    let fleet = reset_and_restart_everything(&mut site).await;
    site.until_ann_has_used(&[3]).await;
    // A machine recalls the total that it last heard.
    assert!(passes(&fleet[0], ANN).await);
    match &mut site.store {
        Some(store) => store.restart().await,
        None => site.shop.restart().await,
    }
    site.until_ann_has_used(&[4]).await;
    for sidecar in &fleet {
        assert!(passes(sidecar, ANN).await && !passes(sidecar, "bob").await);
    }
    site.until_ann_has_used(&[7]).await;
}

#[tokio::test]
async fn a_reset_holds_through_restarts_and_returns_with_the_console_as_the_keeper() {
    assert_holds_with_the_keeper(None).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reset_holds_through_restarts_and_returns_with_redis_as_the_keeper() {
    assert_holds_with_the_keeper(Some(Redis::start().await)).await;
}
