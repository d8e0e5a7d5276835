//! HTTP, as the layer and the sidecar both handle it: who is calling, what a refusal looks like,
//! and when a call ends.

pub(crate) mod body;
pub(crate) mod coding;
#[cfg(feature = "sidecar")]
pub(crate) mod lists;
pub(crate) mod refusal;
mod request_kind;
pub(crate) mod response;
mod settings;

pub use body::GuardBody;
pub(crate) use body::HttpPermit;
pub(crate) use request_kind::RequestKind;
pub(crate) use settings::{WebOptions, WebSettings};
