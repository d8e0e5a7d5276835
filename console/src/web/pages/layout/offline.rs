//! Sums up the offline machines of a list, once they are too many to be worth a row each.

use askama::Template;
use askama::filters::HtmlSafe;

use super::paging::Pager;
use super::widgets::count;
use crate::apps::queries::take_many_offline;

/// The line that stands for them. It renders as nothing if there are none.
#[derive(Template)]
#[template(path = "paging/offline.html")]
pub struct Offline {
    pub machines: usize,
    url: String,
}

impl HtmlSafe for Offline {}

impl Offline {
    /// Takes them out of a list, unless it is being searched.
    pub fn take<T>(list: &mut Vec<T>, pager: &Pager, is_offline: impl Fn(&T) -> bool) -> Self {
        let machines = if pager.typed.is_empty() { take_many_offline(list, is_offline) } else { 0 };
        Self { machines, url: pager.search_url("offline") }
    }
}
