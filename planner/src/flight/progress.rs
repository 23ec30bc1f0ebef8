//! Following a statement while it runs, and cancelling it.

use std::time::Duration;

use arrow_flight::sql::Command;
use arrow_flight::{CancelStatus, FlightDescriptor, FlightInfo, PollInfo};
use bytes::Bytes;
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::{QueryError, QueryId};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::statements::{announced, finish};
use super::{Service, wire};
use crate::history::{Record, State};
use crate::logins::User;
use crate::session::Session;
use crate::tracked::Tracked;

/// How long a statement runs on after its client's last poll. ADBC polls at least every five
/// seconds, and cancels by just stopping.
pub const LIFETIME: Duration = Duration::from_secs(15);
pub const MAX_BYTES: usize = 64 << 20;
/// How long a poll waits for the end before it answers with the progress so far.
const POLL_WAIT: Duration = Duration::from_millis(500);

/// A statement that runs while its client polls. Dropping the last clone cancels it.
#[derive(Clone)]
pub struct Polled {
    announced: FlightInfo,
    finished: Shared<BoxFuture<'static, Result<FlightInfo, QueryError>>>,
}

impl Service {
    /// A first poll starts a statement. Its answer, and each later one's, names the next poll.
    pub(super) async fn poll(
        &self,
        session: &Session,
        descriptor: FlightDescriptor,
    ) -> Result<PollInfo, Status> {
        let (user, command) = (&session.user, wire::command(&descriptor.cmd)?);
        let polled = if let Command::TicketStatementQuery(ticket) = &command {
            let handle = &ticket.statement_handle;
            self.polled.get(user, handle).ok_or_else(|| self.no_ticket(user, handle))?
        } else if let Some(tracked) = self.compile_command(session, &command).await? {
            self.start(user, tracked, descriptor)?
        } else {
            return Ok(complete(super::metadata::info(command, descriptor)?));
        };
        if let Ok(finished) = tokio::time::timeout(POLL_WAIT, polled.finished).await {
            return Ok(complete(finished?));
        }
        let handle = &polled.announced.app_metadata;
        let totals = self.record(user, handle).map(|it| it.borrow().totals).unwrap_or_default();
        let mut poll = PollInfo {
            flight_descriptor: Some(FlightDescriptor::new_cmd(wire::ticket(handle.clone()))),
            // One more for the stages that are not planned yet, and for the result's transfer.
            progress: Some(totals.tasks_done as f64 / (totals.tasks + 1) as f64),
            info: Some(polled.announced),
            expiration_time: None,
        };
        let expires = chrono::Utc::now() + (LIFETIME - POLL_WAIT);
        poll.expiration_time.get_or_insert_default().seconds = expires.timestamp();
        Ok(poll)
    }

    fn start(
        &self,
        user: &User,
        tracked: Tracked,
        descriptor: FlightDescriptor,
    ) -> Result<Polled, Status> {
        let announced = announced(&tracked, descriptor)?;
        let (info, owner, tickets) = (announced.clone(), user.clone(), self.tickets.clone());
        let run = tokio::spawn(async move { finish(tracked, info, &owner, &tickets).await });
        let finished = AbortOnDropHandle::new(run)
            .map(|ended| ended.unwrap_or_else(|lost| Err(QueryError::new(Kind::Internal, lost))));
        let polled = Polled { announced, finished: finished.boxed().shared() };
        let bytes = 2 * prost::Message::encoded_len(&polled.announced);
        self.polled.put(user, &polled.announced.app_metadata, polled.clone(), bytes);
        Ok(polled)
    }

    /// The history's record of the query that a handle names, if `user` may see it.
    pub(super) fn record(&self, user: &User, handle: &[u8]) -> Option<watch::Receiver<Record>> {
        let id: QueryId = str::from_utf8(handle).ok()?.parse().ok()?;
        self.cluster.history.watch(id).filter(|record| user.may_see(&record.borrow().user))
    }

    /// Cancels a query of the user's own, or for an administrator anyone's.
    pub(super) fn cancel(&self, user: &User, info: &FlightInfo) -> Result<CancelStatus, Status> {
        let handle = handle_of(info);
        let state = self.record(user, &handle).map(|record| {
            let id = record.borrow().id;
            self.cluster.history.cancel(id, user);
            record.borrow().state
        });
        // Its result, or its error, is still to be read.
        if matches!(state, Some(State::Finished | State::Failed)) {
            return Ok(CancelStatus::NotCancellable);
        }
        let (ticket, polled) = (self.tickets.take(user, &handle), self.polled.take(user, &handle));
        match state.is_some() || ticket.is_some() || polled.is_some() {
            true => Ok(CancelStatus::Cancelled),
            false => Err(Status::not_found("the query is unknown, or is another user's")),
        }
    }

    /// Reports on a query, in JSON, at each change until it ends.
    pub(super) fn watch(&self, user: &User, handle: &[u8]) -> wire::Stream<arrow_flight::Result> {
        let first = self.record(user, handle).map(|record| (record, true));
        let updates = stream::unfold(first, |watched| async {
            let (mut watch, is_first) = watched?;
            if !is_first {
                watch.changed().await.ok()?;
            }
            let (state, totals) = {
                let record = watch.borrow_and_update();
                (record.state, record.totals)
            };
            let body = serde_json::json!({
                "state": state.name(),
                "tasks_done": totals.tasks_done,
                "tasks_total": totals.tasks,
            });
            let next = (!state.has_ended()).then_some((watch, false));
            Some((Ok(arrow_flight::Result::new(body.to_string())), next))
        });
        updates.boxed()
    }
}

fn complete(info: FlightInfo) -> PollInfo {
    PollInfo { info: Some(info), progress: Some(1.0), ..PollInfo::default() }
}

/// Older clients drop the metadata when they send an info back, and a polled one has no ticket.
fn handle_of(info: &FlightInfo) -> Bytes {
    let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.as_ref());
    match ticket.map(|ticket| wire::command(&ticket.ticket)) {
        Some(Ok(Command::TicketStatementQuery(ticket))) => ticket.statement_handle,
        _ => info.app_metadata.clone(),
    }
}
