//! Sizes, compacts and relabels batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::compute::cast_with_options;
use arrow::datatypes::{ByteViewType, DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_select::dictionary::garbage_collect_any_dictionary;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;

/// The rows in a batch that operators aim for.
pub const BATCH_ROWS: usize = 8192;

/// Makes a batch that keeps its row count even with no columns.
pub fn with_schema(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}

/// Gives a batch the names and types of `schema`. A value that does not fit is an error.
pub fn cast_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(it, field)| cast_with_options(it, field.data_type(), &DEFAULT_CAST_OPTIONS));
    with_schema(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())
}

/// Whether its batches are cheap to merge. Merged dictionaries could overflow their keys.
pub fn is_flat(schema: &Schema) -> bool {
    let mut kinds = schema.fields().iter().map(|it| it.data_type());
    kinds.all(|kind| !kind.is_nested() && !matches!(kind, DataType::Dictionary(..)))
}

/// The bytes that a batch's rows use, leaving out the rest of any buffer that it is a slice of.
pub fn byte_size(batch: &RecordBatch) -> usize {
    let size = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View => 16 * column.len() + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => {
            16 * column.len() + column.as_binary_view().total_buffer_bytes_used()
        }
        _ => column
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| column.get_array_memory_size()),
    };
    batch.columns().iter().map(size).sum()
}

/// Lets go of what views and dictionaries would otherwise pin in memory and send whole.
pub fn compact(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().map(compact_array).collect::<Result<_, _>>()?;
    with_schema(batch.schema_ref(), columns, batch.num_rows())
}

fn compact_array(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Utf8View => {
            Ok(compact_views(array.as_string_view()).unwrap_or_else(|| array.clone()))
        }
        DataType::BinaryView => {
            Ok(compact_views(array.as_binary_view()).unwrap_or_else(|| array.clone()))
        }
        DataType::Dictionary(..) => {
            let used = garbage_collect_any_dictionary(array.as_any_dictionary())?;
            let used = used.as_any_dictionary();
            Ok(used.with_values(compact_array(used.values())?))
        }
        nested if nested.is_nested() => {
            let data = array.to_data();
            let children = data.child_data().iter();
            let children =
                children.map(|child| Ok(compact_array(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_, ArrowError>>()?;
            Ok(make_array(data.into_builder().child_data(children).build()?))
        }
        _ => Ok(array.clone()),
    }
}

fn compact_views<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
    let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
    (held > 0 && held > views.total_buffer_bytes_used() * 5 / 4).then(|| Arc::new(views.gc()) as _)
}
