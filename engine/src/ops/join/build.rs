//! Reads a join's build side into tables, each as large as memory allows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::TryStreamExt;

use super::bounds::Bounds;
use super::index::INDEX_BYTES_PER_ROW;
use super::table::JoinTable;
use crate::batch::{byte_size, compact};
use crate::ops::{Node, Plan};
use crate::scope::Scope;
use crate::wire::Join;

/// Keeps a table's row numbers, and its strings' offsets, within 32 bits.
const LARGEST_PIECE: usize = 2 << 30;

pub struct Pieces {
    plan: Plan,
    op: Join,
    bounds: Option<Bounds>,
    context: Arc<TaskContext>,
    scope: Arc<Scope>,
    input: Option<SendableRecordBatchStream>,
    /// The batch that did not fit in the last piece.
    left_over: Option<RecordBatch>,
}

impl Pieces {
    pub fn new(node: &Node, op: Join, context: Arc<TaskContext>, scope: Arc<Scope>) -> Self {
        let bounds = Bounds::of(node).filter(|_| op.build_keys.is_empty());
        Self {
            plan: node.children[0].clone(),
            op,
            bounds,
            context,
            scope,
            input: None,
            left_over: None,
        }
    }

    pub async fn next(&mut self) -> Result<Arc<JoinTable>> {
        let input = match &mut self.input {
            Some(input) => input,
            None => self.input.insert(self.plan.execute(0, self.context.clone())?),
        };
        let (memory, mut batches) = (self.scope.reservation("a join's hash table"), Vec::new());
        loop {
            let batch = match self.left_over.take() {
                Some(batch) => batch,
                None => match input.try_next().await? {
                    Some(batch) => compact(batch)?,
                    None => break,
                },
            };
            // The rows are in memory twice while they are made into one batch.
            let indexes = if self.op.not_in_values > 0 { 3 } else { 1 };
            let bytes = 2 * byte_size(&batch) + indexes * INDEX_BYTES_PER_ROW * batch.num_rows();
            if batches.is_empty() {
                memory.grow(bytes);
            } else if memory.size() + bytes > LARGEST_PIECE || memory.try_grow(bytes).is_err() {
                self.left_over = Some(batch);
                break;
            }
            batches.push(batch);
        }
        let rows = concat_batches(&self.plan.schema(), &batches)?;
        drop(batches);
        Ok(JoinTable::new(rows, &self.op, self.bounds.as_ref(), self.left_over.is_none(), memory)?
            .into())
    }

    /// A table of no rows, to take a piece's place while the next is read.
    pub fn none(&self) -> Result<Arc<JoinTable>> {
        let (rows, memory) = (
            RecordBatch::new_empty(self.plan.schema()),
            self.scope.reservation("a join's hash table"),
        );
        Ok(JoinTable::new(rows, &self.op, None, false, memory)?.into())
    }
}
