//! A TCP relay that stands for a slow link.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

/// At most so many bytes pass at a time, and each time they are held up for so long.
pub type Pace = (usize, Duration);

pub const FULL_SPEED: Pace = (1 << 16, Duration::ZERO);

pub struct Relay {
    pub address: String,
    /// From the client to the server.
    pub up: Mutex<Pace>,
    pub down: Mutex<Pace>,
    connections: AtomicUsize,
}

impl Relay {
    pub async fn to(url: &str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Arc::new(Self {
            address: listener.local_addr().unwrap().to_string(),
            up: FULL_SPEED.into(),
            down: FULL_SPEED.into(),
            connections: 0.into(),
        });
        let (serving, url) = (relay.clone(), url.to_owned());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().join(client, super::connect(&url).await));
            }
        });
        relay
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    async fn join(self: Arc<Self>, mut client: TcpStream, mut server: TcpStream) {
        self.connections.fetch_add(1, SeqCst);
        let (client, server) = (client.split(), server.split());
        tokio::select! {
            () = pass(client.0, server.1, &self.up) => {}
            () = pass(server.0, client.1, &self.down) => {}
        }
    }
}

async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, pace: &Mutex<Pace>) {
    let mut buffer = vec![0; FULL_SPEED.0];
    while from.readable().await.is_ok() {
        let (most, delay) = *pace.lock();
        let Ok(read @ 1..) = from.read(&mut buffer[..most]).await else { return };
        tokio::time::sleep(delay).await;
        if to.write_all(&buffer[..read]).await.is_err() {
            return;
        }
    }
}
