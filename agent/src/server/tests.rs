//! Evictions at the worst moment, which another thread hits only by chance.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Empty;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::io::InspectReader;

use super::*;

/// Longer than a connection must be idle before it can be evicted.
const RIPE: Duration = Duration::from_millis(30);
const GET: &[u8] = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n";

/// A client of a server that answers 200 and reads no body. `on_read` runs after each of its reads.
async fn connect(on_read: fn(&ResourceBudget)) -> (TcpStream, Arc<ResourceBudget>) {
    let long = Duration::from_secs(60);
    let settings = Settings {
        head_timeout: long,
        handshake_timeout: long,
        stream_timeout: long,
        drain_timeout: long,
        keeps_header_case: false,
    };
    let server = Server::new(settings, ResourceBudget::new(None, 0));
    let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(port.local_addr().unwrap()).await.unwrap();
    let listener = Listener::new(&server, "test", Cap::Connections(1));
    tokio::spawn(listener.run(port, move |accepted| {
        let budget = accepted.server.budget.clone();
        let wrap = move |socket| InspectReader::new(socket, move |_| on_read(&budget));
        let handler = |_| |_, _| async { Ok(Response::new(Empty::<Bytes>::new())) };
        tokio::spawn(serve(accepted, Preamble::default(), TokioExecutor::new(), wrap, handler));
    }));
    (client, server.budget.clone())
}

fn evict_when_ripe(budget: &ResourceBudget) {
    std::thread::sleep(RIPE);
    budget.evict_any();
}

async fn is_answered(client: &mut TcpStream) -> bool {
    let mut answer = [0; 1_024];
    client.read(&mut answer).await.is_ok() && answer.starts_with(b"HTTP/1.1 200")
}

#[tokio::test]
async fn a_request_that_is_read_but_not_yet_parsed_is_answered() {
    let (mut client, budget) = connect(evict_when_ripe).await;
    for request in ["first", "second"] {
        client.write_all(GET).await.unwrap();
        assert!(is_answered(&mut client).await, "the {request} request");
    }
    evict_when_ripe(&budget);
    assert_eq!(client.read(&mut [0]).await.unwrap(), 0, "an idle connection still gives way");
}

#[tokio::test]
async fn a_stream_that_is_read_but_not_yet_parsed_is_answered() {
    let (client, _) = connect(evict_when_ripe).await;
    let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(client));
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = Request::get("http://a/").body(Empty::<Bytes>::new()).unwrap();
    assert_eq!(sender.send_request(request).await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_request_that_follows_a_discarded_body_is_answered() {
    let (mut client, budget) = connect(|_| ()).await;
    client.write_all(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx").await.unwrap();
    assert!(is_answered(&mut client).await);
    // The server shares this thread: it discards now, and reads nothing more until the next wait.
    tokio::time::sleep(RIPE).await;
    client.try_write(GET).unwrap();
    evict_when_ripe(&budget);
    assert!(is_answered(&mut client).await);
}

#[tokio::test]
async fn half_a_request_and_a_body_that_is_being_discarded_give_way() {
    for start in ["GET / HT", "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx"] {
        let (mut client, budget) = connect(|_| ()).await;
        client.write_all(start.as_bytes()).await.unwrap();
        let evicted = async {
            while !budget.evict_any() {
                tokio::time::sleep(RIPE).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(4), evicted).await.expect(start);
    }
}
