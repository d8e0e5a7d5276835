//! What every page is made of.

pub(crate) mod assets;
mod flash;
mod frame;
mod offline;
mod outcomes;
mod paging;
mod setup;
mod widgets;

pub use flash::{Flash, Flashes};
pub use frame::{Failure, Frame, Page, Tab, query_value, render, render_as, rule_url};
pub use offline::Offline;
pub use outcomes::OutcomeRate;
pub use paging::{Pager, with_parameter};
pub use setup::AgentSetup;
pub use widgets::*;
