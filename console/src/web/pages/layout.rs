//! What every page is made of.

pub(crate) mod assets;
pub(crate) mod flash;
pub(crate) mod frame;
pub(crate) mod paging;
pub(crate) mod widgets;
