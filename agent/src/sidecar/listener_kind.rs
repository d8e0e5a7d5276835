//! The sidecar's four kinds of listener.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};

use crate::StartError;
use crate::server::Cap;

/// A client that takes no bytes for this long is cut off, so it cannot hold a place for ever.
#[cfg(target_os = "linux")]
const STALLED_CLIENT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ListenerKind {
    Proxy,
    Admin,
    Health,
    Rls,
}

impl ListenerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proxy => "proxy",
            Self::Admin => "admin",
            Self::Health => "health",
            Self::Rls => "rls",
        }
    }

    fn flag(self) -> &'static str {
        match self {
            Self::Proxy => "listen",
            Self::Admin => "admin-listen",
            Self::Health => "health-listen",
            Self::Rls => "rls-listen",
        }
    }

    pub fn cap(self, max_connections: usize) -> Cap {
        match self {
            Self::Proxy => Cap::Proxied(max_connections),
            Self::Admin | Self::Rls => Cap::Connections(max_connections),
            // So that no newcomer to another listener can evict a probe.
            Self::Health => Cap::Spare,
        }
    }

    /// Returns the address that it got, too.
    pub fn bind(self, address: SocketAddr) -> Result<(Self, SocketAddr, TcpListener), StartError> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            // Accepted connections inherit these.
            socket.set_keepalive(true)?;
            #[cfg(target_os = "linux")]
            socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(STALLED_CLIENT))?;
            socket.bind(address)?;
            io::Result::Ok((self, socket.local_addr()?, socket.listen(4096)?))
        };
        let why = |error| format!("cannot listen on {address}: {error}");
        bind().map_err(|error| StartError::new(self.flag(), why(error)))
    }
}
