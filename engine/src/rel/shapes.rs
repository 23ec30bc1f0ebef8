//! Recognises the shapes in DataFusion's plans that span several nodes or kinds of node.

use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, AggregateMode};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::work_table::WorkTableExec;

use crate::expr::Expr;
use crate::ops::Plan;

/// The partial aggregate below a final one.
pub fn partial_aggregate(plan: &Plan) -> Option<&Plan> {
    let last = plan
        .downcast_ref::<AggregateExec>()
        .filter(|it| it.mode().input_mode() == AggregateInputMode::Partial)?;
    let first = last.input().downcast_ref::<AggregateExec>()?;
    (*first.mode() == AggregateMode::Partial).then_some(last.input())
}

/// The expressions by which all of a window node's functions are partitioned.
pub fn window_keys(plan: &Plan) -> Option<Vec<Expr>> {
    let bounded =
        plan.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    let windows =
        bounded.or(plan.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))?;
    let shared = |key: &&Expr| windows.iter().all(|window| window.partition_by().contains(key));
    Some(windows.first()?.partition_by().iter().filter(shared).cloned().collect())
}

/// Whether the plan is part of a recursive query's step, which runs again for each round.
pub fn reads_work_table(plan: &Plan) -> bool {
    plan.is::<WorkTableExec>()
        || match plan.downcast_ref::<RecursiveQueryExec>() {
            Some(recursive) => reads_work_table(recursive.static_term()),
            None => plan.children().into_iter().any(reads_work_table),
        }
}
