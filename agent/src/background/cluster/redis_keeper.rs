//! A Redis or Valkey server, or a cluster of them, as the keeper.

mod connection;

use std::collections::BTreeMap;
use std::time::Duration;

use connection::Connection;
pub(crate) use connection::connect;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, try_join_all};
use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{ConnectionInfo, IntoConnectionInfo, Script, ScriptInvocation};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_shared::keeper::process_name;
use tidegate_shared::protocol::Hello;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::protocol::lookup::{Peek, Peeked};
use tokio::time::timeout;

use crate::StartError;

/// The script's keys, in its order. Their names share a hash tag, and so a node.
const KEYS: [&str; 9] =
    ["pool", "heard", "names", "budgets", "ends", "pauses", "joined", "arrivals", "overflow"];

/// Someone waits for a lookup.
const PEEK_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct RedisKeeper {
    /// For messages. It has no password.
    pub(super) name: String,
    app: String,
    process: String,
    addresses: Vec<ConnectionInfo>,
    script: Script,
    /// Made when it is first needed, by whoever waits for it, and dropped when it fails.
    shared: Mutex<Option<SharedConnection>>,
}

type SharedConnection = Shared<BoxFuture<'static, Result<Connection, String>>>;

impl RedisKeeper {
    /// Each of `lists` is one URL, or several with commas between them.
    pub fn new(lists: &[String], app: &str, hello: &Hello) -> Result<Self, StartError> {
        let urls = lists.iter().flat_map(|list| split(list));
        let addresses = urls.map(|url| parse(&url)).collect::<Result<Vec<_>, _>>()?;
        let access = |address: &ConnectionInfo| {
            let (login, is_tls) = (address.redis_settings(), connection::is_tls(address));
            (login.username().map(str::to_owned), login.password().map(str::to_owned), is_tls)
        };
        if addresses.windows(2).any(|pair| access(&pair[0]) != access(&pair[1])) {
            let fix = "needs the same scheme, user and password in each URL";
            return Err(StartError::new("cluster-store", fix));
        }
        let hosts = Vec::from_iter(addresses.iter().map(|address| address.addr().to_string()));
        Ok(Self {
            name: format!("the cluster store at {}", hosts.join(", ")),
            app: app.to_owned(),
            process: process_name(&hello.machine, &hello.process),
            addresses,
            script: Script::new(include_str!("keeper.lua")),
            shared: Mutex::default(),
        })
    }

    pub(super) async fn ask(&self, request: &Request) -> Result<Reply, String> {
        self.call(&request.pool, request).await
    }

    pub(super) async fn peek(&self, budgets: &[Peek]) -> Result<Vec<Peeked>, String> {
        let peeks = budgets.iter().map(|peek| self.call(&peek.pool, peek));
        let late = |_| format!("{} does not answer in time", self.name);
        timeout(PEEK_TIMEOUT, try_join_all(peeks)).await.map_err(late)?
    }

    /// The script tells a request from a peek by its fields.
    async fn call<T: DeserializeOwned>(
        &self,
        pool: &str,
        request: &impl Serialize,
    ) -> Result<T, String> {
        let mut call = self.script.prepare_invoke();
        let keys = KEYS.map(|key| format!("tidegate:1:{{{}:{pool}}}:{key}", self.app));
        call.key(&keys[..]).arg(&self.process);
        call.arg(serde_json::to_vec(request).map_err(|it| it.to_string())?);
        let reply =
            self.run(&call, &keys[0]).await.map_err(|why| format!("{} {why}", self.name))?;
        serde_json::from_str(&reply).map_err(|_| format!("{} gave a malformed answer", self.name))
    }

    /// Stores these ids by their rules' names. Given none, it returns all that the store has.
    pub(super) async fn rule_ids(
        &self,
        ids: &BTreeMap<&str, &str>,
    ) -> Result<BTreeMap<String, String>, String> {
        let script = Script::new(include_str!("rule_ids.lua"));
        let key = format!("tidegate:1:{{{}:rules}}:ids", self.app);
        let mut call = script.key(&key);
        for (name, id) in ids {
            call.arg(name).arg(id);
        }
        serde_json::from_str(&self.run(&call, &key).await?).map_err(|it| it.to_string())
    }

    async fn run(&self, call: &ScriptInvocation<'_>, key: &str) -> Result<String, String> {
        let open = || Connection::open(self.addresses.clone()).boxed().shared();
        let shared = self.shared.lock().get_or_insert_with(open).clone();
        let close = || drop(self.shared.lock().take_if(|current| current.ptr_eq(&shared)));
        let mut connection = shared.clone().await.inspect_err(|_| close())?;
        let reply = connection.run(call, key).await;
        // A cluster's connection mends itself, and knows of nodes that no URL names.
        if reply.is_err() && matches!(connection, Connection::Server(_)) {
            close();
        }
        reply
    }
}

/// A password may hold a comma, so only one before a scheme starts the next URL.
fn split(list: &str) -> Vec<String> {
    let mut urls: Vec<String> = Vec::new();
    for part in list.split(',') {
        match urls.last_mut() {
            Some(url) if !part.contains("://") => url.extend([",", part]),
            _ => urls.push(part.to_owned()),
        }
    }
    urls
}

fn parse(url: &str) -> Result<ConnectionInfo, StartError> {
    // The URL may hold a password, so the message leaves it out.
    let address = url.trim().into_connection_info().map_err(|_| {
        let fix = "needs a URL such as redis://127.0.0.1:6379 or rediss://:PASSWORD@HOST:6379, or \
                   several whole URLs with commas between them";
        StartError::new("cluster-store", fix)
    })?;
    Ok(address.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}
