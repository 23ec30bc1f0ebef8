//! Functions of a frame. For an aggregate, each different frame is a group, which is given its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take, take_arrays};
use arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::WindowExpr;
use itertools::Itertools;

use super::changes::Changes;
use super::{aggregate, call};

/// Where frames overlap more than this on average, it is quicker to slide from one to the next.
const MOST_OVERLAP: usize = 24;

pub struct Framed {
    window: Arc<dyn WindowExpr>,
    function: Function,
    edges: [Edge; 2],
    /// Finds the rows that tie in their partition's order, if an edge needs them.
    peers: Option<Changes>,
}

enum Function {
    Aggregate(Box<AggregateFunctionExpr>),
    First,
    Last,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    Partition,
    Peers,
    RowsAhead(i64),
}

impl Function {
    fn of(window: &Arc<dyn WindowExpr>) -> Option<Self> {
        match call(window).map(|it| it.fun().name()) {
            Some("first_value") => return Some(Self::First),
            Some("last_value") => return Some(Self::Last),
            _ => {}
        }
        let function = aggregate(window).filter(|it| it.groups_accumulator_supported())?;
        Some(Self::Aggregate(function.clone().into()))
    }
}

impl Framed {
    pub fn of(window: &Arc<dyn WindowExpr>, input: &Schema) -> Option<Self> {
        let (function, edges) = (Function::of(window)?, edges(window)?);
        let peers = match edges.contains(&Edge::Peers) {
            true => Some(Changes::of_peers(window, input)?),
            false => None,
        };
        Some(Self { window: window.clone(), function, edges, peers })
    }

    pub fn values(&self, rows: &RecordBatch, partitions: &[Range<u32>]) -> Result<ArrayRef> {
        let (frames, frame_of_row) = self.frames(rows, partitions)?;
        let Function::Aggregate(function) = &self.function else {
            let place = |&frame: &u32| match self.function {
                Function::First => frames[frame as usize].clone().next(),
                _ => frames[frame as usize].clone().next_back(),
            };
            let places: UInt32Array = frame_of_row.values().iter().map(place).collect();
            return Ok(take(&self.window.evaluate_args(rows)?[0], &places, None)?);
        };
        let members: usize = frames.iter().map(Range::len).sum();
        if members > MOST_OVERLAP * rows.num_rows() {
            let slide =
                |it: &Range<u32>| self.window.evaluate(&rows.slice(it.start as usize, it.len()));
            let values: Vec<_> = partitions.iter().map(slide).try_collect()?;
            return Ok(concat(&values.iter().map(AsRef::as_ref).collect_vec())?);
        }
        let (mut places, mut groups) = (Vec::with_capacity(members), Vec::with_capacity(members));
        for (group, frame) in frames.iter().enumerate() {
            places.extend(frame.clone());
            groups.resize(places.len(), group);
        }
        let arguments =
            take_arrays(&self.window.evaluate_args(rows)?, &UInt32Array::from(places), None)?;
        let mut accumulator = function.create_groups_accumulator()?;
        accumulator.update_batch(&arguments, &groups, None, frames.len())?;
        Ok(take(&accumulator.evaluate(EmitTo::All)?, &frame_of_row, None)?)
    }

    /// The different frames, and which of them each row has.
    fn frames(
        &self,
        rows: &RecordBatch,
        partitions: &[Range<u32>],
    ) -> Result<(Vec<Range<u32>>, UInt32Array)> {
        let ties = self.peers.as_ref().map(|it| it.runs(rows)).transpose()?;
        let mut ties = ties.as_deref().unwrap_or(partitions).iter().peekable();
        let (mut frames, mut frame_of_row) = (Vec::new(), Vec::with_capacity(rows.num_rows()));
        for partition in partitions {
            let within = |row: i64| row.clamp(partition.start.into(), partition.end.into()) as u32;
            while let Some(peers) = ties.next_if(|peers| peers.start < partition.end) {
                for row in peers.clone() {
                    let reach = |edge| match edge {
                        Edge::Partition => partition.clone(),
                        Edge::Peers => peers.clone(),
                        Edge::RowsAhead(rows) => {
                            within(i64::from(row) + rows)..within(i64::from(row) + rows + 1)
                        }
                    };
                    let frame = reach(self.edges[0]).start..reach(self.edges[1]).end;
                    if frames.last() != Some(&frame) {
                        frames.push(frame);
                    }
                    frame_of_row.push(frames.len() as u32 - 1);
                }
            }
        }
        Ok((frames, frame_of_row.into()))
    }
}

/// Where a row's frame starts and ends.
pub fn edges(window: &Arc<dyn WindowExpr>) -> Option<[Edge; 2]> {
    let frame = window.get_window_frame();
    Some([edge(&frame.start_bound, frame.units)?, edge(&frame.end_bound, frame.units)?])
}

fn edge(bound: &WindowFrameBound, units: WindowFrameUnits) -> Option<Edge> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let count = |rows: &ScalarValue| u32::try_from(u64::try_from(rows.clone()).ok()?).ok();
    Some(match (bound, units == WindowFrameUnits::Rows) {
        _ if bound.is_unbounded() => Edge::Partition,
        (CurrentRow, false) => Edge::Peers,
        (CurrentRow, true) => Edge::RowsAhead(0),
        (Preceding(rows), true) => Edge::RowsAhead(-i64::from(count(rows)?)),
        (Following(rows), true) => Edge::RowsAhead(count(rows)?.into()),
        _ => return None,
    })
}
