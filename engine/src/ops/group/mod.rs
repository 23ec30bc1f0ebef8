//! A hash aggregate that stands in for DataFusion's, with a faster table and the same accumulators.
//!
//! It never spills. A partial aggregate that runs out of memory passes its groups on and starts
//! again. A final one hands its groups, and the rest of its input, to DataFusion's.

mod choice;
mod grouper;
mod groups;
mod keys;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode, GroupClusteringMode,
};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use futures::{StreamExt, TryStreamExt, stream};

use super::once::as_plan;
use super::stream::{Batches, sliced, taking_turns};
use super::{Node, Plan};
use crate::batch::with_schema;
use grouper::{Grouper, key_types};
use groups::Drained;
pub use keys::stored_type;

/// Keeps the offsets of keys' text within 32 bits.
const LARGEST_TABLE: usize = 1 << 30;
/// A partial aggregate gives up if, after this many rows, it has kept more than this share.
const TRIAL_ROWS: usize = 100_000;
const USELESS_SHARE: f64 = 0.8;

pub fn takes(plan: &Plan) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|exec| {
        let mut functions = exec.aggr_expr().iter();
        !exec.group_expr().is_empty()
            && *exec.group_clustering_mode() == GroupClusteringMode::None
            && key_types(exec).iter().all(|it| stored_type(it).is_some())
            && functions.all(|it| it.groups_accumulator_supported() && it.order_bys().is_empty())
    })
}

pub fn execute(node: &Node, context: Arc<TaskContext>) -> Result<Batches> {
    let exec = node.children[0].downcast_ref::<AggregateExec>().cloned();
    let exec = exec.ok_or_else(|| internal_datafusion_err!("no aggregate to stand in for"))?;
    let memory = MemoryConsumer::new("an aggregate").with_can_spill(true);
    let run = Run {
        input: taking_turns(exec.input().execute(0, context.clone())?),
        grouper: Grouper::new(&exec)?,
        memory: memory.register(context.memory_pool()),
        is_final: exec.mode().output_mode() == AggregateOutputMode::Final,
    };
    Ok(stream::once(run.start(exec, context)).try_flatten().boxed())
}

struct Run {
    input: Batches,
    grouper: Grouper,
    memory: MemoryReservation,
    is_final: bool,
}

/// Why grouping stopped.
#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Ended,
    Full,
    /// The remaining rows are to pass through ungrouped.
    GaveUp,
}

impl Run {
    async fn start(mut self, exec: AggregateExec, context: Arc<TaskContext>) -> Result<Batches> {
        let stop = self.fill().await?;
        if stop == Stop::Ended {
            let Some(groups) = self.grouper.drain(self.is_final)? else {
                // An empty grouping set has a row even so.
                let nothing = Arc::new(EmptyExec::new(exec.input().schema()));
                let plan = replace_children_if_necessary(Arc::new(exec), vec![nothing])?;
                return Ok(plan.execute(0, context)?.boxed());
            };
            return Ok(held(batch(&exec.schema(), groups)?, self.memory));
        }
        if !self.is_final {
            return Ok(self.states(stop, exec.schema()));
        }
        let step = |mode, grouping, input| {
            let (functions, filters) = (exec.aggr_expr().to_vec(), exec.filter_expr().to_vec());
            AggregateExec::try_new(
                mode,
                Arc::new(grouping),
                functions,
                filters,
                input,
                exec.input_schema(),
            )
        };
        let (grouping, input) = (exec.group_expr(), exec.input().clone());
        let schema = match exec.mode().input_mode() {
            AggregateInputMode::Raw => {
                step(AggregateMode::Partial, grouping.clone(), input)?.schema()
            }
            AggregateInputMode::Partial => input.schema(),
        };
        let states =
            as_plan(EmptyExec::new(schema.clone()).properties().clone(), self.states(stop, schema));
        let last = step(AggregateMode::Final, grouping.as_final(), states)?;
        let schema = exec.schema();
        let relabel =
            move |it: RecordBatch| Ok(with_schema(&schema, it.columns().into(), it.num_rows())?);
        Ok(last.execute(0, context)?.map(move |batch| batch.and_then(&relabel)).boxed())
    }

    async fn fill(&mut self) -> Result<Stop> {
        while let Some(batch) = self.input.try_next().await? {
            self.grouper.push(&batch)?;
            let (bytes, rows) = (self.grouper.bytes(), self.grouper.rows);
            // Half as much again is needed while a table grows or is drained.
            if bytes > LARGEST_TABLE || self.memory.try_resize(bytes / 2 * 3).is_err() {
                return Ok(if self.is_final { Stop::GaveUp } else { Stop::Full });
            }
            let is_useless =
                rows >= TRIAL_ROWS && self.grouper.len() as f64 > USELESS_SHARE * rows as f64;
            if is_useless && !self.is_final {
                return Ok(Stop::GaveUp);
            }
        }
        Ok(Stop::Ended)
    }

    /// The states of the groups so far, and of the remaining rows.
    fn states(self, stop: Stop, schema: SchemaRef) -> Batches {
        let next = move |next: Option<(Self, Option<Stop>)>| {
            let schema = schema.clone();
            async move {
                let Some((mut run, stop)) = next else { return Ok(None) };
                let stop = match stop {
                    Some(stop) => stop,
                    None => run.fill().await?,
                };
                let groups = run.grouper.drain(false)?.map(|it| batch(&schema, it)).transpose()?;
                let groups = held(
                    groups.unwrap_or_else(|| RecordBatch::new_empty(schema.clone())),
                    run.memory.take(),
                );
                Ok::<_, DataFusionError>(Some(match stop {
                    Stop::Ended => (groups, None),
                    Stop::Full => (groups, Some((run, None))),
                    Stop::GaveUp => (groups.chain(run.ungrouped(schema)).boxed(), None),
                }))
            }
        };
        stream::try_unfold(Some((self, Some(stop))), next).try_flatten().boxed()
    }

    fn ungrouped(self, schema: SchemaRef) -> Batches {
        let Self { input, grouper, .. } = self;
        let sets = input.map(move |rows| {
            let sets = grouper.ungrouped(&rows?)?.into_iter().map(|set| batch(&schema, set));
            Ok::<_, DataFusionError>(stream::iter(sets.collect::<Vec<_>>()))
        });
        sets.try_flatten().boxed()
    }
}

fn batch(schema: &SchemaRef, (mut keys, functions): Drained) -> Result<RecordBatch> {
    keys.extend(functions.into_iter().flatten());
    Ok(RecordBatch::try_new(schema.clone(), keys)?)
}

/// The rows of a drained table, whose memory stays reserved until they have been read.
fn held(rows: RecordBatch, memory: MemoryReservation) -> Batches {
    sliced(rows).inspect(move |_| _ = &memory).boxed()
}
