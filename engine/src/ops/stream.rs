//! What the operators' streams have in common.

use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::batch::BATCH_ROWS;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How long an operator keeps its thread before other tasks, and cancellation, get a turn.
const TURN: Duration = Duration::from_millis(5);

/// Gives up the thread between batches whenever it has had it for a turn.
pub fn taking_turns(batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    let next = async |(mut batches, mut turn): (Batches, Instant)| {
        if turn.elapsed() > TURN {
            tokio::task::yield_now().await;
            turn = Instant::now();
        }
        Some((batches.next().await?, (batches, turn)))
    };
    stream::unfold((batches.boxed(), Instant::now()), next).fuse().boxed()
}

/// Joins small batches into large ones, in order, and takes turns while it waits for them.
pub fn paced(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let coalescer = BatchCoalescer::new(schema, BATCH_ROWS)
        .with_biggest_coalesce_batch_size(Some(BATCH_ROWS / 8));
    let next = async |(mut batches, mut coalescer): (Batches, BatchCoalescer)| loop {
        if let Some(batch) = coalescer.next_completed_batch() {
            return Ok(Some((batch, (batches, coalescer))));
        }
        match batches.try_next().await? {
            Some(batch) => {
                if batch.num_rows() > BATCH_ROWS / 8 {
                    // Flushing first lets the large batch through without a copy.
                    coalescer.finish_buffered_batch()?;
                }
                coalescer.push_batch(batch)?;
            }
            None if coalescer.is_empty() => return Ok(None),
            None => coalescer.finish_buffered_batch()?,
        }
    };
    stream::try_unfold((taking_turns(batches), coalescer), next).boxed()
}

/// A batch of any size as batches of the usual size.
pub fn sliced(batch: RecordBatch) -> Batches {
    let rows = batch.num_rows();
    let slice = move |first| Ok(batch.slice(first, BATCH_ROWS.min(rows - first)));
    taking_turns(stream::iter((0..rows).step_by(BATCH_ROWS).map(slice)))
}

/// The positions of the set bits.
pub fn positions(bits: &BooleanBuffer) -> UInt32Array {
    let mut positions = Vec::with_capacity(bits.count_set_bits());
    positions.extend(bits.set_indices_u32());
    positions.into()
}
