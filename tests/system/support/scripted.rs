//! An agent that does only what a test tells it to.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tidegate_shared::protocol::{
    Body, Canary, Hello, PUSH_PATH, Report, ToAgent, ToConsole, VERSION,
};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

use super::shop::Shop;
use super::{PATIENCE, TestApp};

pub struct Scripted {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    /// What [`Scripted::report`] sends.
    pub state: Report,
    /// The first second that the console asked for, if the hello had an uptime.
    pub resumes_at: Option<u32>,
}

pub fn hello(machine: &str, process: &str) -> Hello {
    let (machine, process) = (machine.to_owned(), process.to_owned());
    Hello { protocol: VERSION, machine, process, ..Hello::default() }
}

impl Scripted {
    /// Opens the push channel, or returns the HTTP status of the refusal.
    pub async fn open(console: &TestApp, app: &str, token: &str) -> Result<Self, u16> {
        let url = format!("ws://{}{PUSH_PATH}/{app}", console.address());
        let mut request = url.into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        match connect_async(request).await {
            Ok((socket, _)) => Ok(Self { socket, state: Report::default(), resumes_at: None }),
            Err(Error::Http(response)) => Err(response.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    /// Connects to the shop, applies the first snapshot, and waits until the console knows.
    pub async fn join(shop: &Shop, hello: Hello) -> Self {
        let mut agent = Self::open(shop, "shop", &shop.agent_token).await.unwrap();
        let (machine, is_numbered) = (hello.machine.clone(), hello.uptime_ms.is_some());
        agent.send(ToConsole::Hello(hello)).await;
        if is_numbered && let Ok(ToAgent::Resume { second }) = agent.next().await {
            agent.resumes_at = Some(second);
        }
        agent.apply().await;
        shop.in_sync(&machine).await;
        agent
    }

    pub async fn send(&mut self, message: ToConsole) {
        self.send_text(&serde_json::to_string(&message).unwrap()).await;
    }

    pub async fn send_text(&mut self, text: &str) {
        self.socket.send(Message::text(text)).await.unwrap();
    }

    /// Sends one frame a byte at a time, spread over `span`, as a slow link would.
    pub async fn trickle(&mut self, message: ToConsole, span: Duration) {
        let json = serde_json::to_vec(&message).unwrap();
        let mut frame = Frame::message(json, OpCode::Data(Data::Text), true);
        frame.header_mut().mask = Some([0; 4]);
        let mut bytes = Vec::new();
        frame.format(&mut bytes).unwrap();
        let mut pace = tokio::time::interval(span / bytes.len() as u32);
        for byte in bytes {
            pace.tick().await;
            self.socket.get_mut().write_u8(byte).await.unwrap();
        }
    }

    pub async fn report(&mut self) {
        self.send(ToConsole::Report(self.state.clone())).await;
    }

    /// Reads the next snapshot, and reports it.
    pub async fn apply(&mut self) -> Body {
        let ToAgent::Body(body) = self.next().await.unwrap() else { panic!("expected a body") };
        let ToAgent::Snapshot(part) = self.next().await.unwrap() else { panic!("expected a part") };
        assert_eq!(part.id, body.id);
        self.state.snapshot = Some(part.id);
        self.report().await;
        body
    }

    pub async fn canary(&mut self) -> Canary {
        match self.next().await.unwrap() {
            ToAgent::Canary(canary) => canary,
            other => panic!("expected a canary, and got {other:?}"),
        }
    }

    /// Waits for the console to end the connection, and returns the reason that it gave.
    pub async fn closed(mut self) -> String {
        self.next().await.expect_err("expected the connection to end")
    }

    /// Pings, and returns the messages that come before the answer.
    pub async fn ping(&mut self) -> Vec<ToAgent> {
        self.socket.send(Message::Ping("anyone?".into())).await.unwrap();
        let mut before = Vec::new();
        loop {
            let message = tokio::time::timeout(PATIENCE, self.socket.next()).await;
            match message.expect("no pong came").unwrap().unwrap() {
                Message::Pong(echo) if echo == "anyone?" => return before,
                Message::Text(text) => before.push(serde_json::from_str(&text).unwrap()),
                _ => {}
            }
        }
    }

    /// Reads nothing, but pings, so that the console sees it as alive. This never returns.
    pub async fn stall(&mut self) {
        loop {
            self.socket.send(Message::Ping(Default::default())).await.unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn next(&mut self) -> Result<ToAgent, String> {
        let read = async {
            loop {
                match self.socket.next().await {
                    Some(Ok(Message::Text(text))) => {
                        return Ok(serde_json::from_str(&text).unwrap());
                    }
                    Some(Ok(Message::Close(Some(frame)))) => return Err(frame.reason.to_string()),
                    Some(Ok(_)) => {}
                    Some(Err(_)) | None => return Err(String::new()),
                }
            }
        };
        tokio::time::timeout(PATIENCE, read).await.expect("the console sent nothing")
    }
}
