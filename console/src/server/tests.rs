//! What one write may hold up. The console runs in this process, so that a test can hold its locks.

use futures_util::{FutureExt, SinkExt, StreamExt, poll};
use serde_json::json;
use tempfile::TempDir;
use tidegate_shared::protocol::{Hello, PUSH_PATH, Switch, ToAgent, ToConsole, VERSION};
use tidegate_shared::rule::Rule;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::{WebSocketStream, client_async};

use super::*;
use crate::apps::commands::{self, RuleRef};
use crate::apps::queries;
use crate::fleet::Hub;
use crate::model::Access;

struct Running {
    server: Server,
    address: std::net::SocketAddr,
}

struct Agent(WebSocketStream<TcpStream>);

impl Running {
    async fn start(dir: &TempDir) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let settings = Settings {
            database: &dir.path().join("tidegate.db"),
            admin_password: None,
            admin_token: None,
            forget_after: Duration::from_secs(3_600),
            history_mb: 1,
            keep_events: None,
            transport: Transport::default(),
        };
        Self { server: Server::start(listener, settings).await.unwrap(), address }
    }

    /// With its agent token.
    async fn add(&self, app: &str) -> (Hub, String) {
        let apps = &self.server.console.apps;
        let token = apps.add("ana", app).await.unwrap().token;
        (apps.hub(app).unwrap(), token)
    }

    async fn join(&self, hub: &Hub, token: &str) -> Agent {
        let url = format!("ws://{}{PUSH_PATH}/{}", self.address, hub.name());
        let mut request = url.into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        let stream = TcpStream::connect(self.address).await.unwrap();
        let (mut socket, _) = client_async(request, stream).await.unwrap();
        let (machine, process) = ("web-1".to_owned(), "1".to_owned());
        let hello = Hello { protocol: VERSION, machine, process, ..Hello::default() };
        socket.send(Message::text(json!(ToConsole::Hello(hello)).to_string())).await.unwrap();
        Agent(socket)
    }
}

impl Agent {
    /// That of the next snapshot. None if the connection ends first.
    async fn switch(&mut self) -> Option<Switch> {
        loop {
            if let Message::Text(text) = soon(self.0.next()).await?.ok()?
                && let ToAgent::Body(body) = serde_json::from_str(&text).unwrap()
            {
                return Some(body.switch);
            }
        }
    }
}

/// Turns a wait that would never end into a failure.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work).await.expect("it was held up")
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

async fn submit(hub: &Hub) {
    let rule = json!({"name": "orders", "type": "web", "targets": [{"path": "/orders"}],
        "limits": [{"kind": "rate", "threshold": 1}]});
    let rule = Rule::from_json(&rule).unwrap();
    soon(commands::submit(hub, "ana", RuleRef::New, rule, false)).await.unwrap();
}

#[tokio::test]
async fn a_write_waits_for_its_own_app_only() {
    let dir = TempDir::new().unwrap();
    let console = Running::start(&dir).await;
    let ((shop, _), (blog, _)) = (console.add("shop").await, console.add("blog").await);
    let mut first = shop.edit("ana").await.unwrap();
    first.app.switch = Switch::Off;
    let mut second = Box::pin(submit(&shop));
    assert!(poll!(&mut second).is_pending());

    submit(&blog).await;
    first.commit().await.unwrap();
    second.await;
    assert_eq!((shop.app().switch, shop.app().rules.len()), (Switch::Off, 1));
}

