//! The reverse proxy.

mod bodies;
mod cors;
mod endings;
mod forwarding;
mod odd_peers;
mod protocols;
mod shaping;
mod spellings;
