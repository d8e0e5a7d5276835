//! Users and API tokens other than the first admin's.

use serde_json::{Value, json};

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

/// One field of each item of a list.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}
