//! Finds where the keys of sorted rows change.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_plan::WindowExpr;
use itertools::Itertools;

use crate::expr::Expr;
use crate::ops::group::stored_type;

/// Keys, each with its value in the last row so far.
pub struct Changes(Vec<(Expr, Option<ArrayRef>)>);

impl Changes {
    /// `None` unless the keys are equal exactly when they are the same bytes.
    pub fn of(keys: &[Expr], input: &Schema) -> Option<Self> {
        let is_exact = |key: &Expr| key.data_type(input).is_ok_and(|it| stored_type(&it).is_some());
        keys.iter()
            .all(is_exact)
            .then(|| Self(keys.iter().map(|key| (key.clone(), None)).collect()))
    }

    /// For the rows that tie in their partition's order.
    pub fn of_peers(window: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let order = window.order_by().iter().map(|key| key.expr.clone());
        Self::of(&window.partition_by().iter().cloned().chain(order).collect_vec(), input)
    }

    /// The runs of rows with equal keys, in a batch by itself.
    pub fn runs(&self, batch: &RecordBatch) -> Result<Vec<Range<u32>>> {
        let changed =
            Self(self.0.iter().map(|(key, _)| (key.clone(), None)).collect()).next(batch)?;
        let edges =
            [0].into_iter().chain(changed.set_indices_u32()).chain([batch.num_rows() as u32]);
        Ok(edges.tuple_windows().map(|(start, end)| start..end).collect())
    }

    /// The rows in which some key is not what it was in the row before.
    pub fn next(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let rows = batch.num_rows();
        let mut changed = BooleanBuffer::new_unset(rows);
        for (key, last) in self.0.iter_mut().filter(|_| rows > 0) {
            let values = key.evaluate(batch)?.into_array(rows)?;
            let first =
                last.replace(values.slice(rows - 1, 1)).unwrap_or_else(|| values.slice(0, 1));
            let before = concat(&[&first, &values.slice(0, rows - 1)])?;
            changed = &changed | distinct(&values, &before)?.values();
        }
        Ok(changed)
    }
}
