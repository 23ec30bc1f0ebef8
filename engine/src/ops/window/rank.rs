//! `row_number`, `rank` and `dense_rank`, which need only the places where keys change.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_plan::WindowExpr;
use itertools::Itertools;

use super::call;
use super::changes::Changes;

#[derive(Clone, Copy)]
enum Function {
    RowNumber,
    Rank,
    DenseRank,
}

pub struct Ranking {
    function: Function,
    partition: Changes,
    order: Changes,
    row_number: u64,
    rank: u64,
}

impl Ranking {
    pub fn of(window: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let order = window.order_by().iter().map(|key| key.expr.clone()).collect_vec();
        let (function, order) = match call(window)?.fun().name() {
            "row_number" => (Function::RowNumber, Vec::new()),
            "rank" => (Function::Rank, order),
            "dense_rank" => (Function::DenseRank, order),
            _ => return None,
        };
        let (partition, order) =
            (Changes::of(window.partition_by(), input)?, Changes::of(&order, input)?);
        Some(Self { function, partition, order, row_number: 0, rank: 0 })
    }

    pub fn next(&mut self, batch: &RecordBatch) -> Result<UInt64Array> {
        let (partitions, peers) = (self.partition.next(batch)?, self.order.next(batch)?);
        let rank = |(new_partition, new_peer): (bool, bool)| {
            self.row_number = if new_partition { 1 } else { self.row_number + 1 };
            self.rank = match self.function {
                _ if self.row_number == 1 => 1,
                Function::RowNumber => self.row_number,
                Function::Rank if new_peer => self.row_number,
                Function::Rank => self.rank,
                Function::DenseRank => self.rank + u64::from(new_peer),
            };
            self.rank
        };
        Ok(UInt64Array::from_iter_values(partitions.iter().zip(&peers).map(rank)))
    }
}
