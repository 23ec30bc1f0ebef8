//! A statement from its compilation to its result, with its entry in the history.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use ebbtide_engine::error::panicked;
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::{QueryError, QueryId};
use futures::FutureExt;

use crate::Cluster;
use crate::answer::Batches;
use crate::departure::Visit;
use crate::session::Session;
use crate::sql::Statement;

/// A compiled statement. If it is dropped before it ends, it was cancelled.
pub struct Tracked {
    entry: Entry,
    statement: Statement,
    timeout: Option<Duration>,
    visit: Visit,
}

/// A whole result, in the planner.
pub struct Outcome {
    pub schema: SchemaRef,
    pub batches: Batches,
    /// The result's rows, or the rows that an update changed.
    pub count: u64,
    /// A draining planner waits until this is dropped.
    pub visit: Option<Visit>,
}

struct Entry {
    id: QueryId,
    cluster: Arc<Cluster>,
}

impl Tracked {
    /// Waits for a statement to compile, and lists it as `sql`, or lists its failure.
    pub async fn open(
        cluster: &Arc<Cluster>,
        session: &Session,
        sql: &str,
        compiling: impl Future<Output = Result<Statement, QueryError>>,
    ) -> Result<Self, QueryError> {
        let visit = cluster.departure.enter()?;
        let entry = Entry { id: QueryId::fresh(), cluster: cluster.clone() };
        let compiled = guarded(compiling).await;
        let statement = compiled.inspect_err(|error| list_failure(cluster, session, sql, error))?;
        // Watching the cluster does not fill its history.
        if statement.is_listed() {
            cluster.history.begin(entry.id, sql, &session.user);
        }
        // A session can shorten the planner's timeout, but not lift it.
        let timeouts = [cluster.settings.statement_timeout, session.settings().statement_timeout()];
        Ok(Self { entry, statement, timeout: timeouts.into_iter().flatten().min(), visit })
    }

    pub fn id(&self) -> QueryId {
        self.entry.id
    }

    /// Whether it has been cancelled before it ran.
    pub fn has_ended(&self) -> bool {
        let record = self.entry.cluster.history.watch(self.id());
        record.is_some_and(|it| it.borrow().state.has_ended())
    }

    pub fn statement(&self) -> &Statement {
        &self.statement
    }

    /// Whoever drops this future cancels the statement.
    pub async fn run(self) -> Result<Outcome, QueryError> {
        let Self { entry, statement, timeout, visit } = self;
        let (schema, history) = (statement.schema.clone(), &entry.cluster.history);
        let outcome = tokio::select! {
            biased;
            () = history.cancelled(entry.id) => Err(cancelled()),
            outcome = guarded(statement.run(entry.id, &entry.cluster)) => outcome,
            error = time_out(timeout) => Err(error),
        };
        history.end(entry.id, outcome.as_ref().map(|(_, count)| *count));
        let (batches, count) = outcome?;
        Ok(Outcome { schema, batches, count, visit: Some(visit) })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.cluster.history.end(self.id, Err(&cancelled()));
    }
}

fn cancelled() -> QueryError {
    QueryError::new(Kind::Cancelled, "the query was cancelled")
}

async fn time_out(limit: Option<Duration>) -> QueryError {
    let Some(limit) = limit else { return std::future::pending().await };
    tokio::time::sleep(limit).await;
    QueryError::new(Kind::TimedOut, format!("the statement ran past its timeout of {limit:?}"))
}

/// Lists a statement that was refused before it could run.
pub fn list_failure(cluster: &Cluster, session: &Session, sql: &str, error: &QueryError) {
    let id = QueryId::fresh();
    cluster.history.begin(id, sql, &session.user);
    cluster.history.end(id, Err(error));
}

/// A panic fails only its own query.
pub async fn guarded<T>(
    work: impl Future<Output = Result<T, QueryError>>,
) -> Result<T, QueryError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(panicked(panic)))
}
