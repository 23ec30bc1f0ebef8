//! Skips the pages of a row group whose bounds, in the page index, fail a test.
//!
//! Only a sorted column is tried: elsewhere few pages would go. And only in a local file, since in
//! an object store the index would cost a round trip.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::cast;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use itertools::Itertools;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::ahead::Group;
use super::{Recipe, Test};
use crate::batch::BATCH_ROWS;
use crate::table::bounds::{can_prune, trusted};

/// The runs of rows that may pass, in order. None is empty.
pub fn rows_to_read(group: &Group, recipe: &Recipe) -> VecDeque<Range<usize>> {
    let rows = group.footer.metadata().row_group(group.index).num_rows().max(0) as usize;
    let tests = recipe.tests.iter().filter(|_| group.file.is_local() && rows > BATCH_ROWS);
    let skipped = tests.filter_map(|test| failing_pages(group, test, rows)).flatten();
    let (mut runs, mut start) = (VecDeque::new(), 0);
    for page in skipped.sorted_by_key(|page| page.start).chain(std::iter::once(rows..rows)) {
        runs.extend((start < page.start).then_some(start..page.start));
        start = start.max(page.end);
    }
    runs
}

/// An index that is absent or makes no sense skips nothing.
fn failing_pages(group: &Group, test: &Test, rows: usize) -> Option<Vec<Range<usize>>> {
    let Test::Predicate(predicate, pruning) = test else { return None };
    let [field] = &predicate.schema.fields()[..] else { return None };
    let (metadata, kind) = (group.footer.metadata().row_group(group.index), field.data_type());
    let converter = trusted(&group.footer, &[metadata], field).filter(|_| can_prune(field))?;
    let leaf = converter.parquet_column_index()?;
    let chunk = metadata.column(leaf);
    let bounds = group.file.read_local(chunk.column_index_range()?).ok()?;
    let bounds = decode_column_index(&bounds, chunk.column_type()).ok()?;
    if !bounds.is_sorted() || bounds.num_pages() < 2 {
        return None;
    }
    let offsets =
        decode_offset_index(&group.file.read_local(chunk.offset_index_range()?).ok()?).ok()?;
    let starts = offsets.page_locations().iter().map(|page| page.first_row_index as usize);
    let pages = starts.chain([rows]).tuple_windows().map(|(start, end)| start..end).collect_vec();
    if pages.len() as u64 != bounds.num_pages() || pages.iter().any(Range::is_empty) {
        return None;
    }

    let mut index = PageIndexBuilder::try_new(1, leaf + 1).ok()?;
    index.try_put_column_index(bounds, 0, leaf).ok()?;
    index.try_put_offset_index(offsets, 0, leaf).ok()?;
    let index = index.try_build().ok()?;
    let bounds = PageBounds {
        mins: cast(&converter.data_page_mins(&index, &[0]).ok()?, kind).ok()?,
        maxes: cast(&converter.data_page_maxes(&index, &[0]).ok()?, kind).ok()?,
        nulls: Arc::new(converter.data_page_null_counts(&index, &[0]).ok()?),
    };
    let pruning = pruning.get_or_init(|| {
        let builder = PruningPredicateBuilder::new().with_file_schema(predicate.schema.clone());
        builder.try_build(predicate.expr.clone()).ok().map(Box::new)
    });
    let may_pass = pruning.as_ref()?.prune(&bounds).ok()?;
    Some(pages.into_iter().zip(may_pass).filter(|(_, may)| !may).map(|(page, _)| page).collect())
}

/// Of the one column that a test reads.
struct PageBounds {
    mins: ArrayRef,
    maxes: ArrayRef,
    nulls: ArrayRef,
}

impl PruningStatistics for PageBounds {
    fn min_values(&self, _: &Column) -> Option<ArrayRef> {
        Some(self.mins.clone())
    }

    fn max_values(&self, _: &Column) -> Option<ArrayRef> {
        Some(self.maxes.clone())
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        Some(self.nulls.clone())
    }

    fn num_containers(&self) -> usize {
        self.mins.len()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
