//! Runs one attempt of a task on the work runtime, and reports how it ended.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use ebbtide_engine::error::panicked;
use ebbtide_engine::exchange::Output;
use ebbtide_proto::from_executor::Body;
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::task_ended::Outcome;
use ebbtide_proto::{AttemptId, Failure, QueryError, Record, RunTask, TaskEnded, TaskStats};
use futures::FutureExt;

use crate::Node;
use crate::inputs::TaskInputs;
use crate::outbox::Outbox;
use crate::query::{Planned, Query};

pub fn start(node: &Arc<Node>, query: &Arc<Query>, task: RunTask, outbox: Outbox) {
    let (id, planned) = (task.id, query.planned(task.id.stage.fingerprint));
    let work = AssertUnwindSafe(run(node.clone(), query.clone(), planned, task)).catch_unwind();
    let report = {
        let query = query.clone();
        async move {
            let (output, outcome) =
                match work.await.unwrap_or_else(|panic| Err(panicked(panic).into())) {
                    Ok((output, record)) => (Some(output), Outcome::Finished(record)),
                    Err(Failure::Query(error)) => (None, Outcome::Failed(error)),
                    Err(Failure::Fetch(failed)) => (None, Outcome::FetchFailed(failed)),
                };
            if query.finish(id, output) {
                outbox.send(Body::TaskEnded(TaskEnded { id, outcome: Some(outcome) }));
            }
        }
    };
    query.begin(id, || node.work.spawn(report));
}

async fn run(
    node: Arc<Node>,
    query: Arc<Query>,
    planned: Option<Planned>,
    RunTask { id, splits }: RunTask,
) -> Result<(Output, Record), Failure> {
    let planned =
        planned.ok_or_else(|| QueryError::new(Kind::Internal, "a task came before its plan"))?;
    let AttemptId { stage, attempt } = id;
    node.gates.pass("task", planned.number, attempt.task).await;
    let started = Instant::now();
    let inputs = Arc::new(TaskInputs::new(node.clone(), query, planned.inputs));
    let measured = node.engine.run(planned.stage, splits, inputs.clone()).await.inspect_err(|failure| {
        tracing::info!(query = %stage.query, stage = planned.number, task = attempt.task, "a task failed: {failure}");
    })?;
    let stats = TaskStats {
        rows: measured.rows,
        bytes: measured.bytes,
        busy_micros: started.elapsed().as_micros() as u64,
        fetched_bytes: inputs.fetched_bytes(),
    };
    tracing::debug!(query = %stage.query, stage = planned.number, task = attempt.task, ?stats, "a task finished");
    node.gates.pass("report", planned.number, attempt.task).await;
    Ok((measured.output, Record { serial: attempt.serial, stats, summary: measured.summary }))
}
