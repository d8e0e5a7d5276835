//! HTTP, as the layer and the sidecar both handle it: who is calling, what a refusal looks like,
//! and when a call ends.

mod body;
mod dialect;
#[cfg(feature = "sidecar")]
pub(crate) mod lists;
mod refusal;
pub(crate) mod response;
mod settings;

pub(crate) use body::Exchange;
pub use body::GuardBody;
#[cfg(feature = "sidecar")]
pub(crate) use body::seconds;
pub(crate) use dialect::Dialect;
#[cfg(feature = "sidecar")]
pub(crate) use refusal::web_answer;
pub(crate) use settings::{WebOptions, WebSettings};
