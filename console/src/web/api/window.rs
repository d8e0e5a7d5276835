//! Optional search and paging for a list.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::error::{ApiError, Result};
use super::extract::path;
use crate::apps::queries::Search;

/// The part of a list that a query asks for. By default, all of it.
#[derive(Default, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Window {
    /// Words that an item must all have, in any order and any letter case.
    q: Option<String>,
    /// How many matching items to skip.
    offset: Option<usize>,
    /// The most items to return.
    limit: Option<usize>,
}

/// The parameters of a route's path, and its query.
pub(super) struct PathAndWindow<T>(pub T, pub Window);

impl<T: DeserializeOwned + Send, S: Sync> FromRequestParts<S> for PathAndWindow<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(path(parts).await?, Window::read(parts.uri.query().unwrap_or_default())?))
    }
}

impl Window {
    fn read(query: &str) -> Result<Self> {
        let mut window = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let refuse = |why| ApiError::invalid(name.clone(), why);
            let number = || value.parse().map_err(|_| refuse("must be a whole number, 0 or more"));
            let is_repeated = match &*name {
                "q" => window.q.replace(value.to_string()).is_some(),
                "offset" => window.offset.replace(number()?).is_some(),
                "limit" => window.limit.replace(number()?).is_some(),
                _ => return Err(refuse("is not a query parameter here; use q, offset or limit")),
            };
            if is_repeated {
                return Err(refuse("must be given only once"));
            }
        }
        Ok(window)
    }

    /// The items asked for, and how many match in all unless it asked for everything.
    pub fn cut<T>(
        &self,
        mut items: Vec<T>,
        text: impl Fn(&T) -> String,
    ) -> (Vec<T>, Option<usize>) {
        Search::new(self.q.as_deref().unwrap_or_default()).narrow(&mut items, text);
        let is_partial = self.q.is_some() || self.offset.is_some() || self.limit.is_some();
        let (total, rest) = (items.len(), items.into_iter().skip(self.offset.unwrap_or(0)));
        (rest.take(self.limit.unwrap_or(usize::MAX)).collect(), is_partial.then_some(total))
    }
}
