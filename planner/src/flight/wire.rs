//! Commands, schemas and rows, to and from Flight's messages.

use std::fmt::Display;
use std::time::Duration;

use arrow::datatypes::Schema;
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::error::FlightError;
use arrow_flight::sql::{Any, Command, ProstMessageExt, TicketStatementQuery};
use arrow_flight::{
    FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket,
};
use bytes::Bytes;
use ebbtide_engine::error::query_error;
use ebbtide_engine::exchange::Encoder;
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::answer::Batches;

/// How long a result waits for a client that has stopped reading it.
const RESULT_LIFETIME: Duration = Duration::from_secs(3600);
const MESSAGES_AHEAD: usize = 2;

pub type Stream<T> = BoxStream<'static, Result<T, Status>>;

pub fn one<T: Send + 'static>(message: T) -> Stream<T> {
    stream::iter([Ok(message)]).boxed()
}

pub fn malformed(cause: impl Display) -> Status {
    Status::invalid_argument(format!("a malformed Flight SQL message: {cause}"))
}

pub fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T, Status> {
    T::decode(bytes).map_err(malformed)
}

pub fn command(bytes: &[u8]) -> Result<Command, Status> {
    let command = Command::try_from(decode::<Any>(bytes)?).map_err(malformed)?;
    let transaction = match &command {
        Command::CommandStatementQuery(it) => it.transaction_id.as_ref(),
        Command::CommandStatementUpdate(it) => it.transaction_id.as_ref(),
        Command::CommandStatementIngest(it) => it.transaction_id.as_ref(),
        Command::ActionCreatePreparedStatementRequest(it) => it.transaction_id.as_ref(),
        _ => None,
    };
    if transaction.is_some_and(|id| !id.is_empty()) {
        return Err(no_transactions());
    }
    Ok(command)
}

pub fn no_transactions() -> Status {
    Status::unimplemented("Ebbtide has no transactions: each statement commits by itself")
}

pub fn unsupported(command: &Command) -> Status {
    let name = command.type_url().rsplit('.').next().unwrap_or_default();
    Status::unimplemented(format!("Ebbtide does not take the command {name:.100} in this call"))
}

pub fn encoded(schema: &Schema) -> Result<Bytes, Status> {
    let message = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    Ok(message.map_err(FlightError::from)?.0)
}

/// Describes a result that has no endpoint yet.
pub fn info(schema: &Schema, descriptor: FlightDescriptor) -> Result<FlightInfo, Status> {
    let info = FlightInfo { schema: encoded(schema)?, ..FlightInfo::new() };
    Ok(info.with_ordered(true).with_descriptor(descriptor))
}

pub fn ticket(statement_handle: Bytes) -> Vec<u8> {
    TicketStatementQuery { statement_handle }.as_any().encode_to_vec()
}

/// A result has one endpoint with no location, which is all that some clients can read.
pub fn endpoint(ticket: impl Into<Bytes>) -> FlightEndpoint {
    FlightEndpoint::new().with_ticket(Ticket::new(ticket))
}

/// Streams rows in messages that any client takes: bounded in size, and not compressed.
pub fn rows(schema: &Schema, batches: Batches) -> Stream<FlightData> {
    let (mut encoder, schema) = Encoder::new(schema);
    let (sender, receiver) = mpsc::channel(MESSAGES_AHEAD);
    let pump = tokio::spawn(async move {
        let (mut batches, mut messages) = (batches, vec![schema]);
        loop {
            for message in messages.drain(..) {
                let expired = |_| QueryError::new(Kind::TimedOut, "the result expired unread");
                sender.send_timeout(message, RESULT_LIFETIME).await.map_err(expired)?;
            }
            let Some(batch) = batches.next() else { return Ok::<_, QueryError>(()) };
            encoder.encode(&batch?, &mut messages).map_err(|error| query_error(&error.into()))?;
        }
    });
    // However the pump ends, a result that is not whole ends in an error.
    let verdict =
        pump.map(|ended| ended.unwrap_or_else(|lost| Err(QueryError::new(Kind::Internal, lost))));
    let verdict =
        stream::once(verdict).filter_map(|it| async { it.err().map(|error| Err(error.into())) });
    ReceiverStream::new(receiver).map(Ok).chain(verdict).boxed()
}
