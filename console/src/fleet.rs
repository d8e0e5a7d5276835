//! Each app's hub: its state, the one way to change it, and the agents that are connected to it.

mod activity;
mod adaptive;
mod contents;
mod counts;
mod delivery;
mod edit;
mod farewell;
mod hub;
mod keeper;
mod live;
mod liveness;
mod machine;
mod proxies;
mod questions;
mod refusals;
mod replies;
mod report;
mod respondent;
mod snapshot;
mod socket;
mod stores;
mod wire;

pub(crate) use self::adaptive::AdaptiveModes;
pub(crate) use self::counts::Activity;
pub(crate) use self::delivery::{Deliveries, Delivery};
pub(crate) use self::edit::Edit;
pub(crate) use self::farewell::bid_farewell;
pub(crate) use self::hub::Hub;
pub(crate) use self::live::{CanaryPush, Live};
pub(crate) use self::liveness::Liveness;
pub(crate) use self::machine::{Machine, Process};
pub(crate) use self::refusals::{Claim, Refusals};
pub(crate) use self::respondent::Respondent;
pub(crate) use self::socket::serve;
