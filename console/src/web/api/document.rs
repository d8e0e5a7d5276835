//! The OpenAPI document: what the handlers declare, and what all of them have in common.

use serde_json::{Value, json};
use utoipa::openapi::Required;
use utoipa::openapi::path::{ParameterBuilder, ParameterIn, PathItem};
use utoipa::{OpenApi, PartialSchema};

use super::error::ErrorBody;
use super::extract::version;

#[derive(OpenApi)]
#[openapi(
    info(title = "Tidegate", description = "The console's API."),
    servers((url = "/api/v1")),
    security(("token" = [])),
    components(schemas(ErrorBody))
)]
pub(super) struct Document;

/// Each status of an error, and whether only a write can meet it.
const ERRORS: [(&str, &str, &str, bool); 10] = [
    ("400", "Unreadable", "The path or the body cannot be read.", false),
    ("401", "Unauthorized", "The API token is missing or unknown.", false),
    ("403", "Forbidden", "The token's role or apps do not allow it.", false),
    ("404", "NotFound", "What the request names does not exist.", false),
    ("408", "Timeout", "The body took more than 30 s.", true),
    ("409", "Conflict", "A stale revision, a taken name, or something that is still in use.", true),
    ("412", "Changed", "The thing no longer has the `etag` in `If-Match`.", true),
    ("413", "TooLarge", "The body is too large.", true),
    ("422", "Invalid", "A field or query parameter is wrong.", false),
    ("500", "Internal", "The console's log has the cause.", false),
];

pub(super) fn complete(mut declared: utoipa::openapi::OpenApi) -> Value {
    declared.info.license = None;
    for (path, item) in &mut declared.paths.paths {
        declare_path_parameters(path, item);
        if version::is_taken_by(path) {
            declare_version(item);
        }
    }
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

/// Every `{name}` in a path is text, and is listed before the query's parameters.
fn declare_path_parameters(path: &str, PathItem { get, put, post, delete, .. }: &mut PathItem) {
    let names = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
    for operation in [get, put, post, delete].into_iter().flatten() {
        for (position, name) in names.clone().enumerate() {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            let parameter = parameter.required(Required::True).schema(Some(String::schema()));
            operation.parameters.get_or_insert_default().insert(position, parameter.build().into());
        }
    }
}

fn declare_version(PathItem { put, post, delete, .. }: &mut PathItem) {
    for operation in [put, post, delete].into_iter().flatten() {
        let header = ParameterBuilder::new().name("If-Match").parameter_in(ParameterIn::Header);
        let header = (header.schema(Some(String::schema())))
            .description(Some("An `etag`. Nothing is done unless the thing still has it."));
        operation.parameters.get_or_insert_default().push(header.build().into());
    }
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
