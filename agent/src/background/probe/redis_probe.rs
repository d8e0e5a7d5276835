//! Measures how full a Redis server is.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Client, InfoDict, RedisError};
use tokio::time::sleep;

use crate::background::cluster::redis_keeper::connect;
use crate::logging::log;
use crate::state::core::Core;
use crate::{StartError, clock};

const PAUSE: Duration = Duration::from_millis(500);

pub(super) struct RedisProbe {
    name: String,
    client: Client,
}

impl RedisProbe {
    pub fn new((name, url): &(String, String)) -> Result<Self, StartError> {
        // The URL may hold a password, so the message leaves it out.
        let why = format!("{name} needs a URL such as redis://127.0.0.1:6379");
        let client = Client::open(url.as_str()).map_err(|_| StartError::new("store", why))?;
        Ok(Self { name: name.clone(), client })
    }

    pub async fn watch(&self, core: &Core) {
        core.notices.faults.lock().stores.insert(self.name.clone(), None);
        let mut connection = None;
        loop {
            let fullness = self.fullness(&mut connection).await;
            let reading = fullness.as_ref().ok().copied();
            core.engine.load().host().record_store(&self.name, reading, clock::now());
            let fault = fullness.err().map(|why| format!("the store {} {why}", self.name));
            let earlier =
                core.notices.faults.lock().stores.insert(self.name.clone(), fault.clone());
            if let (Some(fault), None) = (fault, earlier.flatten()) {
                log!(warn, "{fault}; storage limits on it admit every call");
            }
            sleep(PAUSE).await;
        }
    }

    /// The connection is kept only after it has answered.
    async fn fullness(&self, kept: &mut Option<MultiplexedConnection>) -> Result<f64, String> {
        let failed = |error: RedisError| match error.is_timeout() {
            true => "does not answer".to_owned(),
            false => format!("cannot be read: {error}"),
        };
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => connect(&self.client).await.map_err(failed)?,
        };
        let mut ask = async |section| {
            redis::cmd("INFO").arg(section).query_async::<InfoDict>(&mut connection).await
        };
        let memory = ask("memory").await.map_err(failed)?;
        let policy = memory.get::<String>("maxmemory_policy").unwrap_or_default();
        // A `volatile` policy evicts only keys that expire. Without any, the server does fill up.
        let evicts = match policy.split('-').next() {
            Some("allkeys") => true,
            Some("volatile") => has_expiring_keys(&ask("keyspace").await.map_err(failed)?),
            _ => false,
        };
        *kept = Some(connection);
        match (memory.get::<u64>("used_memory"), memory.get::<u64>("maxmemory")) {
            (_, Some(1..)) if evicts => Err(format!(
                "evicts keys to make room (maxmemory-policy {policy}), so it never fills up"
            )),
            (Some(used), Some(most @ 1..)) => Ok(100.0 * used as f64 / most as f64),
            _ => Err("has no maxmemory".to_owned()),
        }
    }
}

/// Each database has a line such as `db0:keys=5,expires=2,avg_ttl=900`.
fn has_expiring_keys(keyspace: &InfoDict) -> bool {
    let mut databases = keyspace.keys().filter_map(|name| keyspace.get::<String>(name));
    databases.any(|counts| !counts.split(',').any(|count| count == "expires=0"))
}
