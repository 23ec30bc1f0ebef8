//! Carries what DataFusion's own encoding of a plan would lose.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::{CastExpr, Literal, lit};
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy};
use datafusion_proto::protobuf::PhysicalPlanNode;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;

use crate::expr::Expr;
use crate::ops::Plan;

/// DataFusion would decode a `Float16` literal as a `Float32`, so it travels as a cast of one.
pub fn wrap_half_float(expr: Expr) -> Result<Expr> {
    Ok(match expr.downcast_ref().map(Literal::value) {
        Some(half @ ScalarValue::Float16(Some(_))) => {
            Arc::new(CastExpr::new(lit(half.cast_to(&DataType::Float32)?), DataType::Float16, None))
        }
        _ => expr,
    })
}

pub fn unwrap_half_float(expr: Expr) -> Result<Expr> {
    let cast = expr.downcast_ref::<CastExpr>().filter(|it| *it.cast_type() == DataType::Float16);
    Ok(match cast.and_then(|it| it.expr().downcast_ref()).map(Literal::value) {
        Some(single @ ScalarValue::Float32(_)) => lit(single.cast_to(&DataType::Float16)?),
        _ => expr,
    })
}

/// Grouping sets are encoded as a flag for each key, so `GROUPING SETS (())` would have no set.
/// Here each such set leaves a name without a key, which DataFusion's decoder ignores.
pub fn count_empty_sets(plan: &Plan, proto: &mut PhysicalPlanNode) {
    if let Some(aggregate) = with_only_empty_sets(plan)
        && let Some(PhysicalPlanType::Aggregate(proto)) = &mut proto.physical_plan_type
    {
        proto.group_expr_name = vec![String::new(); aggregate.group_expr().groups().len()];
    }
}

pub fn restore_empty_sets(plan: Plan, proto: &PhysicalPlanNode) -> Result<Plan> {
    let (Some(aggregate), Some(PhysicalPlanType::Aggregate(proto))) =
        (with_only_empty_sets(&plan), &proto.physical_plan_type)
    else {
        return Ok(plan);
    };
    let sets = vec![Vec::new(); proto.group_expr_name.len()];
    Ok(Arc::new(AggregateExec::try_new(
        *aggregate.mode(),
        PhysicalGroupBy::new(Vec::new(), Vec::new(), sets, true),
        aggregate.aggr_expr().to_vec(),
        aggregate.filter_expr().to_vec(),
        aggregate.input().clone(),
        aggregate.input_schema(),
    )?))
}

fn with_only_empty_sets(plan: &Plan) -> Option<&AggregateExec> {
    plan.downcast_ref::<AggregateExec>()
        .filter(|it| it.group_expr().has_grouping_set() && it.group_expr().is_empty())
}
