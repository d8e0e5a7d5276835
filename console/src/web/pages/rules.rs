//! The pages that show and change rules.

pub(crate) mod behaviors;
pub(crate) mod canary_form;
pub(crate) mod canary_limits;
pub(crate) mod change;
pub(crate) mod clash;
pub(crate) mod editor;
pub(crate) mod export;
pub(crate) mod import;
pub(crate) mod overview;
pub(crate) mod preview;
pub(crate) mod rollback;
pub(crate) mod selector;
pub(crate) mod tester;
pub(crate) mod traffic;
