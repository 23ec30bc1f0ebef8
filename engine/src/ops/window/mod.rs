//! Stands in for a window over sorted rows, with functions that work a column at a time.
//!
//! DataFusion keeps a state for each partition, and makes each row's value by itself. Here many
//! whole partitions are done at once. From the first very large one on, DataFusion's takes over.

mod changes;
mod frames;
mod rank;
mod running;
mod shift;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    AggregateWindowExpr, PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{InputOrderMode, WindowExpr};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::once::as_plan;
use super::stream::{Batches, sliced};
use super::{Node, Plan};
use crate::batch::{is_flat, with_schema};
use changes::Changes;
use frames::Framed;
use rank::Ranking;
use running::Running;
use shift::Shift;

/// How much of one partition is held while its end is waited for.
const MOST_ROWS: usize = 1 << 16;

enum Function {
    Rank(Ranking),
    Running(Running),
    Shift(Shift),
    Framed(Framed),
}

/// What the functions must see in one piece, and how to find where such a piece starts.
enum Whole {
    Nothing,
    Peers(Changes),
    Partitions(Changes),
}

struct Window {
    plan: Plan,
    functions: Vec<Function>,
    whole: Whole,
    /// The rows so far of the last partition, or of the last peers.
    held: Vec<RecordBatch>,
}

pub fn takes(plan: &Plan) -> bool {
    Window::of(plan).is_some()
}

pub fn execute(node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let window = Window::of(&node.children[0]);
    let window = window.ok_or_else(|| internal_datafusion_err!("no window to stand in for"))?;
    let input = window.plan.children()[0].execute(0, context.clone())?.boxed();
    let next = move |state: Option<(Window, Batches)>| {
        let context = context.clone();
        async move {
            let Some((mut window, mut input)) = state else { return Ok(None) };
            let held = || window.held.iter().map(RecordBatch::num_rows).sum::<usize>();
            // DataFusion's cannot start within a partition, and would hold all peers as well.
            if matches!(window.whole, Whole::Partitions(_)) && held() > MOST_ROWS {
                return Ok(Some((window.hand_over(input, context)?, None)));
            }
            Ok::<_, DataFusionError>(Some(match input.try_next().await? {
                Some(batch) => (window.push(batch)?, Some((window, input))),
                None => (window.flush(Vec::new())?, None),
            }))
        }
    };
    Ok(stream::try_unfold(Some((window, input)), next).try_flatten().boxed())
}

impl Window {
    fn of(plan: &Plan) -> Option<Self> {
        let exprs = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(exec) if exec.input_order_mode == InputOrderMode::Sorted => exec.window_expr(),
            _ => plan.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        let (input, keys) = (plan.children()[0].schema(), exprs.first()?.partition_by());
        let function = |expr: &Arc<dyn WindowExpr>| {
            let rank = Ranking::of(expr, &input).map(Function::Rank);
            rank.or_else(|| Running::of(expr, &input).map(Function::Running))
                .or_else(|| Shift::of(expr, &input).map(Function::Shift))
                .or_else(|| Framed::of(expr, &input).map(Function::Framed))
        };
        let functions: Vec<_> = exprs.iter().map(function).collect::<Option<_>>()?;
        let needs_partitions =
            |it: &Function| matches!(it, Function::Shift(_) | Function::Framed(_));
        let needs_peers = |it: &Function| matches!(it, Function::Running(it) if it.needs_peers());
        let can_hold = is_flat(&input) && exprs.iter().all(|it| it.partition_by() == keys);
        let has_one_order = exprs.iter().map(|it| it.order_by()).all_equal();
        let whole =
            match (functions.iter().any(needs_partitions), functions.iter().any(needs_peers)) {
                (false, false) => Whole::Nothing,
                _ if !can_hold => return None,
                (false, true) if has_one_order => {
                    Whole::Peers(Changes::of_peers(&exprs[0], &input)?)
                }
                _ => Whole::Partitions(Changes::of(keys, &input)?),
            };
        Some(Self { plan: plan.clone(), functions, whole, held: Vec::new() })
    }

    /// The pieces that this batch ends, with their values.
    fn push(&mut self, batch: RecordBatch) -> Result<Batches> {
        let last_start = match &mut self.whole {
            Whole::Peers(starts) | Whole::Partitions(starts) => {
                starts.next(&batch)?.set_indices().last()
            }
            Whole::Nothing => Some(batch.num_rows()),
        };
        let Some(start) = last_start else {
            self.held.push(batch);
            return Ok(stream::empty().boxed());
        };
        self.held.push(batch.slice(0, start));
        self.flush(vec![batch.slice(start, batch.num_rows() - start)])
    }

    /// Gives the held rows their values, and holds `next` in their place.
    fn flush(&mut self, next: Vec<RecordBatch>) -> Result<Batches> {
        let mut held = std::mem::replace(&mut self.held, next);
        held.retain(|batch| batch.num_rows() > 0);
        let rows = match &held[..] {
            [] => return Ok(stream::empty().boxed()),
            [only] => only.clone(),
            many => concat_batches(many[0].schema_ref(), many)?,
        };
        let partitions = match &self.whole {
            Whole::Partitions(starts) => starts.runs(&rows)?,
            _ => Vec::new(),
        };
        let mut columns = rows.columns().to_vec();
        for function in &mut self.functions {
            columns.push(match function {
                Function::Rank(ranking) => Arc::new(ranking.next(&rows)?) as ArrayRef,
                Function::Running(running) => running.next(&rows)?,
                Function::Shift(shift) => shift.values(&rows, &partitions)?,
                Function::Framed(framed) => framed.values(&rows, &partitions)?,
            });
        }
        Ok(sliced(with_schema(&self.plan.schema(), columns, rows.num_rows())?))
    }

    fn hand_over(self, rest: Batches, context: Arc<TaskContext>) -> Result<Batches> {
        let rows = stream::iter(self.held).map(Ok).chain(rest).boxed();
        let input = as_plan(self.plan.children()[0].properties().clone(), rows);
        Ok(replace_children_if_necessary(self.plan, vec![input])?.execute(0, context)?.boxed())
    }
}

/// The function of a window, unless that is an aggregate, skips nulls or has been turned round.
fn call(window: &Arc<dyn WindowExpr>) -> Option<&WindowUDFExpr> {
    let call = window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    call.as_any()
        .downcast_ref::<WindowUDFExpr>()
        .filter(|it| !it.ignore_nulls() && !it.is_reversed())
}

/// The aggregate of a window, if it takes all rows and gives the same however it is computed.
fn aggregate(window: &Arc<dyn WindowExpr>) -> Option<&AggregateFunctionExpr> {
    let (function, filter) = match window.as_any().downcast_ref::<PlainAggregateWindowExpr>() {
        Some(plain) => (plain.get_aggregate_expr(), plain.filter_expr()),
        None => {
            let sliding = window.as_any().downcast_ref::<SlidingAggregateWindowExpr>()?;
            (sliding.get_aggregate_expr(), sliding.filter_expr())
        }
    };
    let gives_the_same = match function.fun().name() {
        "count" | "sum" | "avg" => true,
        // For groups, DataFusion has another order of NaN.
        "min" | "max" => !function.field().data_type().is_floating(),
        _ => false,
    };
    (gives_the_same && filter.is_none() && !function.is_distinct()).then_some(function)
}
