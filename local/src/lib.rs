//! A cluster of real processes on one machine, for `ebbtide local`, benchmarks, chaos runs and tests.

mod cluster;
pub mod flags;
mod log;
pub mod machine;
pub mod network;
mod process;
mod spec;
pub mod system;
pub mod tool;

pub use cluster::Cluster;
pub use log::Log;
pub use process::Process;
pub use spec::Spec;
