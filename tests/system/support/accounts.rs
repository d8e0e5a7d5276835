//! Users and API tokens other than the first admin's.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::visitor::Visitor;
use super::{Answer, PASSWORD, TestApp, client, text};

/// Returns its `id` and `token`.
pub async fn add_token(app: &TestApp, role: &str, apps: &Value) -> Value {
    app.post("/tokens", json!({"name": "ci", "role": role, "apps": apps})).await.ok()
}

/// Adds a user who has [`PASSWORD`], and logs in.
pub async fn add_user(app: &TestApp, name: &str, role: &str, apps: &Value) -> Visitor {
    let user = json!({"name": name, "password": PASSWORD, "role": role, "apps": apps});
    app.post("/users", user).await.ok();
    Visitor::log_in_as(app, name, PASSWORD).await.unwrap()
}

/// Calls the API with what [`add_token`] returned. `route` is as in `GET /apps`.
pub async fn call(app: &TestApp, token: &Value, route: &str, body: Value) -> Answer {
    let (method, path) = route.split_once(' ').unwrap();
    let request = client().request(method.parse().unwrap(), format!("{}/api/v1{path}", app.url));
    Answer::to(request.bearer_auth(text(&token["token"])).json(&body)).await
}

/// Runs `meanwhile` after the console has accepted the request's `login` header, and before it gets
/// the body. Returns the status.
pub async fn post_with_late_body(
    app: &TestApp,
    path: &str,
    login: &str,
    body: &str,
    meanwhile: impl Future,
) -> u16 {
    let mut socket = TcpStream::connect(app.address()).await.unwrap();
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: {}\r\n{login}\r\nExpect: 100-continue\r\nConnection: close\r\n\
         Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n",
        app.address(),
        body.len()
    );
    socket.write_all(head.as_bytes()).await.unwrap();
    let mut interim = [0; 25];
    socket.read_exact(&mut interim).await.unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    meanwhile.await;
    socket.write_all(body.as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response.split(' ').nth(1).unwrap().parse().unwrap()
}

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}
