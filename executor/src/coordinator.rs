//! The shell around one attempt's coordination: stage states go in, and decisions come out.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use ebbtide_engine::error::panicked;
use ebbtide_engine::staging::Staging;
use ebbtide_proto::decision::{self, Deliver};
use ebbtide_proto::from_executor::Body;
use ebbtide_proto::{
    Coordinate, Decision, Fingerprint, QueryAttempt, QueryError, StageChanged, StageState,
};
use ebbtide_recovery::progress::{Progress, Step};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::Node;
use crate::outbox::Outbox;

/// Dropping it ends the coordination.
pub struct Coordinator {
    attempt: QueryAttempt,
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

/// Holds only the latest state of each stage, which bounds it.
#[derive(Default)]
struct Inbox {
    states: Mutex<BTreeMap<Fingerprint, StageState>>,
    arrived: Notify,
}

impl Coordinator {
    pub fn tell(&self, StageChanged { attempt, state }: StageChanged) {
        if attempt == self.attempt {
            self.inbox.states.lock().insert(state.fingerprint, state);
            self.inbox.arrived.notify_one();
        }
    }
}

pub fn start(node: &Node, order: Coordinate, outbox: Outbox) -> Arc<Coordinator> {
    let (attempt, inbox) = (order.attempt, Arc::<Inbox>::default());
    let decide = move |step| outbox.send(Body::Decision(Decision { attempt, step: Some(step) }));
    let work = AssertUnwindSafe(coordinate(order, inbox.clone(), decide.clone())).catch_unwind();
    let task = node.network.spawn(async move {
        if let Err(error) = work.await.unwrap_or_else(|panic| Err(panicked(panic))) {
            decide(decision::Step::Fail(error));
        }
    });
    Arc::new(Coordinator { attempt, inbox, _task: AbortOnDropHandle::new(task) })
}

/// Goes on after delivering, in case part of the result was lost before the scheduler heard.
async fn coordinate(
    order: Coordinate,
    inbox: Arc<Inbox>,
    decide: impl Fn(decision::Step),
) -> Result<(), QueryError> {
    let (mut staging, mut progress) = (Staging::new(order.plan)?, Progress::default());
    order.stages.into_iter().for_each(|state| progress.observe(state));
    loop {
        let graph = staging.advance(&progress)?;
        decide(match progress.next(&graph) {
            Step::Run(wants) => decision::Step::Wants(wants),
            Step::Deliver(result) => {
                decision::Step::Deliver(Deliver { result, report: staging.report(&progress) })
            }
        });
        inbox.arrived.notified().await;
        let states = std::mem::take(&mut *inbox.states.lock());
        states.into_values().for_each(|state| progress.observe(state));
    }
}
