//! A connection to a store: one server, or a Redis Cluster. Errors are words that follow its name.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo};
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ErrorKind, RedisConnectionInfo,
    RedisError, RedisResult, ScriptInvocation, Value,
};

/// It includes looking up the name, which takes 5 seconds if the first name server is down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// After this, the server may be back at another address, or behind a dead connection.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const IS_SENTINEL: &str = "is a Redis Sentinel, which keeps no data; give --cluster-store an address \
                           that always leads to the primary, or nodes of a Redis Cluster";
const IS_NO_CLUSTER: &str = "is no Redis Cluster, and separate servers would each grant the whole \
                             budget; give --cluster-store one address";

#[derive(Clone)]
pub(super) enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    /// The first server to answer says what kind of store it is.
    pub async fn open(addresses: Vec<ConnectionInfo>) -> Result<Self, String> {
        let greetings = addresses.iter().map(|address| greet(address).boxed());
        let (server, mode) = select_ok(greetings).await?.0;
        match mode.as_str() {
            "sentinel" => Err(IS_SENTINEL.to_owned()),
            "cluster" => Self::to_cluster(addresses).await.map_err(|it| explain(&it)),
            _ if addresses.len() > 1 => Err(IS_NO_CLUSTER.to_owned()),
            _ => Ok(Self::Server(server)),
        }
    }

    /// Runs a script, of whose keys `key` is one.
    pub async fn run(&mut self, call: &ScriptInvocation<'_>, key: &str) -> Result<String, String> {
        let reply = match self {
            Self::Server(server) => call.invoke_async(server).await,
            Self::Cluster(cluster) => {
                let reply = call.invoke_async(cluster).await;
                // The client looks for a key's new owner only when a connection breaks or a node
                // redirects it. A host that has vanished does neither, so the other nodes are asked.
                if reply.as_ref().is_err_and(RedisError::is_timeout) {
                    let all = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllNodes, None));
                    let exists = redis::cmd("EXISTS").arg(key).clone();
                    let _redirected = cluster.route_command(exists, all).await;
                }
                reply
            }
        };
        reply.map_err(|error| explain(&error))
    }

    /// Its one retry follows a redirection.
    async fn to_cluster(addresses: Vec<ConnectionInfo>) -> RedisResult<Self> {
        let builder = ClusterClient::builder(addresses)
            .tcp_settings(TcpSettings::default().set_nodelay(true))
            .connection_timeout(CONNECT_TIMEOUT)
            .response_timeout(ANSWER_TIMEOUT)
            .retries(1);
        Ok(Self::Cluster(builder.build()?.get_async_connection().await?))
    }
}

pub(crate) async fn connect(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(ANSWER_TIMEOUT));
    client.get_multiplexed_async_connection_with_config(&config).await
}

pub(super) fn is_tls(address: &ConnectionInfo) -> bool {
    matches!(address.addr(), ConnectionAddr::TcpTls { .. })
}

async fn greet(address: &ConnectionInfo) -> Result<(MultiplexedConnection, String), String> {
    let error = match hello(address.clone()).await {
        Err(error) if !error.is_io_error() => error,
        greeted => return greeted.map_err(|error| explain(&error)),
    };
    // A Sentinel seldom has the password or the databases of the servers that it watches.
    match hello(address.clone().set_redis_settings(RedisConnectionInfo::default())).await {
        Ok((_, mode)) if mode == "sentinel" => Err(IS_SENTINEL.to_owned()),
        _ => Err(explain(&error)),
    }
}

/// Connects, and asks for the server's mode. A proxy that does not know the command has none.
async fn hello(address: ConnectionInfo) -> RedisResult<(MultiplexedConnection, String)> {
    let mut server = connect(&Client::open(address)?).await?;
    let facts = redis::cmd("HELLO").arg(2).query_async(&mut server).await;
    let mut facts: HashMap<String, Value> = match facts {
        Err(error) if error.code() == Some("ERR") => HashMap::new(),
        facts => facts?,
    };
    let mode = facts.remove("mode").and_then(|mode| redis::from_redis_value(mode).ok());
    Ok((server, mode.unwrap_or_default()))
}

fn explain(error: &RedisError) -> String {
    match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => {
            "refuses the password in --cluster-store".to_owned()
        }
        (_, Some("NOAUTH")) => {
            "needs a password; give --cluster-store as redis://:PASSWORD@HOST:PORT".to_owned()
        }
        (ErrorKind::Parse, _) => "does not speak like Redis; check --cluster-store".to_owned(),
        _ if error.is_connection_refusal() => {
            "refuses connections; check that it runs, and --cluster-store".to_owned()
        }
        _ if error.is_io_error() => format!("cannot be reached ({error})"),
        _ => format!("cannot keep the budget ({error})"),
    }
}
