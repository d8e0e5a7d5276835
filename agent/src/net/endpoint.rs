//! Outgoing connections, with or without TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

#[cfg(feature = "tls")]
use super::tls;
use crate::StartError;

/// All but the characters that are plain everywhere in a URL.
pub(crate) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A server to connect to.
pub struct Endpoint {
    /// As it was given.
    pub url: Uri,
    pub(crate) host: String,
    pub(crate) port: u16,
    /// A Unix socket to connect to, in place of those two.
    socket: Option<PathBuf>,
    #[cfg(feature = "tls")]
    tls: Option<tls::TlsClient>,
}

impl Endpoint {
    /// `ca` replaces the system's certificate authorities. `setting` is named in an error.
    pub fn new(setting: &'static str, url: &str, ca: Option<&Path>) -> Result<Self, StartError> {
        let invalid = |why: &str| StartError::new(setting, why);
        let expected = || invalid("must be a URL such as http://127.0.0.1:8700");
        let url: Uri = url.trim().parse().map_err(|_| expected())?;
        let is_secure = match url.scheme_str() {
            Some("http" | "ws") => false,
            Some("https" | "wss") => true,
            _ => return Err(expected()),
        };
        let authority = url.authority().filter(|authority| !authority.host().is_empty());
        let authority = authority.ok_or_else(expected)?;
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") if is_secure => 443,
            Some("") => 80,
            Some(_) => authority.port_u16().ok_or(invalid("needs a port from 1 to 65535"))?,
            None => return Err(invalid("cannot hold a user name or password")),
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        if ca.is_some() && !is_secure {
            let why = "must start with https:// for its certificate authority to be of any use";
            return Err(invalid(why));
        }
        #[cfg(not(feature = "tls"))]
        if is_secure {
            return Err(invalid("needs the crate's tls feature for https://"));
        }
        Ok(Self {
            #[cfg(feature = "tls")]
            tls: is_secure.then(|| tls::TlsClient::new(setting, &host, ca)).transpose()?,
            url,
            host,
            port,
            socket: None,
        })
    }

    /// A server of plain HTTP on a Unix socket, which need not be there yet.
    #[cfg(all(unix, feature = "sidecar"))]
    pub(crate) fn unix(setting: &'static str, path: &str) -> Result<Self, StartError> {
        if path.is_empty() || std::os::unix::net::SocketAddr::from_pathname(path).is_err() {
            let why = "needs a socket's path of at most 107 bytes, as in unix:/run/shop.sock";
            return Err(StartError::new(setting, why));
        }
        Ok(Self { socket: Some(path.into()), ..Self::new(setting, "http://localhost", None)? })
    }

    /// Whether what is sent there leaves this machine unencrypted.
    pub fn is_in_the_clear(&self) -> bool {
        let is_local = self.host == "localhost"
            || self.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        !is_local && matches!(self.url.scheme_str(), Some("http" | "ws"))
    }

    /// What to add to the report of an answer that was not HTTP.
    pub fn tls_advice(&self) -> String {
        match (self.url.scheme_str(), self.url.authority()) {
            (Some("http" | "ws"), Some(host)) if self.socket.is_none() => {
                format!("; if it serves TLS, use https://{host}")
            }
            _ => String::new(),
        }
    }

    /// For a client that makes its own connections. It is `None` for plain text.
    #[cfg(feature = "sidecar")]
    pub fn tls_config(&self) -> Option<tokio_rustls::rustls::ClientConfig> {
        self.tls.as_ref().map(|tls| tls.config.latest())
    }

    /// What to do about a failed handshake, if it is one of the usual mistakes.
    #[cfg(feature = "sidecar")]
    pub fn explain_tls(&self, error: &tokio_rustls::rustls::Error) -> Option<String> {
        self.tls.as_ref()?.explain(error)
    }

    /// Connects in order to speak `protocol`, which is named as in ALPN.
    #[cfg(feature = "sidecar")]
    pub async fn connect(&self, protocol: &str) -> io::Result<Box<dyn Stream>> {
        #[cfg(unix)]
        while let Some(path) = &self.socket {
            match tokio::net::UnixStream::connect(path).await {
                // Its backlog is full. TCP would try again by itself.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
                connected => return Ok(Box::new(connected?)),
            }
        }
        self.handshake(Self::dial(&self.resolve().await?).await?, protocol).await
    }

    pub(crate) async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((self.host.as_str(), self.port)).await?.collect())
    }

    pub(crate) async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
        let socket = TcpStream::connect(addresses).await?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    /// Starts TLS, if the URL asks for it.
    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    pub(crate) async fn handshake(
        &self,
        socket: impl Stream + 'static,
        protocol: &str,
    ) -> io::Result<Box<dyn Stream>> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return Ok(Box::new(tls.connect(socket, protocol).await?));
        }
        Ok(Box::new(socket))
    }
}

/// Without the query, which can hold a secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.socket {
            Some(path) => write!(f, "unix:{}", path.display()),
            None => f.write_str(self.url.to_string().split('?').next().unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_text_to_another_machine_is_in_the_clear() {
        let urls = [
            "http://127.0.0.2:1",
            "http://[::1]",
            "http://localhost",
            "http://console.test",
            "ws://192.0.2.1",
        ];
        let in_the_clear =
            urls.map(|url| Endpoint::new("console", url, None).unwrap().is_in_the_clear());
        assert_eq!(in_the_clear, [false, false, false, true, true]);
    }
}
