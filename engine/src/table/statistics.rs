//! What footers say about a column: bounds for pruning, and estimates for planning.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::Field;
use datafusion::catalog::TableProvider;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::FileTable;
use super::bounds::{Bounds, can_prune};
use crate::numbers::is_integer;
use crate::wire;

/// Each array has an entry for each row group of the table.
pub struct ColumnStatistics {
    bounds: Option<Bounds>,
    pub group_bytes: Vec<u64>,
    summary: wire::table::Column,
}

impl ColumnStatistics {
    pub fn gather(table: &FileTable, field: &Field) -> Self {
        let (mut group_bytes, mut stored_bytes) = (Vec::new(), 0.0);
        let columns = table.schema().fields().len() as u64;
        for file in &table.files {
            let Some(footer) = file.footer() else {
                // Each column is taken to have an equal share of the file.
                let shares = file.groups().into_iter().map(|group| group.bytes / columns);
                stored_bytes += shares.clone().sum::<u64>() as f64;
                group_bytes.extend(shares);
                continue;
            };
            let leaves = leaves(footer, field);
            for group in footer.metadata().row_groups() {
                let chunks = || leaves.iter().filter_map(|&leaf| group.columns().get(leaf));
                group_bytes
                    .push(chunks().map(|chunk| chunk.uncompressed_size().max(0) as u64).sum());
                stored_bytes += chunks().map(|chunk| chunk.compressed_size() as f64).sum::<f64>();
            }
        }
        let rows = table.group_rows.iter().sum::<u64>().max(1) as f64;
        let bounds = Bounds::of_table(table, field);
        let range = bounds.as_ref().and_then(Bounds::range);
        let distinct = match range.filter(|_| is_integer(field.data_type())) {
            Some((min, max)) => max - min + 1.0,
            // A column that takes n bits for each value has about two to the n different ones.
            None => (8.0 * stored_bytes / rows).exp2().round().max(2.0),
        };
        let summary = wire::table::Column {
            distinct: distinct.clamp(1.0, rows),
            min: range.map(|(min, _)| min),
            max: range.map(|(_, max)| max),
            width: group_bytes.iter().sum::<u64>() as f64 / rows,
            disjoint: bounds.as_ref().is_some_and(Bounds::are_disjoint),
            zones: bounds.as_ref().and_then(Bounds::zones).unwrap_or_default(),
        };
        Self { bounds, group_bytes, summary }
    }

    /// What planning is told of the column, when these row groups are read.
    pub fn summary(&self, groups: &[usize]) -> wire::table::Column {
        let zones = groups.iter().filter_map(|&group| self.summary.zones.get(group).copied());
        wire::table::Column { zones: zones.collect(), ..self.summary }
    }
}

/// The file's leaf columns that make up `field`.
pub fn leaves(footer: &ArrowReaderMetadata, field: &Field) -> Vec<usize> {
    let schema = footer.parquet_schema();
    (0..schema.num_columns())
        .filter(|&leaf| schema.get_column_root(leaf).name() == field.name())
        .collect()
}

impl FileTable {
    fn bounds(&self, column: &Column) -> Option<&Bounds> {
        let schema = self.schema();
        let (index, _) = schema.column_with_name(&column.name).filter(|(_, it)| can_prune(it))?;
        self.column(index).bounds.as_ref()
    }
}

impl PruningStatistics for FileTable {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds(column)?.mins.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds(column)?.maxes.clone())
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.bounds(column)?.nulls.clone())
    }

    fn num_containers(&self) -> usize {
        self.group_rows.len()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from(self.group_rows.clone())))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
