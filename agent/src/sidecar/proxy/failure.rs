//! Why a request got no answer from the service.

use std::io;

use http::StatusCode;

#[derive(Debug, thiserror::Error)]
pub(super) enum ForwardError {
    #[error("cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("gave no valid answer: {0}")]
    Broken(hyper::Error),
    /// The same, where that says nothing about the service's health.
    #[error("dropped a request: {0}")]
    Dropped(hyper::Error),
    #[error("switched protocols unasked")]
    Unasked,
    #[error("did not answer in time")]
    Silent,
    #[error("got a request whose body broke off")]
    BadUpload,
    #[error("got a request whose body stalled")]
    StalledUpload,
    #[error("was not asked, since the client had left")]
    Unwanted,
    #[error("was not asked, for lack of files or memory")]
    Full,
}

impl ForwardError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::BadUpload | Self::Unwanted => StatusCode::BAD_REQUEST,
            Self::StalledUpload => StatusCode::REQUEST_TIMEOUT,
            Self::Full => StatusCode::SERVICE_UNAVAILABLE,
            Self::Silent => StatusCode::GATEWAY_TIMEOUT,
            Self::Unreachable(_) | Self::Broken(_) | Self::Dropped(_) | Self::Unasked => {
                StatusCode::BAD_GATEWAY
            }
        }
    }

    /// Whether a breaker counts it as an error.
    pub fn blames_service(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Broken(_) | Self::Unasked | Self::Silent)
    }
}
