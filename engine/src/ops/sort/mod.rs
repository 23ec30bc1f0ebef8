//! Stands in for a sort whose rows fit in memory.
//!
//! DataFusion sorts each batch and merges them all, at several comparisons of whole keys for each
//! row. This sorts once, by a few bytes of each key. What does not fit is handed to DataFusion's.

mod order;

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::once::as_plan;
use super::stream::{Batches, taking_turns};
use super::{Node, Plan};
use crate::batch::{BATCH_ROWS, byte_size, compact, is_flat, with_schema};

/// The sort itself cannot pause, so this bounds how long it keeps its thread.
const MOST_ROWS: usize = 4 << 20;
/// Keeps the offsets of text within 32 bits.
const MOST_BYTES: usize = 1 << 30;

pub fn takes(plan: &Plan) -> bool {
    plan.downcast_ref::<SortExec>().is_some_and(|exec| {
        let known = exec.input().equivalence_properties();
        exec.fetch().is_none()
            && is_flat(&exec.schema())
            && exec.input().output_partitioning().partition_count() == 1
            && matches!(known.ordering_satisfy(exec.expr().clone()), Ok(false))
    })
}

pub fn execute(node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let exec = node.children[0].downcast_ref::<SortExec>();
    let exec = exec.ok_or_else(|| internal_datafusion_err!("no sort to stand in for"))?;
    let exec = SortExec::new(exec.expr().clone(), exec.input().clone());
    Ok(stream::once(sort(exec, context)).try_flatten().boxed())
}

async fn sort(exec: SortExec, context: Arc<TaskContext>) -> Result<Batches> {
    let (schema, mut input) =
        (exec.schema(), taking_turns(exec.input().execute(0, context.clone())?));
    let memory = MemoryConsumer::new("a sort").with_can_spill(true).register(context.memory_pool());
    let fields = exec
        .expr()
        .iter()
        .map(|key| Ok(SortField::new_with_options(key.expr.data_type(&schema)?, key.options)));
    let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
    let (mut batches, mut keys, mut bytes) = (Vec::new(), converter.empty_rows(0, 0), 0);
    while let Some(batch) = input.try_next().await? {
        let batch = compact(batch)?;
        append_keys(&exec, &converter, &batch, &mut keys)?;
        bytes += byte_size(&batch);
        batches.push(batch);
        // The rows are in memory twice while they are made into one batch.
        let needed = 2 * bytes + keys.size() + order::BYTES_PER_ROW * keys.num_rows();
        if keys.num_rows() > MOST_ROWS || bytes > MOST_BYTES || memory.try_resize(needed).is_err() {
            let rows = stream::iter(batches).map(Ok).chain(input).boxed();
            let input = as_plan(exec.input().properties().clone(), rows);
            return Ok(SortExec::new(exec.expr().clone(), input).execute(0, context)?.boxed());
        }
    }
    let order = UInt32Array::from(order::of(&keys));
    let rows = concat_batches(&schema, &batches)?;
    memory.resize(bytes + order.values().inner().len());
    let sorted = (0..order.len()).step_by(BATCH_ROWS).map(move |first| {
        let (_held, part) = (&memory, order.slice(first, BATCH_ROWS.min(order.len() - first)));
        Ok(match rows.num_columns() {
            0 => with_schema(&schema, Vec::new(), part.len())?,
            _ => compact(take_record_batch(&rows, &part)?)?,
        })
    });
    Ok(taking_turns(stream::iter(sorted)))
}

fn append_keys(
    exec: &SortExec,
    converter: &RowConverter,
    batch: &RecordBatch,
    keys: &mut Rows,
) -> Result<()> {
    let columns = exec.expr().iter().map(|key| Ok(key.evaluate_to_sort_column(batch)?.values));
    Ok(converter.append(keys, &columns.collect::<Result<Vec<_>>>()?)?)
}
