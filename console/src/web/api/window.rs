//! Optional search and paging for a list.

use form_urlencoded::Parse;

use super::error::{ApiError, Result};
use super::extract::FromQuery;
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

impl FromQuery for Window {
    fn from_query(pairs: Parse) -> Result<Self> {
        let mut window = Self::default();
        for (name, value) in pairs {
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
}

impl Window {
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