#[tokio::test]
async fn the_switch_is_shown_and_set_while_searches_and_diffs_are_held() {
    let dir = TempDir::new().unwrap();
    let running = Running::start(&dir).await;
    let (console, (shop, _)) = (&running.server.console, running.add("shop").await);
    let password = running.server.generated_password.as_deref().unwrap();
    let session = console.sessions.log_in("admin", password, running.address.ip()).await.unwrap();
    let admin = console.sessions.user(&session).await.unwrap().unwrap();
    let token = console.accounts.add_api_token(&admin, "ci", Access::FULL).await.unwrap().token;
    let send = async |route: &str, length: usize, body: &str| {
        let mut socket = TcpStream::connect(running.address).await.unwrap();
        let request = format!(
            "{route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\
             Cookie: tidegate_session={session}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    };
    let status = async |mut socket: TcpStream| {
        let mut line = [0; 12];
        soon(socket.read_exact(&mut line)).await.unwrap();
        String::from_utf8_lossy(&line[9..]).into_owned()
    };

    let (readers, mut searches, mut uploads) =
        (console.database.occupy_readers().await, Vec::new(), Vec::new());
    for _ in 0..16 {
        searches.push(send("GET /api/v1/apps/shop/audit?q=orders", 0, "").await);
        searches.push(send("GET /apps/shop/history?q=orders", 0, "").await);
        uploads.push(send("POST /api/v1/apps/shop/diff", 16 << 20, "{").await);
    }
    let file = r#"{"version": 1, "rules": [], "behaviors": {"quiet": {"kind": "empty"}}}"#;
    for (route, body) in [
        ("GET /apps/shop/switch", ""),
        ("PUT /api/v1/apps/shop/switch", r#"{"state": "off"}"#),
        ("POST /api/v1/apps/shop/apply", file),
    ] {
        assert_eq!(status(send(route, body.len(), body).await).await, "200", "{route}");
    }
    assert_eq!((shop.app().switch, shop.app().behaviors.len()), (Switch::Off, 1));
    let applied = shop.app().version.to_string();
    soon(commands::undo(&shop, &console.database, "ana", &applied)).await.unwrap();
    assert!(shop.app().behaviors.is_empty());
    let rule = json!({"name": "front", "type": "web", "targets": [{"path": "/"}],
        "limits": [{"kind": "dependencies", "resources": ["gone"]}]});
    let rule = Rule::from_json(&rule).unwrap();
    let front = soon(commands::submit(&shop, "ana", RuleRef::New, rule, false)).await.unwrap();
    let (id, revision) = (&front.stored.id, &front.stored.revision);
    let back = commands::roll_back(&shop, &console.database, "ana", id, revision, Some(revision));
    soon(back).await.unwrap();
    for held in searches.iter().chain(&uploads) {
        assert!(held.try_read(&mut [0]).is_err(), "it was answered before the writes");
    }
    drop(readers);
    for search in searches {
        assert_eq!(status(search).await, "200");
    }
}

#[tokio::test]
async fn a_new_machine_waits_for_no_write_and_misses_none() {
    let dir = TempDir::new().unwrap();
    let console = Running::start(&dir).await;
    let database = &console.server.console.database;
    let ((shop, shops), (blog, blogs)) = (console.add("shop").await, console.add("blog").await);
    let writer = database.write_lock().await;
    let mut edit = shop.edit("ana").await.unwrap();
    edit.app.switch = Switch::Off;
    let commit = tokio::spawn(edit.commit());

    let mut own = console.join(&shop, &shops).await;
    let mut other = console.join(&blog, &blogs).await;
    assert_eq!([own.switch().await, other.switch().await], [Some(Switch::On); 2]);

    drop(writer);
    commit.await.unwrap().unwrap();
    assert_eq!(own.switch().await, Some(Switch::Off));
    let are_stored = async || database.apps().await.unwrap().iter().all(|(_, it)| it.len() == 1);
    eventually(are_stored).await;
}

#[tokio::test]
async fn one_app_s_job_queues_for_the_database_and_the_others_lock_nothing_meanwhile() {
    let dir = TempDir::new().unwrap();
    let console = Running::start(&dir).await;
    let mut apps = Vec::new();
    for name in ["a", "b", "c", "d"] {
        apps.push(console.add(name).await);
    }
    let writer = console.server.console.database.write_lock().await;
    for (hub, token) in &apps {
        assert!(console.join(hub, token).await.switch().await.is_some());
    }
    let locked = || apps.iter().filter(|(hub, _)| hub.edit("ana").now_or_never().is_none()).count();
    eventually(async || locked() > 0).await;
    assert_eq!(locked(), 1);
    drop(writer);
}

#[tokio::test]
async fn removing_an_app_ends_its_jobs_and_a_namesake_starts_clean() {
    let dir = TempDir::new().unwrap();
    let console = Running::start(&dir).await;
    let (old, token) = console.add("shop").await;
    submit(&old).await;
    let mut agent = console.join(&old, &token).await;
    assert!(agent.switch().await.is_some());
    soon(console.server.console.apps.remove("ana", "shop")).await.unwrap();
    assert_eq!(agent.switch().await, None);

    let (new, _) = console.add("shop").await;
    let late = commands::set_switch(&old, "ana", Switch::Off).await;
    assert!(matches!(late, Err(Error::NotFound { .. })), "{late:?}");
    // The state is freed with the last handle of its hub, and a job that still ran would hold one.
    let state = Arc::downgrade(&old.app());
    drop(old);
    eventually(async || state.upgrade().is_none()).await;

    let assert_clean = |hub: &Hub| {
        let app = queries::app(hub);
        assert_eq!((app.rules, app.machines, app.switch), (0, 0, Switch::On));
    };
    assert_clean(&new);
    drop(new);
    console.server.stop().await;
    assert_clean(&Running::start(&dir).await.server.console.apps.hub("shop").unwrap());
}
