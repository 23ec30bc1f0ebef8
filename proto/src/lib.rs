//! What travels between Ebbtide's roles: messages, typed errors, and the clients that carry them.

mod breaker;
pub mod dialer;
mod error;
pub mod health;
mod ids;
pub mod json;
pub mod net;
pub mod peers;
mod places;
mod slices;
mod story;
pub mod trust;
mod zone;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/ebbtide.rs"));
}

use std::time::Duration;

pub use error::Failure;
pub use generated::*;

/// Roles work together only if they agree on this.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long, and how many, dead executors stay listed, by the scheduler and by each planner.
pub const DEAD_LISTED_FOR: Duration = Duration::from_secs(3600);
pub const MOST_DEAD_LISTED: usize = 10_000;
