//! Which expressions may be evaluated for rows that they were never meant to see.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator::*;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};

use crate::expr::Expr;

/// Whether an expression gives a value for every row of `schema`.
pub fn cannot_fail(expr: &Expr, schema: &Schema) -> bool {
    !expr.exists(|part| is_total(part, schema).map(|it| !it)).unwrap_or(true)
}

/// Arithmetic on integers wraps, and a decimal with digits to spare cannot overflow.
fn is_total(expr: &Expr, schema: &Schema) -> Result<bool> {
    let kind = expr.data_type(schema)?;
    Ok(if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        match binary.op() {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or => true,
            Plus | Minus | Multiply => {
                matches!(kind, DataType::Decimal128(..38, _))
                    || kind.is_floating()
                    || (kind.is_integer() && binary.left().data_type(schema)? == kind)
            }
            _ => false,
        }
    } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        let from = cast.expr().data_type(schema)?;
        cast.is_bigger_cast(&from) || (from.is_numeric() && kind == DataType::Float64)
    } else {
        expr.is::<Column>()
            || expr.is::<Literal>()
            || expr.is::<InListExpr>()
            || expr.is::<LikeExpr>()
            || expr.is::<IsNullExpr>()
            || expr.is::<IsNotNullExpr>()
            || expr.is::<NotExpr>()
    })
}
