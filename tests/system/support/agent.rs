//! Real agents, and a network between them and the console that a test can cut.

use tidegate_agent::Guard;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::shop::Shop;

/// An agent of the shop. Dropping it stops it.
pub struct Agent(Guard);

/// A TCP relay to the console.
pub struct Cable {
    url: String,
    plugged: watch::Sender<bool>,
}

impl Agent {
    pub fn of(guard: Guard) -> Self {
        Self(guard)
    }

    /// Starts an agent without waiting for it. A machine keeps its state directory.
    pub fn start(shop: &Shop, url: &str, machine: &str) -> Self {
        let builder = Guard::builder().console(url).app("shop").token(&shop.agent_token);
        // Exact counts need the keeper's answer, however busy this computer is.
        let builder = builder.cluster_timeout(std::time::Duration::from_secs(5));
        Self(builder.machine(machine).state_dir(shop.dir().join(machine)).start().unwrap())
    }

    pub async fn join(shop: &Shop, machine: &str) -> Self {
        let agent = Self::start(shop, &shop.url, machine);
        shop.in_sync(machine).await;
        agent
    }

    /// Joins with the label `zone`.
    pub async fn join_in(shop: &Shop, machine: &str, zone: &str) -> Self {
        let builder = Guard::builder().console(&shop.url).app("shop").token(&shop.agent_token);
        let agent = Self(builder.machine(machine).label("zone", zone).start().unwrap());
        shop.in_sync(machine).await;
        agent
    }

    pub async fn join_by_cable(shop: &Shop, machine: &str) -> (Self, Cable) {
        let cable = Cable::to(shop.address().to_owned()).await;
        let agent = Self::start(shop, &cable.url, machine);
        shop.in_sync(machine).await;
        (agent, cable)
    }

    /// Whether it refuses a call to this method of `Orders`.
    pub fn refuses(&self, method: &str) -> bool {
        self.0.method("Orders", method).try_enter().is_err()
    }

    /// Whether it admits a call to `Orders.place` by this user, which may wait.
    pub async fn admits(&self, user: &str) -> bool {
        self.0.method("Orders", "place").call().caller(user).enter().await.is_ok()
    }
}

impl Cable {
    async fn to(console: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (plugged, state) = watch::channel(true);
        tokio::spawn(async move {
            while let Ok((mut agent, _)) = listener.accept().await {
                let (console, mut state) = (console.clone(), state.clone());
                let relay = async move {
                    let mut console = TcpStream::connect(console).await?;
                    tokio::io::copy_bidirectional(&mut agent, &mut console).await
                };
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = state.wait_for(|plugged| !plugged) => {}
                        _ = relay => {}
                    }
                });
            }
        });
        Self { url, plugged }
    }

    pub async fn unplug(&self, shop: &Shop, machine: &str) {
        self.plugged.send_replace(false);
        shop.offline(machine).await;
    }

    pub fn reconnect(&self) {
        self.plugged.send_replace(true);
    }

    /// Returns the machine's entry in the API, once it has caught up.
    pub async fn plug_in(&self, shop: &Shop, machine: &str) -> serde_json::Value {
        self.reconnect();
        shop.in_sync(machine).await
    }
}
