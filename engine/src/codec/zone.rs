//! Carries a session's time zone with each function that was planned under one.
//!
//! A function travels by name. Decoded with the default options, `to_timestamp` and its like would
//! read their text as UTC.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion_proto::protobuf::PhysicalExprNode;
use datafusion_proto::protobuf::physical_expr_node::ExprType;

use crate::expr::Expr;

/// The zone goes where a function's definition would.
pub fn attach(expr: &Expr, proto: &mut PhysicalExprNode) {
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>()
        && let Some(zone) = &call.config_options().execution.time_zone
        && let Some(ExprType::ScalarUdf(proto)) = &mut proto.expr_type
    {
        proto.fun_definition = Some(zone.as_str().into());
    }
}

pub fn restore(expr: Expr, proto: &PhysicalExprNode) -> Result<Expr> {
    let (Some(call), Some(ExprType::ScalarUdf(proto))) =
        (expr.downcast_ref::<ScalarFunctionExpr>(), &proto.expr_type)
    else {
        return Ok(expr);
    };
    let Some(zone) = &proto.fun_definition else { return Ok(expr) };
    let mut options = call.config_options().clone();
    options.execution.time_zone = Some(String::from_utf8_lossy(zone).parse()?);
    let function = call.fun().inner().with_updated_config(&options);
    Ok(Arc::new(ScalarFunctionExpr::new(
        call.name(),
        Arc::new(function.unwrap_or_else(|| call.fun().clone())),
        call.args().to_vec(),
        call.return_field(&Schema::empty())?,
        Arc::new(options),
    )))
}
