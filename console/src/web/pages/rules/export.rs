//! An app's rules file, as a download.

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use tidegate_shared::file::Format;

use crate::apps::commands;
use crate::blocking::FILES;
use crate::web::pages::layout::{Failure, Page};
use crate::web::pages::session::PageRequest;

#[derive(Deserialize)]
pub struct DownloadQuery {
    format: Option<String>,
}

pub async fn download(request: PageRequest, Query(query): Query<DownloadQuery>) -> Page {
    let extension = query.format.as_deref().unwrap_or("yaml");
    let (format, content_type) = match extension {
        "yaml" => (Format::Yaml, "application/yaml"),
        "json" => (Format::Json, "application/json"),
        _ => return Err(Failure::new(StatusCode::BAD_REQUEST, "The format must be yaml or json.")),
    };
    let hub = request.hub()?;
    let text = FILES.run(move || commands::export(&hub).write(format)).await?;
    // The app exists, so its name needs no escaping.
    let disposition = format!("attachment; filename=\"{}-rules.{extension}\"", request.app);
    let headers =
        [(header::CONTENT_TYPE, content_type), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, text).into_response())
}
