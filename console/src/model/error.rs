//! Why an operation failed, in words that a page or the API can show as they are.

use std::sync::Arc;

use axum::http::StatusCode;
use tidegate_shared::rule::Problems;

use super::StoredRule;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("There is no {kind} {name:?}.")]
    NotFound { kind: &'static str, name: String },
    /// The caller's revision is old. This holds the rule as it is now.
    #[error("Someone changed this rule after you loaded it. Review the current version first.")]
    Stale(Arc<StoredRule>),
    /// The caller's version of this kind of thing is old.
    #[error("Nothing was done, because someone changed this {0} after you loaded it.")]
    Changed(&'static str),
    /// About the field `name`.
    #[error("The name {name:?} is taken by another {kind}.")]
    NameTaken { kind: &'static str, name: String },
    /// Something cannot be removed yet.
    #[error("{0}")]
    InUse(String),
    /// The request is sound, but does not fit the present state.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Invalid(#[from] Problems),
    /// The caller's role or apps do not allow it.
    #[error("{0}")]
    Forbidden(String),
    #[error("The user name or password is wrong.")]
    WrongLogin,
    #[error("Too many logins from this address are waiting. Try again in a moment.")]
    TooManyLogins,
    #[error(
        "An account may search for 30 values at once and then one a second, and look up 1,000 at \
         once and then ten a second. Try again in a second."
    )]
    TooManySearches,
    /// The console cannot do it now, whoever asks.
    #[error("{0}")]
    Unavailable(String),
    /// The cause is logged where it arises, and kept from the caller.
    #[error("The console could not do that. Its log says why.")]
    Internal,
}

impl Error {
    pub fn not_found(kind: &'static str, name: &str) -> Self {
        Self::NotFound { kind, name: name.to_owned() }
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Invalid(Problems::one(field, message))
    }

    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!("{cause}");
        Self::Internal
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::NotFound { .. } => StatusCode::NOT_FOUND,
            Self::Stale(_)
            | Self::Changed(_)
            | Self::NameTaken { .. }
            | Self::InUse(_)
            | Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::WrongLogin => StatusCode::UNAUTHORIZED,
            Self::TooManyLogins | Self::TooManySearches => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// Names for a message, cut short if there are many.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(20).map(|name| format!("{:?}", name.as_ref())));
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            // The database's file is no longer the one that was opened.
            sqlx::Error::Configuration(why) => {
                tracing::error!("{why}");
                Self::Unavailable(why.to_string())
            }
            // SQLITE_CORRUPT
            sqlx::Error::Database(cause) if cause.code().as_deref() == Some("11") => {
                tracing::error!("the database failed: {cause}");
                let why = "The database's file is damaged, or was replaced while the console ran. \
                           Restart the console. If that does not help, restore a backup.";
                Self::Unavailable(why.to_owned())
            }
            sqlx::Error::PoolTimedOut => {
                Self::Unavailable("Too many reads are waiting. Try again in a moment.".to_owned())
            }
            _ => Self::internal(format_args!("the database failed: {error}")),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
