//! How rows get from one task to another: divided into buckets, held, and fetched.

mod disk;
mod fetch;
mod flight;
pub mod hash;
mod output;
mod pool;
pub(crate) mod sketch;
mod slice;
mod spool;
mod store;
mod writer;

pub use fetch::Fetcher;
pub use flight::Encoder;
pub use output::Output;
pub use spool::Spool;
pub use store::{BadWorkDir, Store};
pub(crate) use writer::Writer;
