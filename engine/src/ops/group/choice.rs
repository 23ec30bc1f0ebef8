//! Evaluates an aggregate's argument, with a short cut for `CASE WHEN test THEN a ELSE b END`.
//!
//! DataFusion filters the batch for each branch and merges the results, in case a branch can fail
//! for the other's rows. Columns and constants cannot, so one `take` will do.

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, nullif, take};
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{CaseExpr, CastExpr, Literal};

use crate::expr::{Expr, as_col};
use crate::ops::passing;

pub fn evaluate(argument: &Expr, batch: &RecordBatch) -> Result<ArrayRef> {
    let rows = batch.num_rows();
    let case = argument.downcast_ref::<CaseExpr>().filter(|it| it.expr().is_none());
    let Some(([(test, yes)], no)) = case.map(|it| (it.when_then_expr(), it.else_expr())) else {
        return argument.evaluate(batch)?.into_array(rows);
    };
    // A cast that fails is left to DataFusion, which tries it only for the rows that take it.
    let branch = |expr: &Expr| {
        let inner = expr.downcast_ref::<CastExpr>().map_or(expr, CastExpr::expr);
        let value = (as_col(inner).is_some() || inner.is::<Literal>())
            .then(|| expr.evaluate(batch))?
            .ok()?;
        let step = u32::from(matches!(value, ColumnarValue::Array(_)));
        Some((value.into_array(if step == 1 { rows } else { 1 }).ok()?, step))
    };
    let branches = branch(yes).and_then(|yes| {
        let no = no.map_or_else(|| Some((new_null_array(yes.0.data_type(), 1), 0)), branch)?;
        (yes.0.data_type().is_primitive() && yes.0.data_type() == no.0.data_type())
            .then_some((yes, no))
    });
    let Some(((yes, yes_step), (no, no_step))) = branches else {
        return argument.evaluate(batch)?.into_array(rows);
    };
    if yes_step == 1 && no_step == 0 && no.is_null(0) {
        return Ok(nullif(&yes, &BooleanArray::new(!&passing(test, batch)?, None))?);
    }
    let first_no = yes.len() as u32;
    let place = |(passed, row): (bool, u32)| {
        std::hint::select_unpredictable(passed, row * yes_step, first_no + row * no_step)
    };
    let places: Vec<u32> = passing(test, batch)?.iter().zip(0..rows as u32).map(place).collect();
    Ok(take(&concat(&[&yes, &no])?, &UInt32Array::from(places), None)?)
}
