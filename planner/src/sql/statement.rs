//! A compiled statement, and the rows that it gives a client.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use ebbtide_engine::batch::cast_batch;
use ebbtide_engine::error::{carry, query_error};
use ebbtide_engine::staging;
use ebbtide_proto::{QueryError, QueryId, StageReport};

use super::context::Context;
use super::local;
use super::types::count_schema;
use super::update::Update;
use crate::Cluster;
use crate::answer::{Answer, Batches};
use crate::warehouse::Catalog;

pub struct Statement {
    /// The result as the client sees it.
    pub schema: SchemaRef,
    work: Work,
    /// Keeps the files that it reads from being swept.
    snapshot: Arc<Catalog>,
}

pub(super) enum Work {
    Query(Bytes),
    Explain(Bytes),
    Analyze(Bytes),
    Local(Arc<dyn ExecutionPlan>, Arc<TaskContext>),
    Update(Box<Update>, Box<Context>),
}

impl Statement {
    pub(super) fn new(schema: SchemaRef, work: Work, snapshot: Arc<Catalog>) -> Self {
        Self { schema, work, snapshot }
    }

    pub(super) fn update(update: Update, context: Context) -> Self {
        let schema = match update {
            Update::Write(..) => count_schema(),
            Update::Done | Update::Define(_) => Schema::empty().into(),
        };
        let snapshot = context.scope.snapshot.clone();
        Self::new(schema, Work::Update(update.into(), context.into()), snapshot)
    }

    /// Whether it changes something, and so must run whether or not its rows are read. `run` then
    /// gives the number of rows that it changed.
    pub fn is_update(&self) -> bool {
        matches!(self.work, Work::Update(..))
    }

    /// Whether it belongs in the history.
    pub fn is_listed(&self) -> bool {
        match &self.work {
            Work::Update(update, _) => !matches!(**update, Update::Done),
            work => !matches!(work, Work::Local(..)),
        }
    }

    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        match &self.work {
            Work::Local(..) | Work::Update(..) => 1 << 20,
            Work::Query(plan) | Work::Explain(plan) | Work::Analyze(plan) => plan.len(),
        }
    }

    /// Returns once the whole result is in the planner, with its number of rows.
    pub async fn run(self, id: QueryId, cluster: &Cluster) -> Result<(Batches, u64), QueryError> {
        let Self { schema, work, snapshot: _held } = self;
        let (batches, rows) =
            work.run(id, cluster, &schema).await.map_err(|it| query_error(&it))?;
        let for_client = move |batch: Result<RecordBatch, QueryError>| {
            cast_batch(&batch?, &schema).map_err(|error| query_error(&error.into()))
        };
        Ok((Box::new(batches.map(for_client)), rows))
    }
}

impl Work {
    async fn run(
        self,
        id: QueryId,
        cluster: &Cluster,
        schema: &SchemaRef,
    ) -> Result<(Batches, u64)> {
        let answer = match self {
            Self::Query(plan) => cluster.run(id, plan, true).await.map_err(carry)?,
            Self::Local(plan, context) => local::run(plan, context, Answer::empty(cluster)).await?,
            Self::Explain(plan) => return stages(&staging::explain(plan).map_err(carry)?, schema),
            Self::Analyze(plan) => {
                return stages(&cluster.run(id, plan, false).await.map_err(carry)?.report, schema);
            }
            Self::Update(update, context) => {
                let rows = update.run(id, &context).await?;
                let count = vec![Arc::new(Int64Array::from(vec![rows as i64])) as ArrayRef];
                let count = (!schema.fields().is_empty())
                    .then(|| RecordBatch::try_new(schema.clone(), count));
                return Ok((Box::new(count.transpose()?.into_iter().map(Ok)), rows));
            }
        };
        let rows = answer.rows;
        Ok((answer.batches(), rows))
    }
}

fn stages(report: &[StageReport], schema: &SchemaRef) -> Result<(Batches, u64)> {
    let names =
        StringArray::from_iter_values(report.iter().map(|stage| format!("stage {}", stage.number)));
    let plans = StringArray::from_iter_values(report.iter().map(|stage| &stage.text));
    let batch = RecordBatch::try_new(schema.clone(), vec![Arc::new(names), Arc::new(plans)])?;
    Ok((Box::new(std::iter::once(Ok(batch))), report.len() as u64))
}
