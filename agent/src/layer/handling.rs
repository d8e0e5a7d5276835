//! An admitted request until its handler answers.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::http::HttpPermit;

/// A request's permit, which its body may share.
pub(super) enum Handling {
    Alone(HttpPermit),
    #[cfg_attr(not(feature = "axum"), expect(dead_code, reason = "only axum's body is followed"))]
    WithUpload(Arc<Mutex<HttpPermit>>),
}

impl Handling {
    /// The service must get a body of the same type, and only axum's can wrap another.
    pub fn start<B: 'static>(permit: HttpPermit, _body: &mut B) -> Self {
        #[cfg(feature = "axum")]
        if let Some(body) = (_body as &mut dyn std::any::Any).downcast_mut::<axum::body::Body>()
            && permit.0.needs_end()
            && !http_body::Body::is_end_stream(body)
        {
            let permit = Arc::new(Mutex::new(permit));
            *body = super::upload::follow(std::mem::take(body), Arc::downgrade(&permit));
            return Self::WithUpload(permit);
        }
        Self::Alone(permit)
    }

    pub fn take(&mut self) -> HttpPermit {
        match self {
            Self::Alone(permit) => std::mem::take(permit),
            Self::WithUpload(permit) => std::mem::take(&mut permit.lock()),
        }
    }
}
