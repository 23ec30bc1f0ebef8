//! Scans CSV, JSON and Arrow files: decodes the wanted columns of every row, and then tests them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{DataFusionError, Result, not_impl_datafusion_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio_util::task::AbortOnDropHandle;

use super::constants::Constants;
use super::{ROW_INDEX, Recipe};
use crate::batch::with_schema;
use crate::ops::stream::Batches;
use crate::scope::Scope;
use crate::table::FileVersion;
use crate::table::formats::{self, READER_BYTES, Rows, blocking};
use crate::wire::{Span, Split};

/// So many files of an object store are opened at once, each of which starts a small download.
const FILES_AHEAD: usize = 16;

struct Reader {
    rows: Rows,
    recipe: Arc<Recipe>,
    constants: Constants,
    /// The place in the file of the next row, if that is known.
    next_row: Option<u64>,
}

pub fn scan(splits: Vec<Split>, recipe: Arc<Recipe>, scope: Arc<Scope>) -> Batches {
    let is_local = splits.iter().all(Split::is_local);
    let reserved = scope.reservation("a download");
    reserved.grow(if is_local { 0 } else { READER_BYTES });
    let pieces = splits.into_iter().flat_map(|split| {
        let split = Arc::new(split);
        spans(&split).into_iter().map(move |span| (split.clone(), span))
    });
    let open = move |(split, span)| {
        let _held_while_the_scan_lasts = &reserved;
        let opening =
            AbortOnDropHandle::new(tokio::spawn(open(split, span, recipe.clone(), scope.clone())));
        async { opening.await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))? }
    };
    let readers = stream::iter(pieces).map(open).buffered(if is_local { 1 } else { FILES_AHEAD });
    readers.map_ok(|reader| stream::try_unfold(reader, next)).try_flatten().boxed()
}

/// Groups that follow each other are read in one go.
fn spans(split: &Split) -> Vec<Option<Span>> {
    let joined = split.groups.iter().map(|group| group.span).coalesce(|a, b| match (a, b) {
        (Some(a), Some(b)) if a.end == b.start => Ok(Some(Span { end: b.end, ..a })),
        apart => Err(apart),
    });
    joined.collect()
}

async fn open(
    split: Arc<Split>,
    span: Option<Span>,
    recipe: Arc<Recipe>,
    scope: Arc<Scope>,
) -> Result<Option<Reader>> {
    let Some(constants) = Constants::of(&split, &recipe)? else { return Ok(None) };
    let is_stored = |field: &&FieldRef| constants.get(field).is_none() && field.name() != ROW_INDEX;
    let stored =
        Schema::new(recipe.source.fields().iter().filter(is_stored).cloned().collect_vec());
    let file = scope.files.open_to_scan(FileVersion::of(&split)).await?;
    let reading = split.reading.clone().unwrap_or_default();
    let rows = blocking(move || formats::read(file, &reading, span, stored.into())).await?;
    let next_row = span.map_or(Some(0), |span| span.rows_before);
    Ok(Some(Reader { rows, recipe, constants, next_row }))
}

/// The task waits for each batch, so it never has two threads at work.
async fn next(reader: Option<Reader>) -> Result<Option<(RecordBatch, Option<Reader>)>> {
    let Some(mut reader) = reader else { return Ok(None) };
    let (batch, mut reader) =
        blocking(move || Ok((reader.rows.next().transpose()?, reader))).await?;
    batch.map(|batch| Ok((reader.test(&batch)?, Some(reader)))).transpose()
}

impl Reader {
    fn test(&mut self, stored: &RecordBatch) -> Result<RecordBatch> {
        let Recipe { source, output, tests } = &*self.recipe;
        let columns = source.fields().iter().map(|field| self.column(field, stored));
        let mut batch = with_schema(source, columns.collect::<Result<_>>()?, stored.num_rows())?;
        self.next_row = self.next_row.map(|row| row + stored.num_rows() as u64);
        for test in tests {
            let columns = test.columns().iter().map(|&it| batch.column(it).clone()).collect();
            let passes = BooleanArray::new(test.run(columns, batch.num_rows())?, None);
            batch = filter_record_batch(&batch, &passes)?;
        }
        Ok(with_schema(
            output,
            batch.columns()[..output.fields().len()].to_vec(),
            batch.num_rows(),
        )?)
    }

    fn column(&self, field: &FieldRef, stored: &RecordBatch) -> Result<ArrayRef> {
        let rows = stored.num_rows();
        if let Some(column) = stored.column_by_name(field.name()) {
            return Ok(column.clone());
        } else if let Some(value) = self.constants.get(field) {
            return Ok(take(value, &UInt32Array::from(vec![0; rows]), None)?);
        }
        let first = self.next_row.ok_or_else(|| {
            not_impl_datafusion_err!("file_row_index() of a file this large needs Parquet")
        })? as i64;
        Ok(Arc::new(Int64Array::from_iter_values(first..first + rows as i64)))
    }
}
