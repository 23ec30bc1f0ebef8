//! Stands in for a window over sorted rows, with functions that work a column at a time.
//!
//! DataFusion keeps a state for each partition, and makes each row's value by itself. Here many
//! whole partitions are done at once. From the first very large one on, DataFusion's takes over.

mod changes;
mod frames;
mod rank;
mod shift;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{InputOrderMode, WindowExpr};
use futures::{StreamExt, TryStreamExt, stream};

use super::once::as_plan;
use super::stream::{Batches, sliced};
use super::{Node, Plan};
use crate::batch::{is_flat, with_schema};
use changes::Changes;
use frames::Framed;
use rank::Ranking;
use shift::Shift;

/// How much of one partition is held while its end is waited for.
const MOST_ROWS: usize = 1 << 16;

enum Function {
    Rank(Ranking),
    Shift(Shift),
    Framed(Framed),
}

struct Window {
    plan: Plan,
    functions: Vec<Function>,
    /// Finds where partitions start. Absent if the functions need not see them whole.
    partitions: Option<Changes>,
    /// The rows so far of the last partition.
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
            if window.held.iter().map(RecordBatch::num_rows).sum::<usize>() > MOST_ROWS {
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
            rank.or_else(|| Shift::of(expr, &input).map(Function::Shift))
                .or_else(|| Framed::of(expr, &input).map(Function::Framed))
        };
        let functions: Vec<_> = exprs.iter().map(function).collect::<Option<_>>()?;
        let partitions = if functions.iter().all(|it| matches!(it, Function::Rank(_))) {
            None
        } else if is_flat(&input) && exprs.iter().all(|it| it.partition_by() == keys) {
            Some(Changes::of(keys, &input)?)
        } else {
            return None;
        };
        Some(Self { plan: plan.clone(), functions, partitions, held: Vec::new() })
    }

    /// The partitions that this batch ends, with their values.
    fn push(&mut self, batch: RecordBatch) -> Result<Batches> {
        let last_start = match &mut self.partitions {
            Some(partitions) => partitions.next(&batch)?.set_indices().last(),
            None => Some(batch.num_rows()),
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
        let partitions = self.partitions.as_ref().map(|it| it.runs(&rows)).transpose()?;
        let (mut columns, partitions) = (rows.columns().to_vec(), partitions.unwrap_or_default());
        for function in &mut self.functions {
            columns.push(match function {
                Function::Rank(ranking) => Arc::new(ranking.next(&rows)?) as ArrayRef,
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
