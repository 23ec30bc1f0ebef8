//! Writes each task's rows to files of its own.
//!
//! Every attempt of a task names its files afresh, and its output lists them. So the result of the
//! query lists the files of the winning attempts and no others, and the planner commits just those.

mod encoder;
mod file;
mod folder;
pub(crate) mod partitions;
mod written;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;

pub use crate::wire::{Encoding, encoding::Format};
pub(crate) use file::File;
pub use folder::Folder;
pub use written::Written;

/// The file that a planner keeps in a write's folder for as long as the write lasts.
pub const LEASE: &str = "_lease";

/// What files a query's rows are to become.
#[derive(Clone)]
pub struct Shape {
    /// The query's columns, with the names, types and `NOT NULL` that they are stored with.
    pub schema: SchemaRef,
    pub encoding: Encoding,
    pub partitioned_by: Vec<usize>,
    pub one_file: bool,
}

impl Shape {
    /// The files of a table in the warehouse.
    pub fn table(schema: SchemaRef) -> Self {
        Self { schema, encoding: Encoding::default(), partitioned_by: Vec::new(), one_file: false }
    }

    /// Refuses columns that such files cannot hold, before any work is done.
    pub fn check(&self) -> Result<()> {
        encoder::check(&self.encoding, self.file_schema()?.as_ref())
    }

    /// Writes a file that has columns and no rows.
    pub async fn write_empty(&self, folder: &Folder) -> Result<Written> {
        File::create(folder, String::new(), self)?.finish().await
    }

    /// The columns that the files themselves hold.
    pub(crate) fn stored_columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len()).filter(|it| !self.partitioned_by.contains(it)).collect()
    }

    fn file_schema(&self) -> Result<SchemaRef> {
        Ok(self.schema.project(&self.stored_columns())?.into())
    }
}
