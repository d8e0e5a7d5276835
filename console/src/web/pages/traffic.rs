//! The pages and charts that show traffic.

pub(crate) mod charts;
pub(crate) mod jump;
pub(crate) mod overview;
pub(crate) mod slowdown;
