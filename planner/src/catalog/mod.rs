//! The tables that SQL can name: the warehouse's, those of `--data`, files by their path, and the
//! planner's own in `system`.

mod data;
pub mod external;
mod places;
mod schema;
mod scope;
mod stored;
mod system;
pub mod view;

pub use data::DataFolder;
pub use places::{Access, Places};
pub use scope::{CATALOG, SYSTEM, Scope, Sources, unnamed};
pub use stored::Stored;
pub use system::SystemTables;
