//! Narrows a join that has no equal keys by its inequalities, such as `event.at < window.end`.
//!
//! The build side is sorted by one value. The rows that a probe row can match are then a run, which
//! binary searches find. Another value narrows the run as far as it rises with the first, as the
//! ends of intervals do with their starts. The join still tests each pair, so a run may be too long
//! but never short.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, make_comparator};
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

use crate::expr::{Col, Expr, bind, columns, lift};
use crate::ops::{Node, Predicate};

/// A test of the form `value < limit`, with any of the four operators.
#[derive(Clone)]
struct Bound {
    /// Of a build row.
    value: Expr,
    operator: Operator,
    /// Of a probe row.
    limit: Expr,
}

/// The first is of the value that has the most.
pub struct Bounds(Vec<Bound>);

pub struct Sorted {
    /// How many rows there are before those whose first value is null.
    rows: usize,
    /// Each with values that never fall, and that pass it wherever a row's own does.
    bounds: Vec<(Bound, ArrayRef)>,
}

impl Bound {
    fn is_upper(&self) -> bool {
        matches!(self.operator, Lt | LtEq)
    }

    /// For each limit, how many of `rising` pass an upper bound, or fail a lower one. All the
    /// searches go in step, by the join's own comparison, which a null does not pass.
    fn edges(&self, rising: &ArrayRef, limits: &ArrayRef) -> Result<Vec<u32>> {
        let (mut edges, mut open) = (vec![0u32; limits.len()], rising.len() as u32);
        while open > 0 {
            let step = open.div_ceil(2);
            let places = UInt32Array::from_iter_values(edges.iter().map(|edge| edge + step - 1));
            let tested = take(rising, &places, None)?.into();
            let passes = apply_cmp(self.operator, &tested, &limits.clone().into())?;
            let passes = passes.into_array(limits.len())?;
            for (edge, passes) in edges.iter_mut().zip(as_boolean_array(&passes)?) {
                *edge += step * u32::from((passes == Some(true)) == self.is_upper());
            }
            open -= step;
        }
        Ok(edges)
    }

    /// At each row, the least value from there on, or for a lower bound the greatest up to there.
    fn rising(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let values = self.values(rows)?;
        let compare = make_comparator(&values, &values, SortOptions::new(!self.is_upper(), false))?;
        let mut best = None;
        let mut best_so_far = |row: usize| {
            *best.insert(best.filter(|&it| compare(it, row).is_le()).unwrap_or(row)) as u32
        };
        let mut places = vec![0; values.len()];
        match self.is_upper() {
            true => (0..values.len()).rev().for_each(|row| places[row] = best_so_far(row)),
            false => (0..values.len()).for_each(|row| places[row] = best_so_far(row)),
        }
        Ok(take(&values, &UInt32Array::from(places), None)?)
    }

    /// Both zeros, and all NaNs, compare as equal and so must sort so.
    fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        Ok(normalize_floats(&self.value.evaluate(rows)?.into_array(rows.num_rows())?))
    }
}

impl Bounds {
    pub fn of(join: &Node) -> Option<Self> {
        let mut all = join.predicates.iter().filter_map(|it| inequality(it, join)).collect_vec();
        let alike = |bound: &&Bound| all.iter().filter(|it| it.value.eq(&bound.value)).count();
        let first = all.iter().position_max_by_key(alike)?;
        all.swap(0, first);
        Some(Self(all))
    }

    /// Fails if a value does for some row, though another test may be there to guard it.
    pub fn sort(&self, rows: &RecordBatch) -> Result<(RecordBatch, Sorted)> {
        let values = self.0[0].values(rows)?;
        let order = sort_to_indices(&values, Some(SortOptions::new(false, false)), None)?;
        let sorted = take_record_batch(rows, &order)?;
        let known = sorted.slice(0, values.len() - values.logical_null_count());
        let bounds = self.0.iter().map(|bound| Ok((bound.clone(), bound.rising(&known)?)));
        Ok((sorted, Sorted { rows: known.num_rows(), bounds: bounds.collect::<Result<_>>()? }))
    }
}

fn inequality(test: &Predicate, join: &Node) -> Option<Bound> {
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
        let limit = of_side(limit, build.fields().len(), &probe)?;
        Some(Bound { value: of_side(value, 0, &build)?, operator, limit })
    };
    read(binary.left(), operator, binary.right())
        .or_else(|| read(binary.right(), operator.swap()?, binary.left()))
}

impl Sorted {
    pub fn bytes(&self) -> usize {
        self.bounds.iter().map(|(_, it)| it.to_data().get_slice_memory_size().unwrap_or(0)).sum()
    }

    /// For each probe row, the build rows that may be within its bounds. Fails as `sort` does.
    pub fn runs(&self, probe: &RecordBatch) -> Result<Vec<Range<u32>>> {
        let mut runs = vec![0..self.rows as u32; probe.num_rows()];
        for (bound, rising) in &self.bounds {
            let limits = bound.limit.evaluate(probe)?.into_array(runs.len())?;
            for (run, edge) in runs.iter_mut().zip(bound.edges(rising, &limits)?) {
                match bound.is_upper() {
                    true => run.end = run.end.min(edge),
                    false => run.start = run.start.max(edge),
                }
            }
        }
        Ok(runs)
    }
}
