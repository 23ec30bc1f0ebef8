//! Prepared statements, and the parameters that are bound to them.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::sql::{ActionCreatePreparedStatementResult, Command};
use bytes::Bytes;
use ebbtide_engine::batch::byte_size;
use ebbtide_proto::QueryError;
use tonic::Status;
use uuid::Uuid;

use super::metadata::described;
use super::{Service, wire};
use crate::logins::User;
use crate::session::Session;
use crate::tracked::{guarded, list_failure};

pub const LIFETIME: Duration = Duration::from_secs(24 * 3600);
pub const MAX_BYTES: usize = 256 << 20;

/// Only the text is kept. Each execution plans it again, against the catalog as it is then.
#[derive(Clone)]
pub struct Prepared {
    pub sql: Arc<str>,
    pub parameters: Vec<RecordBatch>,
}

impl Service {
    pub(super) async fn prepare(
        &self,
        session: &Session,
        sql: &str,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        let signature = self.signature(session, sql).await;
        let (result, parameters) =
            signature.inspect_err(|error| list_failure(&self.cluster, session, sql, error))?;
        let handle = Bytes::from(Uuid::new_v4().to_string());
        self.keep(&session.user, &handle, Prepared { sql: sql.into(), parameters: Vec::new() });
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle: handle,
            dataset_schema: wire::encoded(&result)?,
            parameter_schema: wire::encoded(&parameters)?,
        })
    }

    /// The schemas of a statement's result and of its parameters.
    pub(super) async fn signature(
        &self,
        session: &Session,
        sql: &str,
    ) -> Result<(Schema, Schema), QueryError> {
        let signature = guarded(self.compiler.prepare(session, sql)).await?;
        // JDBC knows an update by its having no columns.
        let result =
            if signature.is_update { Schema::empty() } else { described(&signature.result) };
        Ok((result, described(&signature.parameters)))
    }

    pub(super) fn prepared(&self, user: &User, handle: &[u8]) -> Result<Prepared, Status> {
        self.prepared.get(user, handle).ok_or_else(|| {
            Status::not_found("the prepared statement is closed, has expired, or is another user's")
        })
    }

    pub(super) fn keep(&self, user: &User, handle: &[u8], prepared: Prepared) {
        let bytes = prepared.sql.len() + prepared.parameters.iter().map(byte_size).sum::<usize>();
        self.prepared.put(user, handle, prepared, bytes);
    }

    /// The statement that a command holds or names, if it is that kind of command.
    pub(super) fn statement_of(
        &self,
        session: &Session,
        command: &Command,
    ) -> Result<Option<Prepared>, Status> {
        Ok(match command {
            Command::CommandStatementQuery(it) => {
                Some(Prepared { sql: it.query.as_str().into(), parameters: Vec::new() })
            }
            Command::CommandPreparedStatementQuery(it) => {
                Some(self.prepared(&session.user, &it.prepared_statement_handle)?)
            }
            _ => None,
        })
    }
}
