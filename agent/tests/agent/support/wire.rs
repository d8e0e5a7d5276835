//! Both ends of HTTP/1.1 as bytes, for what a well-behaved library would never send.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// One message, whose body is as long as its `Content-Length` says.
#[derive(Debug)]
pub struct Message {
    pub head: String,
    pub body: String,
}

impl Message {
    /// `None` if the connection ends first.
    pub async fn head(stream: &mut (impl AsyncRead + Unpin)) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let byte = tokio::time::timeout(Duration::from_secs(40), stream.read_u8()).await;
            head.push(byte.expect("a message in time").ok()?);
        }
        Some(Self { head: String::from_utf8_lossy(&head).into(), body: String::new() })
    }

    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Option<Self> {
        let message = Self::head(stream).await?;
        let mut body = vec![0; message.header("content-length").parse().unwrap_or(0)];
        stream.read_exact(&mut body).await.ok()?;
        Some(Self { body: String::from_utf8_lossy(&body).into(), ..message })
    }

    /// A response's status, or a request's target.
    pub fn subject(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    /// All of its lines, joined by `|`.
    pub fn header(&self, name: &str) -> String {
        let fields = self.head.lines().filter_map(|line| line.split_once(": "));
        let values = fields.filter(|(own, _)| own.eq_ignore_ascii_case(name));
        Vec::from_iter(values.map(|(_, value)| value)).join("|")
    }
}

/// Sends a whole request, and only then reads, as many clients do.
pub async fn ask(stream: &mut TcpStream, request: impl AsRef<[u8]>) -> Message {
    stream.write_all(request.as_ref()).await.expect("the request is taken");
    Message::read(stream).await.expect("an answer")
}

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n")
}

pub fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

pub fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// Whether the peer closes the connection, with nothing more to say.
pub async fn closes(stream: &mut TcpStream) -> bool {
    Message::head(stream).await.is_none()
}

/// Starts a service that runs `serve` for each connection. Returns its URL, and their count.
pub async fn scripted<F: Future<Output = Option<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, count) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
    let counted = Arc::<AtomicUsize>::clone(&count);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            counted.fetch_add(1, SeqCst);
            tokio::spawn(serve(stream));
        }
    });
    (url, count)
}

/// A service that answers each request with the bytes that `answer` gives.
pub async fn answering(answer: fn(&Message) -> String) -> String {
    let serve = move |mut stream: TcpStream| async move {
        loop {
            let answer = answer(&Message::read(&mut stream).await?);
            stream.write_all(answer.as_bytes()).await.ok()?;
            if answer.contains("Connection: close") {
                return None;
            }
        }
    };
    scripted(serve).await.0
}
