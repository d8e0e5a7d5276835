//! Why calls were refused.

use axum::Json;

use super::error::{ErrorBody, Result};
use super::extract::{ApiRequest, Body};
use crate::apps::queries::{FoundRefusals, RefusalSearch};
use crate::web::refusals::search;

/// Search the last 7 days' refusals, newest first
#[utoipa::path(post, path = "/apps/{app}/refusals/search", request_body = Option<RefusalSearch>,
    responses((status = OK, body = FoundRefusals),
        (status = TOO_MANY_REQUESTS, body = ErrorBody,
            description = "Over 30 searches by value or address at once, or one a second.")))]
pub async fn search_refusals(
    request: ApiRequest,
    Body(body): Body<RefusalSearch>,
) -> Result<Json<FoundRefusals>> {
    Ok(Json(search(&request.console, &request.user, &request.hub()?, body).await?))
}
