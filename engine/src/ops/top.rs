//! Lets a scan below a top-k sort drop the rows that cannot reach the top any more.
//!
//! The sort keeps its threshold in an expression. As the scan's last test, that spares the
//! decoding of every other column for all but a few rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::{Node, Plan, Predicate};
use crate::expr::{Col, Expr, as_col, lift};
use crate::wire::node::Op;
use crate::wire::scan::{Step, step};

pub fn with_threshold_in_scan(plan: &Plan) -> Result<Option<Plan>> {
    let Some(sort) = plan.downcast_ref::<SortExec>() else { return Ok(None) };
    let Some(threshold) = sort.dynamic_expressions_produced().pop() else { return Ok(None) };
    let input = filtered(sort.input(), threshold)?;
    input.map(|input| replace_children_if_necessary(plan.clone(), vec![input])).transpose()
}

fn filtered(plan: &Plan, test: Expr) -> Result<Option<Plan>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let sources: Vec<_> = projection.expr().iter().map(|it| as_col(&it.expr)).collect();
        if collect_columns(&test).iter().any(|column| sources[column.index()].is_none()) {
            return Ok(None);
        }
        let sources: Vec<_> = sources.into_iter().map(|it| it.unwrap_or(Col::UNNAMED)).collect();
        let input = filtered(projection.input(), lift(&test, &sources)?)?;
        return input
            .map(|input| replace_children_if_necessary(plan.clone(), vec![input]))
            .transpose();
    }
    let Some(node @ Node { op: Op::Scan(scan), .. }) = plan.downcast_ref() else { return Ok(None) };
    let (mut node, mut scan) = (node.clone(), scan.clone());
    scan.steps.push(Step { kind: Some(step::Kind::Predicate(node.predicates.len() as u32)) });
    // The output's columns are the first of the source's.
    let cols: Vec<_> = (0..node.source.fields().len()).map(Col).collect();
    node.predicates.push(Predicate::new(&test, &cols, &node.source)?);
    Ok(Some(Arc::new(Node { op: Op::Scan(scan), ..node })))
}
