//! The planner's stream to the scheduler, and each running query's end of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ebbtide_proto::dialer::{SchedulerDialer, refusal};
use ebbtide_proto::from_planner::Body;
use ebbtide_proto::member::State;
use ebbtide_proto::net::OUTBOX_MESSAGES;
use ebbtide_proto::scheduler_client::SchedulerClient;
use ebbtide_proto::trust::Signed;
use ebbtide_proto::{
    FromPlanner, Members, QueryId, QueryNews, Submit, VERSION, query_news, to_planner,
};
use ebbtide_recovery::news::News;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::Cluster;

#[derive(Default)]
pub struct Link(Mutex<Wires>);

#[derive(Default)]
struct Wires {
    state: ebbtide_recovery::link::Link,
    outbox: Option<mpsc::Sender<FromPlanner>>,
    /// Each is rung when its query has news.
    bells: HashMap<QueryId, Arc<Notify>>,
}

impl Wires {
    /// A message that does not fit ends the stream, and with it every attempt.
    fn send(&mut self, bodies: impl IntoIterator<Item = Body>) {
        for body in bodies {
            self.outbox.take_if(|it| it.try_send(FromPlanner { body: Some(body) }).is_err());
        }
    }

    fn ring(&self, queries: impl IntoIterator<Item = QueryId>) {
        queries.into_iter().filter_map(|it| self.bells.get(&it)).for_each(|it| it.notify_one());
    }
}

/// A query's place on the link. Dropping it ends the query everywhere.
pub struct Line<'a> {
    link: &'a Link,
    query: QueryId,
    bell: Arc<Notify>,
}

impl Link {
    pub fn line(&self, query: QueryId) -> Line<'_> {
        let bell = self.0.lock().bells.entry(query).or_default().clone();
        Line { link: self, query, bell }
    }

    pub fn is_up(&self) -> bool {
        self.0.lock().state.is_up()
    }
}

impl Line<'_> {
    pub fn submit(&self, submit: Submit) {
        let mut wires = self.link.0.lock();
        let sent = wires.state.submit(submit);
        wires.send(sent);
    }

    pub async fn news(&self) -> News {
        self.bell.notified().await;
        self.link.0.lock().state.take_news(self.query)
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        let mut wires = self.link.0.lock();
        wires.bells.remove(&self.query);
        let sent = wires.state.end(self.query, Instant::now());
        wires.send(sent);
    }
}

/// Keeps the stream up. Returns only if the scheduler refuses this planner, with the reason.
pub async fn maintain(cluster: &Cluster, mut dialer: SchedulerDialer) -> String {
    loop {
        let status = relay(cluster, dialer.dial().await).await.err();
        let status = status.unwrap_or_else(|| Status::unavailable("it hung up"));
        if let Some(why) = refusal(&status) {
            return why;
        }
        tracing::warn!("lost the scheduler: {}", status.message());
        cluster.history.lose_scheduler();
        let mut wires = cluster.link.0.lock();
        wires.outbox = None;
        let interrupted = wires.state.lose_scheduler(Instant::now());
        wires.ring(interrupted);
    }
}

async fn relay(cluster: &Cluster, mut client: SchedulerClient<Signed>) -> Result<(), Status> {
    let (outbox, outgoing) = mpsc::channel(OUTBOX_MESSAGES);
    drop(outbox.try_send(FromPlanner { body: Some(Body::HelloVersion(VERSION.into())) }));
    let mut incoming = client.plan(ReceiverStream::new(outgoing)).await?.into_inner();
    {
        let mut wires = cluster.link.0.lock();
        wires.outbox = Some(outbox);
        let sent = wires.state.connect(Instant::now());
        wires.send(sent);
    }
    while let Some(message) = incoming.message().await? {
        match message.body {
            Some(to_planner::Body::Members(members)) => list(cluster, members),
            Some(to_planner::Body::Event(event)) => {
                let mut wires = cluster.link.0.lock();
                let concerned = wires.state.see(&event);
                cluster.history.record(event);
                wires.ring(concerned);
            }
            Some(to_planner::Body::News(news)) => deliver(cluster, news),
            Some(to_planner::Body::Timeline(news)) => {
                cluster.history.extend_trace(news, &cluster.members)
            }
            None => {}
        }
    }
    Ok(())
}

fn list(cluster: &Cluster, update: Members) {
    let (peers, is_whole) = (&cluster.fetcher.peers, update.whole);
    let dead = update.members.iter().filter(|member| member.state() == State::Dead);
    dead.for_each(|member| peers.condemn(member.holder.id));
    cluster.members.update(update);
    if is_whole {
        peers.keep_only(|id| cluster.members.get(id).is_some());
    }
}

fn deliver(cluster: &Cluster, QueryNews { attempt, body }: QueryNews) {
    let Some(body) = body else { return };
    let (coordinator, totals) = match body {
        query_news::Body::Coordinator(coordinator) => (Some(coordinator), None),
        query_news::Body::Totals(totals) => (None, Some(totals)),
        _ => (None, None),
    };
    let mut wires = cluster.link.0.lock();
    let Some(query) = wires.state.hear(attempt, body) else { return };
    if let Some(coordinator) = coordinator {
        cluster.history.update(query, |record| record.start(coordinator));
    } else if let Some(totals) = totals {
        cluster.history.update(query, |record| record.totals = totals);
    }
    wires.ring([query]);
}
