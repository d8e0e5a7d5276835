//! A Redis or Valkey server, or a cluster of them, as the keeper.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisError,
    RedisResult, Script, ScriptInvocation, ServerErrorKind,
};
use tidegate_shared::protocol::cluster::{Reply, Request};

use crate::StartError;

/// The script's keys, in its order. Their names share a hash tag, and so a node.
const KEYS: [&str; 6] = ["pool", "heard", "names", "budgets", "ends", "pauses"];
/// It includes looking up the name, which takes 5 seconds if the first name server is down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// After this, the server may be back at another address, or behind a dead connection.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct RedisKeeper {
    /// For messages. It has no password.
    pub(super) name: String,
    app: String,
    machine: String,
    address: ConnectionInfo,
    script: Script,
    /// Made when it is first needed, by whoever waits for it, and dropped when it fails.
    shared: Mutex<Option<SharedConnection>>,
}

type SharedConnection = Shared<BoxFuture<'static, RedisResult<RedisConnection>>>;

#[derive(Clone)]
enum RedisConnection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl RedisKeeper {
    pub fn new(url: &str, app: &str, machine: &str) -> Result<Self, StartError> {
        // The URL may hold a password, so the message leaves it out.
        let address = url.trim().into_connection_info().map_err(|_| {
            let fix = "needs a URL such as redis://127.0.0.1:6379 or rediss://:PASSWORD@HOST:6379";
            StartError::new("cluster-store", fix)
        })?;
        Ok(Self {
            name: format!("the cluster store at {}", address.addr()),
            app: app.to_owned(),
            machine: machine.to_owned(),
            address: address.set_tcp_settings(TcpSettings::default().set_nodelay(true)),
            script: Script::new(include_str!("keeper.lua")),
            shared: Mutex::default(),
        })
    }

    pub(super) async fn ask(&self, request: &Request) -> Result<Reply, String> {
        let mut call = self.script.prepare_invoke();
        for key in KEYS {
            call.key(format!("tidegate:1:{{{}:{}}}:{key}", self.app, request.pool));
        }
        call.arg(&self.machine).arg(serde_json::to_vec(request).map_err(|it| it.to_string())?);
        let reply = match self.run(&call).await {
            Err(error) if is_moved(&error) => self.run(&call).await,
            reply => reply,
        };
        let reply = reply.map_err(|error| self.explain(&error))?;
        serde_json::from_str(&reply).map_err(|_| format!("{} gave a malformed answer", self.name))
    }

    async fn run(&self, call: &ScriptInvocation<'_>) -> RedisResult<String> {
        let shared = self.shared.lock().get_or_insert_with(|| self.to_server()).clone();
        let replace = |next| {
            let mut current = self.shared.lock();
            if current.as_ref().is_some_and(|current| current.ptr_eq(&shared)) {
                *current = next;
            }
        };
        match shared.clone().await.inspect_err(|_| replace(None))? {
            // It finds its way around failed nodes by itself, even if the one named is gone.
            RedisConnection::Cluster(mut cluster) => call.invoke_async(&mut cluster).await,
            RedisConnection::Server(mut server) => (call.invoke_async(&mut server).await)
                .inspect_err(|error| replace(is_moved(error).then(|| self.to_cluster()))),
        }
    }

    fn to_server(&self) -> SharedConnection {
        let address = self.address.clone();
        let connect = async move {
            let mut server = connect(&Client::open(address)?).await?;
            // Without a password, a command as long as ours is only a protocol error.
            match redis::cmd("PING").exec_async(&mut server).await {
                Err(error) if error.code() == Some("NOAUTH") => Err(error),
                _ => Ok(RedisConnection::Server(server)),
            }
        };
        connect.boxed().shared()
    }

    /// Its one retry follows a redirection.
    fn to_cluster(&self) -> SharedConnection {
        let builder = ClusterClient::builder([self.address.clone()])
            .tcp_settings(self.address.tcp_settings().clone())
            .connection_timeout(CONNECT_TIMEOUT)
            .response_timeout(ANSWER_TIMEOUT)
            .retries(1);
        let connect = async move {
            Ok(RedisConnection::Cluster(builder.build()?.get_async_connection().await?))
        };
        connect.boxed().shared()
    }

    fn explain(&self, error: &RedisError) -> String {
        let what = match (error.kind(), error.code()) {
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
        };
        format!("{} {what}", self.name)
    }
}

pub(crate) async fn connect(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(ANSWER_TIMEOUT));
    client.get_multiplexed_async_connection_with_config(&config).await
}

fn is_moved(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Server(ServerErrorKind::Moved | ServerErrorKind::Ask))
}
