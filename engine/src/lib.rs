//! What Ebbtide adds to DataFusion.
//!
//! A query passes through here three times. On the planner, [`table`] offers files to DataFusion
//! and [`pin`] fixes the plan. On the coordinator, [`staging`] cuts it into stages, each from the
//! measurements of those before. On any executor, [`task`] runs one task of a stage.

pub mod batch;
mod codec;
pub mod dependencies;
mod distincts;
pub mod error;
pub mod exchange;
mod expr;
pub mod lru;
mod numbers;
mod ops;
pub mod pin;
mod rel;
mod scope;
pub mod session;
pub mod staging;
pub mod table;
pub mod task;
mod wire;
pub mod write;

pub use wire::Tuning;
