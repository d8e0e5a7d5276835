//! The HTTP server behind every listener of the sidecar and of the console.
//!
//! hyper parses and frames. This module sees to it that one client cannot hurt another: it keeps
//! the budgets of memory and files, discards unread bodies, and drains without losing a call.

mod answer;
mod budget;
mod call;
mod certificate;
pub(crate) mod coalesce;
mod connection;
mod discard;
mod lifecycle;
mod listener;
mod log_throttle;
mod protocols;
mod proxy_protocol;
mod request_body;
mod slot_table;
mod slots;
mod socket;
mod socket_state;
#[cfg(test)]
mod tests;
mod watchdog;

pub use budget::ResourceBudget;
pub(crate) use budget::{BUFFER_BYTES, MAX_HEADERS, STREAM_WINDOW};
pub(crate) use call::ChargeKind;
pub use call::OpenCall;
pub use certificate::Certificate;
pub use lifecycle::{Server, Settings};
pub use listener::{Accepted, Listener};
pub(crate) use log_throttle::LogThrottle;
pub use protocols::{Preamble, serve};
pub use request_body::RequestBody;
pub use slot_table::Cap;
pub(crate) use slot_table::SlotGroup;
pub(crate) use slots::Slot;
pub use socket::Socket;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type PolledFrame<D, E> = std::task::Poll<Option<Result<http_body::Frame<D>, E>>>;
