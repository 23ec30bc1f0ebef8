//! Running counts, sums and extremes, which need only the value of the row before.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray,
    RecordBatch, UInt32Array, downcast_primitive_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::WindowExpr;

use super::aggregate;
use super::changes::Changes;
use super::frames::{Edge, edges};

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Count,
    Sum,
    Min,
    Max,
}

pub struct Running {
    window: Arc<dyn WindowExpr>,
    function: Function,
    result: DataType,
    partition: Changes,
    /// Finds the rows that tie, if they share a value. No batch may then end among them.
    peers: Option<Changes>,
    /// The value of the last row so far.
    last: Option<ArrayRef>,
}

impl Running {
    pub fn of(window: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let call = aggregate(window).filter(|it| it.expressions().len() == 1)?;
        let result = call.field().data_type().clone();
        let function = match call.fun().name() {
            "count" => Function::Count,
            "sum" if result.is_numeric() => Function::Sum,
            "min" if result.is_primitive() => Function::Min,
            "max" if result.is_primitive() => Function::Max,
            _ => return None,
        };
        let peers = match edges(window)? {
            [Edge::Partition, Edge::RowsAhead(0)] => None,
            [Edge::Partition, Edge::Peers] => Some(Changes::of_peers(window, input)?),
            _ => return None,
        };
        let partition = Changes::of(window.partition_by(), input)?;
        Some(Self { window: window.clone(), function, result, partition, peers, last: None })
    }

    pub fn needs_peers(&self) -> bool {
        self.peers.is_some()
    }

    /// `rows` is not empty.
    pub fn next(&mut self, rows: &RecordBatch) -> Result<ArrayRef> {
        let (starts, argument) = (self.partition.next(rows)?, &self.window.evaluate_args(rows)?[0]);
        let terms = match (self.function, argument.logical_nulls()) {
            (Function::Count, None) => Arc::new(Int64Array::from_value(1, rows.num_rows())),
            (Function::Count, Some(valid)) => {
                Arc::new(Int64Array::from_iter_values(valid.iter().map(i64::from)))
            }
            _ => cast(argument, &self.result)?,
        };
        let terms = terms.as_ref();
        let values: ArrayRef = downcast_primitive_array!(
            terms => Arc::new(self.accumulate(terms, &starts)),
            other => return internal_err!("a running value of {other}")
        );
        self.last = Some(values.slice(values.len() - 1, 1));
        let Some(peers) = &self.peers else { return Ok(values) };
        let mut last_peers = Vec::with_capacity(values.len());
        peers.runs(rows)?.iter().for_each(|run| last_peers.resize(run.end as usize, run.end - 1));
        Ok(take(&values, &UInt32Array::from(last_peers), None)?)
    }

    /// Sums wrap, as DataFusion's do.
    fn accumulate<T: ArrowPrimitiveType>(
        &self,
        terms: &PrimitiveArray<T>,
        starts: &BooleanBuffer,
    ) -> PrimitiveArray<T> {
        let mut value = self.last.as_ref().and_then(|it| it.as_primitive::<T>().iter().next()?);
        let step = |(term, is_start): (Option<T::Native>, bool)| {
            let before = value.filter(|_| !is_start);
            value = match (self.function, before, term) {
                (_, _, None) => before,
                (Function::Count | Function::Sum, _, Some(term)) => {
                    Some(before.unwrap_or_default().add_wrapping(term))
                }
                (Function::Min, Some(least), Some(term)) if least.is_le(term) => before,
                (Function::Max, Some(most), Some(term)) if most.is_ge(term) => before,
                _ => term,
            };
            value
        };
        let values: PrimitiveArray<T> = terms.iter().zip(starts).map(step).collect();
        values.with_data_type(self.result.clone())
    }
}
