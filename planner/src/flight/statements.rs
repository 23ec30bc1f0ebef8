//! A statement's way from a command to a ticket, and from that to rows.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::sql::Command;
use arrow_flight::{FlightData, FlightDescriptor, FlightInfo};
use ebbtide_engine::error::query_error;
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use futures::{FutureExt, StreamExt};
use tonic::Status;

use super::metadata::described;
use super::{Service, wire};
use crate::history::State;
use crate::issued::Issued;
use crate::logins::User;
use crate::session::Session;
use crate::sql::parameter_values;
use crate::tracked::{Outcome, Tracked};

pub const LIFETIME: Duration = Duration::from_secs(300);
pub const MAX_BYTES: usize = 256 << 20;
/// How soon after its info a client that wants an update's result asks for it.
const PROMPT_FETCH: Duration = Duration::from_secs(2);
/// What a waiting result counts as. Its rows are under the planner's `--memory`.
const RESULT_BYTES: usize = 16 << 10;

/// What a ticket stands for.
pub enum Ticketed {
    /// A pinned query, which runs when its ticket is used.
    Query(Box<Tracked>),
    Result(Outcome),
}

impl Service {
    /// Compiles a statement for the rows of `parameters`, of which only an update takes several.
    pub(super) async fn compile(
        &self,
        session: &Session,
        sql: &str,
        parameters: Vec<RecordBatch>,
    ) -> Result<Tracked, QueryError> {
        let compiling = async {
            let is_many = parameters.iter().map(RecordBatch::num_rows).sum::<usize>() > 1;
            if is_many && self.compiler.prepare(session, sql).await?.is_update {
                return self.compiler.update_each(session, sql, parameters).await;
            }
            let values = parameter_values(&parameters).map_err(|error| query_error(&error))?;
            self.compiler.compile(session, sql, values).await
        };
        Tracked::open(&self.cluster, session, sql, compiling).await
    }

    /// Compiles the statement that a command holds or names. Other commands give nothing.
    pub(super) async fn compile_command(
        &self,
        session: &Session,
        command: &Command,
    ) -> Result<Option<Tracked>, Status> {
        let Some(bound) = self.statement_of(session, command)? else { return Ok(None) };
        Ok(Some(self.compile(session, &bound.sql, bound.parameters).await?))
    }

    pub(super) async fn flight_info(
        &self,
        session: &Session,
        descriptor: FlightDescriptor,
    ) -> Result<FlightInfo, Status> {
        let command = wire::command(&descriptor.cmd)?;
        let Some(tracked) = self.compile_command(session, &command).await? else {
            return super::metadata::info(command, descriptor);
        };
        let info = announced(&tracked, descriptor)?;
        // Some clients send an update as a query, and never use its ticket.
        if tracked.statement().is_update() {
            return Ok(finish(tracked, info, &session.user, &self.tickets).await?);
        }
        let (bytes, query) = (tracked.statement().bytes(), Ticketed::Query(Box::new(tracked)));
        self.tickets.put(&session.user, &info.app_metadata, query, bytes);
        Ok(with_ticket(info))
    }

    pub(super) async fn schema(
        &self,
        session: &Session,
        command: Command,
    ) -> Result<Schema, Status> {
        match self.statement_of(session, &command)? {
            Some(bound) => Ok(self.signature(session, &bound.sql).await?.0),
            None => Ok(super::metadata::schema(command)?.as_ref().clone()),
        }
    }

    /// Streams a ticket's rows. A client that goes away drops this future, and so the query.
    pub(super) async fn redeem(
        &self,
        user: &User,
        handle: &[u8],
    ) -> Result<wire::Stream<FlightData>, Status> {
        let rows = match self.tickets.take(user, handle) {
            Some(Ticketed::Query(tracked)) => tracked.run().await?,
            Some(Ticketed::Result(rows)) => rows,
            None => return Err(self.no_ticket(user, handle)),
        };
        let Outcome { schema, batches, visit, .. } = rows;
        let messages = wire::rows(&described(&schema), batches).inspect(move |_| {
            let _until_the_last_message = &visit;
        });
        Ok(messages.boxed())
    }

    pub(super) fn no_ticket(&self, user: &User, handle: &[u8]) -> Status {
        match self.record(user, handle).map(|record| record.borrow().state) {
            Some(State::Cancelled) => {
                let why = "the query was cancelled, or its ticket or its poll expired";
                QueryError::new(Kind::Cancelled, why).into()
            }
            _ => Status::not_found("the ticket has been used, has expired, or is another user's"),
        }
    }
}

/// Describes a statement's result. The metadata is its id, which is also its ticket's handle.
pub fn announced(tracked: &Tracked, descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
    let info = wire::info(&described(&tracked.statement().schema), descriptor)?;
    Ok(info.with_app_metadata(tracked.id().to_string()))
}

/// Runs a statement, and adds the endpoint at which its result waits.
pub async fn finish(
    tracked: Tracked,
    info: FlightInfo,
    user: &User,
    tickets: &Issued<Ticketed>,
) -> Result<FlightInfo, QueryError> {
    let is_update = tracked.statement().is_update();
    let mut rows = tracked.run().await?;
    if is_update {
        // Its result may never be read, and must not hold up a drain for long.
        let visit = rows.visit.take();
        tokio::spawn(tokio::time::sleep(PROMPT_FETCH).map(|()| drop(visit)));
    }
    // ADBC gives this as the cursor's `rowcount`.
    let info = with_ticket(info.with_total_records(rows.count as i64));
    tickets.put(user, &info.app_metadata, Ticketed::Result(rows), RESULT_BYTES);
    Ok(info)
}

fn with_ticket(info: FlightInfo) -> FlightInfo {
    let ticket = wire::ticket(info.app_metadata.clone());
    info.with_endpoint(wire::endpoint(ticket))
}
