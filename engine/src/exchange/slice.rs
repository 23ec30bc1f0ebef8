//! Cuts a batch down to the rows and columns that a reader wants.

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use ebbtide_proto::slice::Within;
use ebbtide_proto::{Slice, Zone};

use crate::batch::compact;
use crate::numbers::integers;

pub fn zone_of(keys: &dyn Array) -> Zone {
    match (integers(keys), keys.nulls()) {
        (None, _) => Zone::ALL,
        (Some(keys), None) => keys.iter().copied().collect(),
        (Some(keys), Some(nulls)) => nulls.valid_indices().map(|row| keys[row]).collect(),
    }
}

/// `None` if no row is wanted.
pub fn select(batch: RecordBatch, slice: &Slice) -> Result<Option<RecordBatch>, ArrowError> {
    let wanted = slice.within.map(|within| rows_within(&batch, within)).transpose()?;
    let batch = match &slice.columns {
        Some(columns) => {
            batch.project(&columns.indexes.iter().map(|&it| it as usize).collect::<Vec<_>>())?
        }
        None => batch,
    };
    Ok(match wanted.map(|wanted| (wanted.true_count(), wanted)) {
        Some((0, _)) => None,
        Some((count, wanted)) if count < batch.num_rows() => {
            Some(compact(filter_record_batch(&batch, &wanted)?)?)
        }
        _ => Some(batch),
    })
}

fn rows_within(batch: &RecordBatch, within: Within) -> Result<BooleanArray, ArrowError> {
    let column = batch.columns().get(within.column as usize);
    let Some((column, keys)) = column.and_then(|it| Some((it, integers(it)?))) else {
        return Err(ArrowError::InvalidArgumentError("a zone needs a column of integers".into()));
    };
    let inside = BooleanBuffer::collect_bool(keys.len(), |row| within.zone.has(keys[row]));
    Ok(BooleanArray::new(inside, column.nulls().cloned()))
}
