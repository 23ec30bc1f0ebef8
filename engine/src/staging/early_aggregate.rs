//! Aggregates the largest input of inner joins before it is joined, where that leaves few rows.
//!
//! Its rows become partial states, one for each value of the columns that are still needed. A join
//! that repeats or drops a state repeats or drops its rows, so no key has to be unique.
//!
//! ```text
//! sum(amount) by category              merge the states by category
//!   Join on sales.sku = items.sku  =>    Join on sales.sku = items.sku
//!     Scan: sales                          partial sum(amount) by sku
//!                                            Scan: sales
//! ```

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use itertools::Itertools;

use super::fragment::Fragment;
use crate::expr::{Col, Cols, Expr, column, columns, lift};
use crate::rel::{Aggregate, cannot_fail};

/// A task must have this many rows for each group.
const LEAST_GAIN: f64 = 4.0;

pub struct EarlyAggregate<'a> {
    aggregate: &'a Aggregate,
    /// The aggregate's input columns, by position.
    input: &'a [Col],
    keys: Vec<Expr>,
    arguments: Cols,
}

impl<'a> EarlyAggregate<'a> {
    /// `None` unless the functions may also see rows that a join will drop.
    pub fn of(aggregate: &'a Aggregate, input: &'a [Col]) -> Option<Self> {
        let exec = aggregate.exec();
        let merges = |function: &Arc<AggregateFunctionExpr>| {
            matches!(function.fun().name(), "count" | "sum" | "avg" | "min" | "max")
                && !function.is_distinct()
                && function.order_bys().is_empty()
        };
        let arguments = exec.aggr_expr().iter().flat_map(|it| it.expressions()).collect_vec();
        let keys = exec.group_expr().input_exprs();
        let is_possible = exec.group_expr().is_single()
            && exec.aggr_expr().iter().all(merges)
            && exec.filter_expr().iter().all(Option::is_none)
            && arguments.iter().all(|it| cannot_fail(it, &exec.input().schema()))
            && !keys.iter().any(is_volatile);
        let lift =
            |all: &[Expr]| all.iter().map(|it| lift(it, input).ok()).collect::<Option<Vec<_>>>();
        let (keys, arguments) = (lift(&keys)?, columns(&lift(&arguments)?));
        is_possible.then_some(Self { aggregate, input, keys, arguments })
    }

    /// What is needed above the joins once this has been applied.
    pub fn leaves(&self) -> Cols {
        columns(&self.keys).into_iter().chain(self.aggregate.states.iter().copied()).collect()
    }

    pub fn pays(&self, fragment: &Fragment, groups: f64) -> bool {
        self.arguments.iter().all(|col| fragment.cols.contains(col))
            && fragment.rows >= LEAST_GAIN * groups * fragment.tasks.len() as f64
    }

    /// Leaves the columns in `by`, which is not empty, and the states.
    pub fn apply(&self, mut fragment: Fragment, by: &[Col], groups: f64) -> Result<Fragment> {
        let schema = fragment.plan.schema();
        let rebound = |function: &Arc<AggregateFunctionExpr>| {
            let arguments = function.expressions().into_iter();
            let arguments = arguments.map(|it| fragment.bind(&lift(&it, self.input)?));
            let function = function.with_new_expressions(arguments.try_collect()?, Vec::new());
            function.map(Arc::new).ok_or_else(|| internal_datafusion_err!("other arguments"))
        };
        let functions = self.aggregate.exec().aggr_expr().iter().map(rebound);
        let functions: Vec<_> = functions.collect::<Result<_>>()?;
        let key = |&col| {
            Ok((fragment.column(col)?, schema.field(fragment.position(col)?).name().clone()))
        };
        let grouping = PhysicalGroupBy::new_single(by.iter().map(key).collect::<Result<_>>()?);
        let (filters, input) = (vec![None; functions.len()], fragment.plan.clone());
        let plan = AggregateExec::try_new(
            AggregateMode::Partial,
            grouping,
            functions,
            filters,
            input,
            schema,
        )?;
        fragment.keep_only(&by.iter().map(|&col| (col, col)).collect_vec());
        fragment.rows = groups * fragment.tasks.len() as f64;
        Ok(fragment.stack(Arc::new(plan), [by, &self.aggregate.states].concat()))
    }

    /// Whether a fragment has states where the aggregate would expect its arguments.
    pub fn is_in(&self, fragment: &Fragment) -> bool {
        self.aggregate.states.first().is_some_and(|state| fragment.cols.contains(state))
    }

    /// Gives joined states the columns of the aggregate's own partial step.
    pub fn arrange(&self, fragment: Fragment) -> Result<Fragment> {
        let exprs =
            self.keys.iter().cloned().chain(self.aggregate.states.iter().copied().map(column));
        let schema = self.aggregate.partial.schema();
        let named =
            exprs.zip(schema.fields()).map(|(expr, it)| (Col::UNNAMED, expr, it.name().clone()));
        fragment.project(&Cols::new(), named.collect())
    }
}
