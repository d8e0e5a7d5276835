//! Accepts connections, each into a slot of the budget or a spare one.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Cap, LogThrottle, Server, Slot, SlotGroup};

/// For handshakes that had begun when the port stopped taking new ones.
const LAST_HANDSHAKES: Duration = Duration::from_millis(10);

/// One port of a server.
pub struct Listener {
    server: Arc<Server>,
    name: &'static str,
    group: SlotGroup,
    spare_group: SlotGroup,
    complaints: LogThrottle,
    _task: TaskTrackerToken,
}

/// A connection on its way to the thread that will serve it.
pub struct Accepted {
    pub peer: SocketAddr,
    pub(super) stream: TcpStream,
    pub(super) server: Arc<Server>,
    pub(super) slot: Slot,
    /// Where its slot is, unless that is a spare one.
    pub(super) group: SlotGroup,
    pub(super) task: TaskTrackerToken,
}

impl Listener {
    /// `name` is for the log.
    pub fn new(server: &Arc<Server>, name: &'static str, cap: Cap) -> Self {
        let group = server.budget.add_group(cap);
        Self {
            server: server.clone(),
            name,
            group,
            spare_group: if cap.is_spare() { group } else { server.budget.add_group(Cap::Spare) },
            complaints: LogThrottle::default(),
            _task: server.tasks.token(),
        }
    }

    /// Runs until the server shuts its ports.
    pub async fn run(self, socket: TcpListener, hand_over: impl Fn(Accepted)) {
        // Accepted connections inherit it.
        let _best_effort = socket2::SockRef::from(&socket).set_tcp_nodelay(true);
        let closing = self.server.closing.clone();
        let last_moment = async {
            closing.cancelled().await;
            if ignore_new_handshakes(&socket).is_ok() {
                sleep(LAST_HANDSHAKES).await;
            }
        };
        let mut last_moment = Box::pin(last_moment);
        loop {
            let accepted = tokio::select! {
                biased;
                () = &mut last_moment => break,
                accepted = socket.accept() => accepted,
            };
            match accepted.and_then(|(stream, peer)| Ok((stream.into_std()?, peer))) {
                Ok((stream, peer)) => hand_over(self.assign_slot(stream, peer).await),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely something outside the budget has taken the last files.
                Err(error) => {
                    self.complain(error);
                    if !self.server.budget.evict_any() {
                        sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        }
        drop(last_moment);
        // Closing the port would reset those that the kernel has accepted, with their requests.
        let Ok(socket) = socket.into_std() else { return };
        let accept_the_rest = async {
            while let Ok((stream, peer)) = socket.accept() {
                if stream.set_nonblocking(true).is_ok() {
                    hand_over(self.assign_slot(stream, peer).await);
                }
            }
        };
        let _done_or_flooded = timeout(Duration::from_secs(1), accept_the_rest).await;
    }

    async fn assign_slot(&self, stream: TcpStream, peer: SocketAddr) -> Accepted {
        let server = self.server.clone();
        let slot = loop {
            if let Some(slot) = server.budget.try_slot(self.group) {
                break slot;
            }
            self.complain("it is at --max-connections, or at the budget of files or memory");
            match server.budget.try_slot(self.spare_group) {
                Some(slot) => break slot,
                None => sleep(Duration::from_millis(2)).await,
            }
        };
        Accepted { peer, stream, slot, group: self.group, task: server.tasks.token(), server }
    }

    fn complain(&self, why: impl std::fmt::Display) {
        if self.complaints.may_log() {
            tracing::warn!("the {} listener cannot take more connections: {why}", self.name);
        }
    }
}

/// Drops packets that have SYN and no ACK. Their clients try again in a second, and meet a closed
/// port or the next process. Without this, a client could connect and send just as the port closes.
#[cfg(target_os = "linux")]
fn ignore_new_handshakes(socket: &TcpListener) -> io::Result<()> {
    use socket2::{SockFilter, SockRef};
    const LOAD_BYTE: u16 = 0x30;
    const AND: u16 = 0x54;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const KEEP_BYTES: u16 = 0x06;
    const TCP_FLAGS: u32 = 13;
    const SYN: u32 = 0x02;
    const ACK: u32 = 0x10;
    SockRef::from(socket).attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, TCP_FLAGS),
        SockFilter::new(AND, 0, 0, SYN | ACK),
        SockFilter::new(JUMP_IF_EQUAL, 0, 1, SYN),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ])
}

#[cfg(not(target_os = "linux"))]
fn ignore_new_handshakes(_: &TcpListener) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
