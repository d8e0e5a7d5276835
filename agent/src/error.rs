//! The one error that settings can cause.

/// Why an agent could not start. A console that is down, or refuses the token, is not a reason:
/// the agent logs that, and keeps trying.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {message}")]
pub struct StartError {
    setting: &'static str,
    message: String,
}

impl StartError {
    pub(crate) fn new(setting: &'static str, message: impl Into<String>) -> Self {
        Self { setting, message: message.into() }
    }
}
