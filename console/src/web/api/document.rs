//! The OpenAPI document: what the handlers declare, and what all of them have in common.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::error::ErrorBody;

#[derive(OpenApi)]
#[openapi(
    info(title = "Tidegate", description = "The console's API."),
    servers((url = "/api/v1")),
    security(("token" = [])),
    components(schemas(ErrorBody))
)]
pub(super) struct Document;

/// Each status of an error, and whether only a write can meet it.
const ERRORS: [(&str, &str, &str, bool); 9] = [
    ("400", "Unreadable", "The path or the body cannot be read.", false),
    ("401", "Unauthorized", "The API token is missing or unknown.", false),
    ("403", "Forbidden", "The token's role or apps do not allow it.", false),
    ("404", "NotFound", "What the request names does not exist.", false),
    ("408", "Timeout", "The body took more than 30 s.", true),
    ("409", "Conflict", "A stale revision, a taken name, or something that is still in use.", true),
    ("413", "TooLarge", "The body is too large.", true),
    ("422", "Invalid", "A field or query parameter is wrong.", false),
    ("500", "Internal", "The console's log has the cause.", false),
];

pub(super) fn complete(mut declared: utoipa::openapi::OpenApi) -> Value {
    declared.info.license = None;
    let mut document = json!(declared);
    crate::schema::define_in(&mut document);
    let components = &mut document["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    for (_, name, description, _) in ERRORS {
        let content =
            json!({"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}});
        components["responses"][name] = json!({"description": description, "content": content});
    }
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for (method, operation) in paths.filter_map(Value::as_object_mut).flatten() {
        complete_responses(&mut operation["responses"], method != "get");
    }
    document
}

fn complete_responses(responses: &mut Value, is_write: bool) {
    for success in responses.as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
        // OpenAPI requires one.
        if success["description"].as_str().is_none_or(str::is_empty) {
            success["description"] = "Success.".into();
        }
    }
    for (status, name, _, only_writes) in ERRORS {
        if (is_write || !only_writes) && responses.get(status).is_none() {
            responses[status] = json!({"$ref": format!("#/components/responses/{name}")});
        }
    }
}
