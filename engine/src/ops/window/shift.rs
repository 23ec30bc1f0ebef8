//! `lag` and `lead`: the value some rows away, within the partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::WindowExpr;

use super::call;
use crate::expr::Expr;

pub struct Shift {
    value: Expr,
    rows_ahead: i64,
    /// The one value for rows that have no such neighbour.
    default: ArrayRef,
}

impl Shift {
    pub fn of(window: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let call = call(window)?;
        let direction = match call.fun().name() {
            "lag" => -1,
            "lead" => 1,
            _ => return None,
        };
        let constant = |at: usize, absent: ScalarValue, kind: &DataType| match call.args().get(at) {
            Some(given) => given.downcast_ref::<Literal>()?.value().cast_to(kind).ok(),
            None => absent.cast_to(kind).ok(),
        };
        let value = call.args().first()?.clone();
        let kind = value.data_type(input).ok().filter(|it| it.is_primitive() || it.is_string())?;
        let distance = i32::try_from(constant(1, 1.into(), &DataType::Int32)?).ok()?;
        let default = constant(2, ScalarValue::Null, &kind)?.to_array().ok()?;
        Some(Self { value, rows_ahead: direction * i64::from(distance), default })
    }

    pub fn values(&self, rows: &RecordBatch, partitions: &[Range<u32>]) -> Result<ArrayRef> {
        let values = self.value.evaluate(rows)?.into_array(rows.num_rows())?;
        let mut places = Vec::with_capacity(values.len());
        for partition in partitions {
            places.extend(partition.clone().map(|row| {
                let neighbour = u32::try_from(i64::from(row) + self.rows_ahead).ok();
                neighbour.filter(|it| partition.contains(it)).unwrap_or(values.len() as u32)
            }));
        }
        Ok(take(&concat(&[&values, &self.default])?, &UInt32Array::from(places), None)?)
    }
}
