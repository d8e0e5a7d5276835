//! Sums up the offline machines of a list, once they are too many to be worth a row each.

use askama::Template;
use askama::filters::HtmlSafe;

use super::paging::Pager;
use super::widgets::count;
use crate::apps::queries::{MachineView, take_many_offline};

/// The line that stands for them. It renders as nothing if there are none.
#[derive(Template)]
#[template(path = "paging/offline.html")]
pub struct Offline {
    pub machines: usize,
    have_stopped: bool,
    url: String,
}

impl HtmlSafe for Offline {}

impl Offline {
    /// Takes them out of a list, unless it is being searched. An item with no `machine` stays.
    pub fn take<T>(
        list: &mut Vec<T>,
        pager: &Pager,
        machine: impl Fn(&T) -> Option<&MachineView>,
    ) -> Self {
        let mut take = |is_taken: fn(&MachineView) -> bool| {
            take_many_offline(list, |it| {
                pager.typed.is_empty() && machine(it).is_some_and(is_taken)
            })
        };
        // Those that were shut down go first, so that a few that are cut off keep their rows.
        let (stopped, silent) = (take(|it| it.stopped), take(|it| !it.online));
        let (machines, have_stopped) = (stopped + silent, silent == 0);
        Self { machines, have_stopped, url: pager.search_url("offline") }
    }
}
