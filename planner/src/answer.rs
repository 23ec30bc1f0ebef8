//! A whole result in the planner: in memory while there is room, and then on disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::human_readable_size;
use ebbtide_engine::batch::byte_size;
use ebbtide_engine::error::query_error;
use ebbtide_engine::exchange::Output;
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::{QueryError, Slice, StageReport};

use crate::Cluster;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, QueryError>> + Send>;

pub struct Answer {
    output: Output,
    pub rows: u64,
    bytes: u64,
    most_bytes: u64,
    /// Each stage with its measurements, if the query asked for them.
    pub report: Vec<StageReport>,
}

impl Answer {
    pub fn empty(cluster: &Cluster) -> Self {
        let (output, most_bytes) = (cluster.store.output(1), cluster.settings.max_result_bytes);
        Self { output, rows: 0, bytes: 0, most_bytes, report: Vec::new() }
    }

    pub fn with_report(self, report: Vec<StageReport>) -> Self {
        Self { report, ..self }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<(), QueryError> {
        let bytes = byte_size(&batch);
        (self.rows, self.bytes) = (self.rows + batch.num_rows() as u64, self.bytes + bytes as u64);
        if self.bytes > self.most_bytes {
            let limit = human_readable_size(self.most_bytes as usize);
            let message =
                format!("the result is larger than {limit}, the planner's --max-result-bytes");
            return Err(QueryError::new(Kind::Exhausted, message));
        }
        self.output.push(0, batch, bytes)
    }

    pub fn batches(self) -> Batches {
        let read = Arc::new(self.output).read(&Slice::WHOLE);
        Box::new(read.map(|it| Ok(it.map_err(|error| query_error(&error.into()))?.1)))
    }
}
