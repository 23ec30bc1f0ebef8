//! Files as tables: listed, surveyed once for each version, and pruned by what is known of them.

pub(crate) mod bounds;
mod cloud;
pub(crate) mod drift;
mod file;
mod files;
pub(crate) mod formats;
pub mod listing;
mod load;
mod member;
pub(crate) mod partitions;
mod place;
mod provider;
mod sequential;
mod statistics;
mod version;

use file::Fetch;
pub(crate) use file::File;
pub use files::Files;
pub use formats::{Format, Options, without_compression};
pub use load::{Declared, Source};
pub use place::{Place, holds_secret, may_hold_secret, secret_refused};
pub use provider::FileTable;
pub(crate) use statistics::leaves;
pub(crate) use version::FileVersion;
pub use version::{LOCAL, display};
