//! The PROXY protocol, by which a TCP load balancer names its client.

use std::net::IpAddr;

use ppp::{HeaderResult, PartialResult, v1, v2};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

/// Version 1 has at most 107 bytes. Version 2 can add some hundred, about TLS or a cloud's network.
const MAX_BYTES: usize = 4_096;

#[derive(Debug, PartialEq)]
pub(super) enum FirstBytes {
    /// A header, and its client. The load balancer's own health check has none.
    Header(Option<IpAddr>),
    Other,
    Nothing,
}

/// Whether a stream's first bytes are those of a header.
pub(super) fn begins(bytes: &[u8]) -> bool {
    let starts = [&b"PROXY TCP"[..], b"PROXY UNKNOWN", v2::PROTOCOL_PREFIX];
    starts.iter().any(|start| bytes.starts_with(start))
}

/// Reads the header, and nothing after it.
pub(super) async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> FirstBytes {
    let mut read = Vec::new();
    while read.len() < MAX_BYTES {
        let Ok(more @ [_, ..]) = stream.fill_buf().await else { return FirstBytes::Nothing };
        let (earlier, more_length) = (read.len(), more.len());
        read.extend_from_slice(more);
        // Version 1 is parsed as text, so what follows its line must be left out.
        let line = read.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let is_text = b"PROXY ".starts_with(&read[..read.len().min(6)]);
        if is_text && !line.ends_with(b"\n") {
            stream.consume(more_length);
            continue;
        }
        let (length, client) = match HeaderResult::parse(if is_text { line } else { &read }) {
            HeaderResult::V1(Ok(header)) => (header.header.len(), client_of_text(&header)),
            HeaderResult::V2(Ok(header)) => (header.len(), client_of_binary(&header)),
            HeaderResult::V2(partial) if partial.is_incomplete() => {
                stream.consume(more_length);
                continue;
            }
            _ => break,
        };
        stream.consume(length.saturating_sub(earlier));
        return FirstBytes::Header(client);
    }
    FirstBytes::Other
}

fn client_of_text(header: &v1::Header) -> Option<IpAddr> {
    match header.addresses {
        v1::Addresses::Tcp4(both) => Some(both.source_address.into()),
        v1::Addresses::Tcp6(both) => Some(both.source_address.into()),
        v1::Addresses::Unknown => None,
    }
}

fn client_of_binary(header: &v2::Header) -> Option<IpAddr> {
    match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(both)) => Some(both.source_address.into()),
        (v2::Command::Proxy, v2::Addresses::IPv6(both)) => Some(both.source_address.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, BufReader};

    use super::*;

    #[tokio::test]
    async fn a_header_is_read_whatever_pieces_it_comes_in() {
        let binary = |command: u8, rest: &[u8]| {
            [b"\r\n\r\n\0\r\nQUIT\n", &[command, 0x11, 0, rest.len() as u8][..], rest].concat()
        };
        let both = [192, 0, 2, 7, 10, 0, 0, 1, 0, 80, 0, 80];
        let client = |text: &str| FirstBytes::Header(text.parse().ok());
        for (header, expected) in [
            (b"PROXY TCP4 192.0.2.7 10.0.0.1 4711 80\r\n".to_vec(), client("192.0.2.7")),
            (b"PROXY TCP6 2001:db8::7 ::1 4711 80\r\n".to_vec(), client("2001:db8::7")),
            (b"PROXY UNKNOWN\r\n".to_vec(), FirstBytes::Header(None)),
            (binary(0x21, &both), client("192.0.2.7")),
            (binary(0x21, &[&both[..], &[4, 0, 2, 0, 0]].concat()), client("192.0.2.7")),
            (binary(0x20, &both), FirstBytes::Header(None)),
            (b"PROXY TCP4 192.0.2.777 10.0.0.1 4711 80\r\n".to_vec(), FirstBytes::Other),
            (b"GET / HTTP/1.1\r\n".to_vec(), FirstBytes::Other),
        ] {
            for piece in [1, 7, 512] {
                let bytes = [&header[..], b"\x16\xff\r\n"].concat();
                let mut stream = BufReader::with_capacity(piece, &bytes[..]);
                assert_eq!(read(&mut stream).await, expected, "{header:?} by {piece}");
                let mut rest = Vec::new();
                stream.read_to_end(&mut rest).await.unwrap();
                assert!(expected == FirstBytes::Other || rest == b"\x16\xff\r\n", "{rest:?}");
            }
        }
    }
}
