//! The planner's drain: it takes no new connection, and leaves when its clients have their answers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use futures::{Stream, StreamExt, stream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// A driver closes its prepared statement after the last row, and reports it if nobody answers.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Departure {
    begun: CancellationToken,
    is_refusing: Arc<AtomicBool>,
    visits: TaskTracker,
}

/// Keeps a draining planner up, from a statement's arrival until its last row has been sent.
pub type Visit = TaskTrackerToken;

impl Departure {
    pub fn enter(&self) -> Result<Visit, QueryError> {
        let visit = self.visits.token();
        if self.is_refusing() {
            let message =
                "this planner is shutting down: connect again, and run the statement again";
            return Err(QueryError::new(Kind::Unavailable, message));
        }
        Ok(visit)
    }

    pub fn is_refusing(&self) -> bool {
        self.is_refusing.load(SeqCst)
    }

    pub fn has_begun(&self) -> bool {
        self.begun.is_cancelled()
    }

    /// Closes the port when the drain begins. The stream never ends, since a server would then hang
    /// up on the connections over which tickets have yet to be redeemed.
    pub fn door<S: Stream>(&self, connections: S) -> impl Stream<Item = S::Item> + use<S> {
        connections.take_until(self.begun.clone().cancelled_owned()).chain(stream::pending())
    }

    /// Resolves once the drain has begun and no visit is left.
    pub fn idle(&self) -> impl Future<Output = ()> + Send + use<> {
        let Self { visits, is_refusing, .. } = self.clone();
        async move {
            visits.wait().await;
            sleep(LINGER).await;
            visits.wait().await;
            is_refusing.store(true, SeqCst);
        }
    }

    /// Drains, and resolves when `grace` has run out.
    ///
    /// A client cannot be told to move on while it has a ticket to redeem. So open connections may
    /// start statements for half of the grace, and the other half is for those to finish.
    pub async fn run_out(&self, grace: Duration) {
        tracing::info!("draining {} statements, with {grace:.1?} to go", self.visits.len());
        self.begun.cancel();
        self.visits.close();
        sleep(grace / 2).await;
        self.is_refusing.store(true, SeqCst);
        sleep(grace / 2).await;
        tracing::warn!("the grace ran out with {} statements unfinished", self.visits.len());
    }
}
