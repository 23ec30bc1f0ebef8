//! Reference answers, the TPC-H harness and chaos runs.

pub mod answers;
pub mod chaos;
pub mod faults;
pub mod metadata;
pub mod tpch;
