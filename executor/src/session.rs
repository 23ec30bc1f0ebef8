//! One registration: the stream to the scheduler, and what each of its messages sets off.
//!
//! All that the executor holds belongs to the registration, and is dropped with it. Whoever
//! registers next, even in the same process, is a stranger.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebbtide_proto::dialer::refusal;
use ebbtide_proto::scheduler_client::SchedulerClient;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::trust::Signed;
use ebbtide_proto::{Nothing, QueryId, Register, ToExecutor, from_executor};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::outbox::Outbox;
use crate::query::Query;
use crate::{Node, coordinator, copies, tasks};

pub enum Ended {
    /// Nothing that the executor holds is needed. The stream stays open.
    Released,
    Broken(String),
    Refused(String),
}

pub struct Session {
    node: Arc<Node>,
    outbox: Outbox,
    orders: BoxStream<'static, Result<ToExecutor, Status>>,
    heartbeat: Duration,
    next_heartbeat: Instant,
}

impl Session {
    pub fn open(node: Arc<Node>, mut client: SchedulerClient<Signed>, register: Register) -> Self {
        let (outbox, outgoing) = Outbox::open();
        tracing::info!(executor = %register.holder.id, "registering at {}", register.holder.address);
        *node.id.lock() = Some(register.holder.id);
        outbox.send(from_executor::Body::Register(register));
        let open = async move {
            client.work(ReceiverStream::new(outgoing)).await.map(|it| it.into_inner())
        };
        let heartbeat = Duration::from_millis(100);
        Self {
            node,
            outbox,
            orders: stream::once(open).try_flatten().boxed(),
            heartbeat,
            next_heartbeat: Instant::now(),
        }
    }

    pub fn outbox(&self) -> Outbox {
        self.outbox.clone()
    }

    /// Obeys the scheduler until the lifecycle has something to decide. Safe to cancel.
    pub async fn serve(&mut self) -> Ended {
        loop {
            let order = tokio::select! {
                order = self.orders.next() => order,
                () = self.outbox.overflowed() => return Ended::Broken("it stopped reading".into()),
                () = sleep_until(self.next_heartbeat) => {
                    self.outbox.send(from_executor::Body::Heartbeat(Nothing {}));
                    self.next_heartbeat = Instant::now() + self.heartbeat;
                    continue;
                }
            };
            match order {
                Some(Ok(ToExecutor { body: Some(Body::Release(_)) })) => return Ended::Released,
                Some(Ok(order)) => order.body.into_iter().for_each(|body| self.obey(body)),
                Some(Err(status)) => {
                    let broken = || Ended::Broken(status.message().into());
                    return refusal(&status).map_or_else(broken, Ended::Refused);
                }
                None => return Ended::Broken("it declared this executor dead".into()),
            }
        }
    }

    fn obey(&mut self, order: Body) {
        let (node, outbox) = (&self.node, &self.outbox);
        let query = |id: QueryId| node.queries.entry(id).or_default().clone();
        let known = |id: QueryId| node.queries.get(&id).map(|query| query.clone());
        match order {
            Body::Welcome(welcome) => {
                node.status.is_welcome.store(true, Relaxed);
                self.heartbeat = Duration::from_millis(welcome.heartbeat_millis.max(1))
            }
            Body::StagePlan(plan) => query(plan.stage.query).accept_plan(plan),
            Body::RunTask(task) => {
                node.status.tasks_started.inc();
                tasks::start(node, &query(task.id.stage.query), task, outbox.clone())
            }
            Body::Discard(id) => self.dispose(known(id.stage.query).map(|query| query.discard(id))),
            Body::Retire(stage) => {
                self.dispose(known(stage.query).map(|query| query.retire(stage.fingerprint)))
            }
            Body::Free(stage) => {
                self.dispose(known(stage.query).map(|query| query.free(stage.fingerprint)))
            }
            Body::EndQuery(id) => self.end(node.queries.remove(&id).map(|(_, query)| query)),
            Body::Coordinate(order) => {
                let query = query(order.attempt.query);
                *query.coordinator.lock() = Some(coordinator::start(node, order, outbox.clone()));
            }
            Body::StageChanged(changed) => {
                if let Some(coordinator) =
                    known(changed.attempt.query).and_then(|it| it.coordinator.lock().clone())
                {
                    coordinator.tell(changed);
                }
            }
            Body::Resign(id) => drop(known(id).map(|query| query.coordinator.lock().take())),
            Body::PeerDead(id) => node.fetcher.peers.condemn(id),
            Body::Copy(order) => {
                copies::start(node, query(order.stage.query), order, outbox.clone())
            }
            Body::SweepSpool(id) => copies::sweep(node, id),
            Body::Release(_) => {}
        }
    }

    fn end(&self, query: Option<Arc<Query>>) {
        self.dispose(query.map(|query| query.end()));
    }

    /// Freeing gigabytes takes a while, and this thread keeps the heartbeat.
    fn dispose(&self, garbage: impl Send + 'static) {
        self.node.network.spawn(async move { drop(garbage) });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        *self.node.id.lock() = None;
        self.node.status.is_welcome.store(false, Relaxed);
        self.node.queries.retain(|_, query| {
            self.end(Some(query.clone()));
            false
        });
        self.node.fetcher.peers.keep_only(|_| false);
    }
}
