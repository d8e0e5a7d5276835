//! Keeps reading pages off the threads that push. A page of a large app computes for milliseconds
//! without yielding, every open tab asks for one each second, and a push must not queue behind them.

use axum::extract::Request;
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::runtime::Handle;

use super::layout::Failure;
use crate::blocking::BlockingPool;

/// More at once would only take the CPU from pushes again.
static PAGES: BlockingPool = BlockingPool::new(4);

pub async fn offload_reads(request: Request, next: Next) -> Response {
    if request.method() != Method::GET {
        return next.run(request).await;
    }
    let runtime = Handle::current();
    let page = PAGES.run(move || runtime.block_on(next.run(request))).await;
    page.unwrap_or_else(|error| Failure::from(error).into_response())
}
