//! Runs a query that reads only what the planner itself has.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use ebbtide_engine::error::carry;
use futures::TryStreamExt;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::answer::Answer;

/// Each takes one of the 128 turns that tokio gives a poll, and one must be left to reach a table.
const MOST_PAUSING: usize = 64;

/// On a thread of its own, so that a heavy one holds up no other call. Dropping the future stops it.
pub async fn run(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    mut answer: Answer,
) -> Result<Answer> {
    let collect = async move {
        // A join of a few batches can make any number, so it must be able to pause.
        let mut left = MOST_PAUSING;
        let pausing = plan.transform_up(|plan| {
            if plan.children().len() < 2 || left == 0 {
                return Ok(Transformed::no(plan));
            }
            left -= 1;
            Ok(Transformed::yes(Arc::new(CooperativeExec::new(plan)) as _))
        });
        let mut batches = execute_stream(pausing?.data, context)?;
        while let Some(batch) = batches.try_next().await? {
            answer.push(batch).map_err(carry)?;
        }
        Ok(answer)
    };
    let stop = CancellationToken::new();
    let _stop_when_dropped = stop.clone().drop_guard();
    let work = move || Handle::current().block_on(stop.run_until_cancelled(collect));
    let ended = tokio::task::spawn_blocking(work).await;
    let ended = ended.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?;
    ended.expect("it is stopped only once nobody waits for it")
}
