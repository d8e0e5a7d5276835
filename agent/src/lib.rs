//! Enforces Tidegate rules inside a Rust service.
//!
//! A [`Guard`] keeps a connection to the console on a thread of its own, and decides calls
//! from memory. Only a cluster limit ever asks anyone. With no rules and no console, it admits
//! everything.
//!
//! ```no_run
//! use axum::{Router, routing::post};
//! use tidegate_agent::Guard;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let guard = Guard::builder()
//!     .console("http://127.0.0.1:8700")
//!     .app("shop")
//!     .token(std::env::var("TIDEGATE_AGENT_TOKEN")?)
//!     .state_dir("state")
//!     .start()?;
//!
//! // Web rules: a tower layer.
//! let app: Router = Router::new().route("/checkout", post(|| async {})).layer(guard.layer());
//!
//! // Method rules: a handle that follows rule changes.
//! let place = guard.method("com.acme.Orders", "place");
//! let permit = place.call().args(&[7.into()]).caller("cart").enter().await?;
//! permit.fail(); // or drop it, to end the call well
//! # Ok(())
//! # }
//! ```
//!
//! Both are clients of [`Call`], which any other framework or language can use too, with no Tokio.
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | The client's address from axum 0.8's `ConnectInfo<SocketAddr>` |
//! | `redis` (default) | [`Builder::store`], for `storage` limits, and [`Builder::cluster_store`] |
//! | `tls` (default) | A console at an `https://` address |
//! | `sidecar` (default) | The `tidegate-agent` binary |

mod background;
mod builder;
mod clock;
mod error;
#[cfg(feature = "tls")]
mod files;
mod guard;
mod http;
mod layer;
mod logging;
mod method;
mod net;
mod permit;
// These three are only for Tidegate's own programs, which pin this crate's version. Any release may
// change them.
#[cfg(feature = "sidecar")]
#[doc(hidden)]
pub mod server;
#[cfg(feature = "sidecar")]
#[doc(hidden)]
pub mod sidecar;
#[cfg(feature = "sidecar")]
#[doc(hidden)]
pub mod signals;
mod state;
mod task;

pub use builder::Builder;
pub use error::StartError;
pub use guard::{Call, Decision, Guard, Health, RuleStatus, Waiting};
pub use http::GuardBody;
pub use layer::{GuardFuture, GuardLayer, GuardService};
pub use method::{Method, MethodCall};
pub use permit::{Permit, Refusal};
pub use tidegate_shared::call::{Argument, ArgumentValue, Fault, Key};
pub use tidegate_shared::engine::Outcome;
pub use tidegate_shared::protocol::{Adaptation, ByPriority, Reference};
pub use tidegate_shared::rule::Action;
