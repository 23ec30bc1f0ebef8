//! The formats besides Parquet.
//!
//! None has a footer that tells all. So the planner *surveys* each file: it reads the start, or
//! all of a small one, for its columns, how to decode it, and where it can be cut into groups.

mod csv;
mod ipc;
mod json;
mod name;
mod options;
mod text;

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use prost::Message;

use super::File;
use super::sequential::Sequential;
use crate::wire::split::Group;
use crate::wire::{Reading, Span, reading};
pub(super) use csv::{name_columns, share_names, share_spelling};
pub use json::skip_new_keys;
pub use name::{Format, without_compression};
pub use options::Options;

/// The most that a reader holds of a remote file.
pub const READER_BYTES: usize = Sequential::MOST_BYTES;
/// How many times larger a compressed file is taken to be, for estimates.
pub(super) const COMPRESSION_RATIO: u64 = 5;

/// All that a survey depends on, besides the file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub format: Format,
    pub options: Options,
    /// How much to read, uncompressed.
    pub sample_bytes: u64,
}

pub(super) struct Survey {
    pub schema: SchemaRef,
    pub reading: Reading,
    pub groups: Vec<Group>,
}

impl Survey {
    pub fn memory_size(&self) -> usize {
        self.schema.fields().size() + 2 * self.reading.encoded_len() + size_of_val(&*self.groups)
    }
}

/// Each call blocks.
pub type Rows = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(super) fn survey(file: Arc<File>, question: &Question) -> Result<Survey> {
    let compression = question.options.compression(&file.version.path).into();
    let reading = Reading { compression, ..Reading::default() };
    match question.format {
        Format::Csv => csv::survey(file, reading, question),
        Format::Json => json::survey(file, reading, question),
        Format::Arrow => ipc::survey(file, reading),
        Format::Parquet => internal_err!("a Parquet file has a footer, and needs no survey"),
    }
}

/// The rows of `span`, or of the whole file, as `schema`. A column that the file lacks is null.
pub fn read(
    file: Arc<File>,
    reading: &Reading,
    span: Option<Span>,
    schema: SchemaRef,
) -> Result<Rows> {
    match &reading.format {
        Some(reading::Format::Csv(dialect)) => csv::read(file, reading, dialect, span, schema),
        Some(reading::Format::Json(json)) => json::read(file, reading, *json, span, schema),
        Some(reading::Format::Arrow(_)) => ipc::read(file, reading, span, schema),
        None => internal_err!("a file of no format"),
    }
}

/// Runs work that waits for a file. The caller's thread is free meanwhile.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

fn decompressed(bytes: Sequential, reading: &Reading) -> Result<Box<dyn Read + Send>> {
    reading.compression.parse::<FileCompressionType>()?.convert_read(bytes)
}
