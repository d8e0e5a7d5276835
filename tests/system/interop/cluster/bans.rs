//! Failed logins and bans, for all machines together.

use super::{Fleet, MACHINES, Redis, Server, Shop, client, free_address, json, shared, wait_for};

impl Fleet {
    async fn log_in(&self, machine: usize, user: &str, password: &str) -> u16 {
        let url = format!("http://{}/login?user={user}&password={password}", self.proxies[machine]);
        self.client.get(url).send().await.unwrap().status().as_u16()
    }

    /// The statuses of so many logins at once, on each machine in turn.
    async fn rush(&self, user: &str, password: &str, logins: usize) -> Vec<u16> {
        let each = (0..logins).map(|it| self.log_in(it % self.proxies.len(), user, password));
        futures_util::future::join_all(each).await
    }
}

async fn assert_bans_everywhere(store: Option<&str>) {
    let address = free_address();
    let site = format!(
        "server {{ listen {address}; if ($arg_password = right) {{ return 200; }} return 401; }}"
    );
    let (shop, site) = (Shop::start().await, Server::nginx(&address, &site).await);
    let mut fleet =
        Fleet { shop, sidecars: Vec::new(), proxies: Vec::new(), client: client(), site };
    let mut rule = shared("login", 5, Some("query.user"));
    let limit = rule["limits"][0].as_object_mut().unwrap();
    limit.extend([("count_statuses".into(), json!([401])), ("ban_ms".into(), json!(86_400_000))]);
    fleet.shop.add(rule).await;
    for machine in MACHINES {
        fleet.add(machine, store).await;
    }

    assert_eq!(fleet.rush("office", "right", 60).await, [200; 60]);
    let guesses = fleet.rush("ann", "wrong", 60).await;
    assert_eq!([401, 429].map(|it| guesses.iter().filter(|own| **own == it).count()), [5, 55]);

    // The count would refuse for an hour, so only the ban can say a day.
    let is_banned = async |fleet: &Fleet, proxy: &str| {
        let url = format!("http://{proxy}/login?user=ann&password=right");
        let answer = fleet.client.get(url).send().await.unwrap();
        answer.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap() > 86_000
    };
    for proxy in &fleet.proxies {
        wait_for("the ban", async || is_banned(&fleet, proxy).await.then_some(())).await;
    }
    assert!(fleet.shop.terminate().await.success());
    (fleet.sidecars, fleet.proxies) = Default::default();
    fleet.shop.restart().await;
    fleet.add("web-4", store).await;
    assert!(is_banned(&fleet, &fleet.proxies[0]).await);
    assert_eq!(fleet.log_in(0, "office", "right").await, 200);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn five_failed_logins_ban_a_user_on_every_machine_with_the_console_as_keeper() {
    assert_bans_everywhere(None).await;
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn five_failed_logins_ban_a_user_on_every_machine_with_redis_as_keeper() {
    let redis = Redis::start().await;
    assert_bans_everywhere(Some(&redis.url())).await;
}
