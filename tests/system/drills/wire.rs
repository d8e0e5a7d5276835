//! A relay between an agent and the console, which goes wrong on cue.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::wait_for;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Connections end, and so does each new one.
    Cut,
    /// A connection ends half way through the console's next message.
    Torn,
    /// Bytes wait this long, both ways.
    Delayed(Duration),
    /// Connections stay open, but carry nothing in these directions.
    Stalled { to_agent: bool, to_console: bool },
}

pub struct Wire {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    fault: watch::Sender<Option<Fault>>,
    /// How often the present fault has met traffic.
    bites: AtomicU64,
}

impl Wire {
    pub async fn to(console: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (state, console) = (Arc::<State>::default(), console.to_owned());
        let wire = Self { url, state: state.clone() };
        tokio::spawn(async move {
            while let Ok((agent, _)) = listener.accept().await {
                tokio::spawn(state.clone().relay(agent, console.clone()));
            }
        });
        wire
    }

    pub fn suffer(&self, fault: Fault) {
        self.state.bites.store(0, Relaxed);
        self.state.fault.send_replace(Some(fault));
    }

    /// Waits until the fault has met traffic.
    pub async fn bitten(&self) {
        let has_bitten = async || (self.state.bites.load(Relaxed) > 0).then_some(());
        wait_for("the fault to meet traffic", has_bitten).await;
    }

    pub fn mend(&self) {
        self.state.fault.send_replace(None);
    }
}

impl State {
    async fn relay(self: Arc<Self>, mut agent: TcpStream, console: String) -> io::Result<()> {
        let (mut console, mut fault) = (TcpStream::connect(console).await?, self.fault.subscribe());
        agent.set_nodelay(true).and(console.set_nodelay(true))?;
        let ((from_agent, to_agent), (from_console, to_console)) = (agent.split(), console.split());
        tokio::select! {
            biased;
            _ = fault.wait_for(|it| *it == Some(Fault::Cut)) => {
                self.bites.fetch_add(1, Relaxed);
                Ok(())
            }
            ended = self.carry(from_agent, to_console, false) => ended,
            ended = self.carry(from_console, to_agent, true) => ended,
        }
    }

    async fn carry(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        is_to_agent: bool,
    ) -> io::Result<()> {
        let (mut buffer, mut faults) = (vec![0; 64 << 10], self.fault.subscribe());
        loop {
            let length = from.read(&mut buffer).await?;
            let fault = *faults.borrow_and_update();
            match fault {
                Some(Fault::Torn) if is_to_agent => {
                    self.bites.fetch_add(1, Relaxed);
                    return to.write_all(&buffer[..length / 2]).await;
                }
                Some(Fault::Delayed(delay)) => {
                    self.bites.fetch_add(1, Relaxed);
                    tokio::time::sleep(delay).await;
                }
                Some(Fault::Stalled { to_agent, to_console })
                    if if is_to_agent { to_agent } else { to_console } =>
                {
                    self.bites.fetch_add(1, Relaxed);
                    let _ = faults.changed().await;
                }
                _ => {}
            }
            if length == 0 {
                return Ok(());
            }
            to.write_all(&buffer[..length]).await?;
        }
    }
}
