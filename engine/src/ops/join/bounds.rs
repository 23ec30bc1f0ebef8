//! Narrows a join that has no equal keys by its inequalities, such as `event.at < window.end`.
//!
//! The build side is sorted by one value. The rows that a probe row can match are then a run, which
//! a binary search finds. The join still tests each pair, so a run may be too long but never short.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, sort_to_indices, take, take_record_batch};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::logical_expr::Operator::{self, Gt, GtEq, Lt, LtEq};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::Itertools;

use crate::ops::{Node, Predicate};
use crate::rel::Col;
use crate::rel::expr::{Expr, bind, columns, lift};

/// Tests of the form `value < limit`, with any of the four operators.
#[derive(Clone)]
pub struct Bounds {
    /// Of a build row.
    value: Expr,
    /// Of a probe row.
    limits: Vec<(Operator, Expr)>,
}

/// The values of a sorted build side, without the nulls at its end.
pub struct Sorted {
    bounds: Bounds,
    values: ArrayRef,
}

impl Bounds {
    /// Those of the value that has the most.
    pub fn of(join: &Node) -> Option<Self> {
        let all = join.predicates.iter().filter_map(|it| inequality(it, join)).collect_vec();
        let of_value = |(value, ..): &(Expr, Operator, Expr)| {
            let same = all.iter().filter(|it| it.0.eq(value));
            let limits = same.map(|(_, operator, limit)| (*operator, limit.clone()));
            Self { value: value.clone(), limits: limits.collect() }
        };
        all.iter().map(of_value).max_by_key(|it| it.limits.len())
    }

    /// Fails if the value does for some row, though another test may be there to guard it.
    pub fn sort(&self, rows: &RecordBatch) -> Result<(RecordBatch, Sorted)> {
        let values = normalize_floats(&self.value.evaluate(rows)?.into_array(rows.num_rows())?);
        let order = sort_to_indices(&values, Some(SortOptions::new(false, false)), None)?;
        let known = order.slice(0, values.len() - values.logical_null_count());
        let sorted = Sorted { bounds: self.clone(), values: take(&values, &known, None)? };
        Ok((take_record_batch(rows, &order)?, sorted))
    }
}

/// A test as a value of the build side, an operator, and a value of the probe side.
fn inequality(test: &Predicate, join: &Node) -> Option<(Expr, Operator, Expr)> {
    let binary = test.expr.downcast_ref::<BinaryExpr>().filter(|_| !is_volatile(&test.expr))?;
    let operator = Some(*binary.op()).filter(|it| matches!(it, Lt | LtEq | Gt | GtEq))?;
    let (build, probe) = (join.children[0].schema(), join.children[1].schema());
    let tested = test.columns.iter().copied().map(Col).collect_vec();
    let of_side = |expr: &Expr, first: usize, side: &Schema| {
        let cols = (first..first + side.fields().len()).map(Col).collect_vec();
        let expr = bind(&lift(expr, &tested).ok()?, &cols, side).ok()?;
        let is_plain = !expr.data_type(side).ok()?.is_nested();
        (is_plain && !columns([&expr]).is_empty()).then_some(expr)
    };
    let read = |value, operator, limit| {
        Some((of_side(value, 0, &build)?, operator, of_side(limit, build.fields().len(), &probe)?))
    };
    read(binary.left(), operator, binary.right())
        .or_else(|| read(binary.right(), operator.swap()?, binary.left()))
}

impl Sorted {
    pub fn bytes(&self) -> usize {
        self.values.to_data().get_slice_memory_size().unwrap_or(0)
    }

    /// For each probe row, the build rows that are within its bounds. Fails as `sort` does.
    pub fn runs(&self, probe: &RecordBatch) -> Result<Vec<Range<u32>>> {
        let mut runs = vec![0..self.values.len() as u32; probe.num_rows()];
        for (operator, limit) in self.bounds.limits.iter().filter(|_| !self.values.is_empty()) {
            let limits = limit.evaluate(probe)?.into_array(runs.len())?;
            let is_upper = matches!(operator, Lt | LtEq);
            for (run, edge) in runs.iter_mut().zip(self.edges(*operator, &limits, is_upper)?) {
                match is_upper {
                    true => run.end = run.end.min(edge),
                    false => run.start = run.start.max(edge),
                }
            }
        }
        Ok(runs)
    }

    /// For each limit, how many values from the start pass the test, or else fail it. All the
    /// searches go in step, by the join's own comparison, which a null does not pass.
    fn edges(&self, operator: Operator, limits: &ArrayRef, passing: bool) -> Result<Vec<u32>> {
        let (mut edges, mut open) = (vec![0u32; limits.len()], self.values.len() as u32);
        while open > 0 {
            let step = open.div_ceil(2);
            let places = UInt32Array::from_iter_values(edges.iter().map(|edge| edge + step - 1));
            let tested = take(&self.values, &places, None)?.into();
            let passes = apply_cmp(operator, &tested, &limits.clone().into())?;
            let passes = passes.into_array(limits.len())?;
            for (edge, passes) in edges.iter_mut().zip(as_boolean_array(&passes)?) {
                *edge += step * u32::from((passes == Some(true)) == passing);
            }
            open -= step;
        }
        Ok(edges)
    }
}
