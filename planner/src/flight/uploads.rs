//! `DoPut`: parameters, updates and bulk ingest.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    Command, CommandStatementIngest, DoPutPreparedStatementResult, DoPutUpdateResult,
};
use arrow_flight::{FlightData, PutResult};
use datafusion::common::TableReference;
use ebbtide_engine::batch::{byte_size, with_schema};
use ebbtide_engine::error::query_error;
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Status, Streaming};

use super::metadata::undescribed;
use super::prepared::Prepared;
use super::{Service, wire};
use crate::session::Session;
use crate::tracked::Tracked;

/// How long an upload may pause.
const PATIENCE: Duration = Duration::from_secs(600);
const MAX_PARAMETER_BYTES: usize = 64 << 20;
const NOTHING_SENT: &str = "the client sent nothing, as ADBC does for a table with no batches: \
    ingest a record batch with no rows instead";

impl Service {
    pub(super) async fn put(
        &self,
        session: &Session,
        mut messages: Streaming<FlightData>,
    ) -> Result<PutResult, Status> {
        let first = next_message(&mut messages).await?;
        let first = first.ok_or_else(|| Status::invalid_argument(NOTHING_SENT))?;
        let descriptor = first.flight_descriptor.as_ref();
        let command = wire::command(&descriptor.ok_or_else(|| wire::malformed("no command"))?.cmd)?;
        let (user, upload) = (&session.user, Upload::new(first, messages));
        let record_count = match command {
            Command::CommandPreparedStatementQuery(command) => {
                let handle = command.prepared_statement_handle;
                let sql = self.prepared(user, &handle)?.sql;
                let parameters = upload.parameters().await?.unwrap_or_default();
                self.keep(user, &handle, Prepared { sql, parameters });
                let bound =
                    DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) };
                return Ok(PutResult { app_metadata: bound.encode_to_vec().into() });
            }
            // Some clients wait for the answer before they end this upload, so it is not read.
            Command::CommandStatementUpdate(command) => {
                changed(self.compile(session, &command.query, Vec::new()).await?).await?
            }
            Command::CommandPreparedStatementUpdate(command) => {
                let bound = self.prepared(user, &command.prepared_statement_handle)?;
                match upload.parameters().await? {
                    Some(no_rows) if no_rows.is_empty() => 0,
                    sent => {
                        let parameters = sent.unwrap_or(bound.parameters);
                        changed(self.compile(session, &bound.sql, parameters).await?).await?
                    }
                }
            }
            Command::CommandStatementIngest(command) => {
                self.ingest(session, command, upload).await?
            }
            other => return Err(wire::unsupported(&other)),
        };
        Ok(PutResult { app_metadata: DoPutUpdateResult { record_count }.encode_to_vec().into() })
    }

    async fn ingest(
        &self,
        session: &Session,
        command: CommandStatementIngest,
        upload: Upload,
    ) -> Result<i64, QueryError> {
        let table = match &command.schema {
            Some(schema) => TableReference::partial(schema.as_str(), command.table.as_str()),
            None => TableReference::bare(command.table.as_str()),
        };
        let title = format!("INGEST INTO {}", table.to_quoted_string());
        let compiling = async {
            let (schema, batches) = upload.table().await?;
            self.compiler.ingest(session, command, schema, batches).await
        };
        changed(Tracked::open(&self.cluster, session, &title, compiling).await?).await
    }
}

/// Runs a statement for its count. Some clients send a query so, when they do not want its rows.
async fn changed(tracked: Tracked) -> Result<i64, QueryError> {
    let is_update = tracked.statement().is_update();
    let rows = tracked.run().await?;
    // Never -1, at which JDBC would run the statement again.
    Ok(if is_update { rows.count as i64 } else { 0 })
}

/// The rows that a client sends with a command.
struct Upload(FlightRecordBatchStream);

impl Upload {
    fn new(first: FlightData, rest: Streaming<FlightData>) -> Self {
        let rest = stream::try_unfold(rest, |mut rest| async move {
            Ok(next_message(&mut rest).await?.map(|message| (message, rest)))
        });
        let messages = stream::iter([Ok::<_, Status>(first)]).chain(rest);
        // The command may come in a message of its own.
        let messages = messages.try_filter(|message| ready(!message.data_header.is_empty()));
        Self(FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from)))
    }

    /// The batches that have rows, or nothing if no column was sent.
    async fn parameters(mut self) -> Result<Option<Vec<RecordBatch>>, QueryError> {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = self.0.try_next().await.map_err(broken)? {
            bytes += byte_size(&batch);
            if bytes > MAX_PARAMETER_BYTES {
                let limit = MAX_PARAMETER_BYTES >> 20;
                let message = format!("the parameters take over {limit} MiB: use bulk ingest");
                return Err(QueryError::new(Kind::Exhausted, message));
            }
            batches.extend((batch.num_rows() > 0).then_some(batch));
        }
        Ok(self.0.schema().is_some_and(|schema| !schema.fields().is_empty()).then_some(batches))
    }

    async fn table(
        mut self,
    ) -> Result<(SchemaRef, BoxStream<'static, Result<RecordBatch, QueryError>>), QueryError> {
        let first = self.0.try_next().await.map_err(broken)?;
        let sent = self.0.schema();
        let sent =
            sent.ok_or_else(|| QueryError::new(Kind::Invalid, "the upload has no schema"))?;
        let schema = Arc::new(undescribed(sent));
        let target = schema.clone();
        let batches = stream::iter(first.map(Ok)).chain(self.0).map(move |batch| {
            let batch = batch.map_err(broken)?;
            let batch = with_schema(&target, batch.columns().to_vec(), batch.num_rows());
            batch.map_err(|error| query_error(&error.into()))
        });
        Ok((schema, batches.boxed()))
    }
}

async fn next_message(messages: &mut Streaming<FlightData>) -> Result<Option<FlightData>, Status> {
    let stalled = |_| Status::deadline_exceeded(format!("nothing came for {PATIENCE:?}"));
    let message = tokio::time::timeout(PATIENCE, messages.message()).await.map_err(stalled)??;
    if message.is_none() {
        // A cancelled upload ends just like a whole one. The server drops a cancelled call when
        // that next waits, so it must wait once before it takes these rows for all of them.
        tokio::task::yield_now().await;
    }
    Ok(message)
}

fn broken(error: FlightError) -> QueryError {
    let cause = match error {
        FlightError::Tonic(status) => status.message().to_owned(),
        other => other.to_string(),
    };
    QueryError::new(Kind::Invalid, format!("cannot read the upload: {cause}"))
}
