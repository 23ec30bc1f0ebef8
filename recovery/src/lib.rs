//! Ebbtide's recovery decisions outside the scheduler, as pure state machines.
//!
//! Nothing here reads a clock or a socket: events and the time go in, and decisions come out.

pub mod directory;
pub mod drain;
mod ended;
pub mod link;
pub mod news;
pub mod progress;
pub mod retry;
