//! What has happened: a record of each query, and the events of the cluster.
//!
//! Whatever reads it names a user, and is shown only the queries that this user may see.

mod counts;
mod record;
mod secrets;
mod trace;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use ebbtide_proto::event::Kind;
use ebbtide_proto::{Event, QueryError, QueryId, Timeline, query_error};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::logins::User;
use crate::members::Members;
use counts::Counts;
pub use record::{Record, State, clip};
pub use trace::Trace;
use trace::Traces;

/// How many ended queries, and how many events, are remembered.
const REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct History {
    remembered: Mutex<Remembered>,
    pub counts: Counts,
}

#[derive(Default)]
struct Remembered {
    queries: BTreeMap<QueryId, watch::Sender<Record>>,
    unended: BTreeSet<QueryId>,
    ended: VecDeque<QueryId>,
    events: VecDeque<Heard>,
    traces: Traces,
}

/// A row of `system.events`.
#[derive(Clone)]
pub struct Heard {
    pub time: SystemTime,
    pub event: Event,
    /// Whose query it concerns, if that is one of this planner's.
    pub user: Option<Arc<str>>,
}

impl Heard {
    fn is_visible_to(&self, user: &User) -> bool {
        // No login has the empty name, so only administrators see other planners' queries.
        self.event.query.is_none() || user.may_see(self.user.as_deref().unwrap_or_default())
    }
}

impl History {
    pub fn begin(&self, id: QueryId, sql: &str, user: &User) {
        let record = Record::new(id, sql, user.name.clone());
        let mut all = self.remembered.lock();
        all.queries.insert(id, watch::Sender::new(record));
        all.unended.insert(id);
    }

    /// Changes a query that has not ended. News that comes after a cancel must not revive it.
    pub fn update(&self, id: QueryId, change: impl FnOnce(&mut Record)) {
        if let Some(record) = self.remembered.lock().open(id) {
            record.send_modify(change);
        }
    }

    /// Ends a query with its row count or its error. Only the first end counts.
    pub fn end(&self, id: QueryId, outcome: Result<u64, &QueryError>) {
        let mut all = self.remembered.lock();
        let Some(record) = all.open(id) else { return };
        record.send_modify(|record| record.end(outcome));
        self.counts.observe_end(&record.borrow());
        all.unended.remove(&id);
        all.ended.push_back(id);
        if all.ended.len() > REMEMBERED
            && let Some(oldest) = all.ended.pop_front()
        {
            all.queries.remove(&oldest);
        }
    }

    /// Cancels a query, if `user` may.
    pub fn cancel(&self, id: QueryId, user: &User) {
        if self.query(id, user).is_some() {
            self.end(id, Err(&QueryError::new(query_error::Kind::Cancelled, "cancelled")));
        }
    }

    /// Resolves once the query has been cancelled.
    pub async fn cancelled(&self, id: QueryId) {
        if let Some(mut record) = self.watch(id)
            && record.wait_for(|record| record.state == State::Cancelled).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    pub fn record(&self, event: Event) {
        self.counts.count_retries((event.kind() == Kind::QueryRetry).into());
        let mut all = self.remembered.lock();
        let user = event.query.and_then(|id| all.queries.get(&id)).map(|record| {
            record.send_modify(|record| record.count(&event));
            record.borrow().user.clone()
        });
        match (event.query, event.kind(), event.executor) {
            (Some(query), ..) => all.trace(query, |trace, now| trace.mark(now, &event)),
            (None, Kind::Drained | Kind::Dead, Some(executor)) => {
                all.trace_unended(|trace, now| {
                    if trace.lanes.contains_key(&executor) {
                        trace.mark(now, &event);
                    }
                })
            }
            _ => {}
        }
        if all.events.len() == REMEMBERED {
            all.events.pop_front();
        }
        all.events.push_back(Heard { time: SystemTime::now(), event, user });
    }

    pub fn extend_trace(&self, news: Timeline, members: &Members) {
        self.remembered.lock().trace(news.query, |trace, now| trace.extend(now, news, members));
    }

    pub fn lose_scheduler(&self) {
        self.remembered.lock().trace_unended(Trace::lose_scheduler);
    }

    pub fn trace(&self, query: &Record) -> Trace {
        self.remembered.lock().traces.get(query.id).unwrap_or_default()
    }

    pub fn watch(&self, id: QueryId) -> Option<watch::Receiver<Record>> {
        self.remembered.lock().queries.get(&id).map(watch::Sender::subscribe)
    }

    pub fn query(&self, id: QueryId, user: &User) -> Option<Record> {
        Some(self.watch(id)?.borrow().clone()).filter(|record| user.may_see(&record.user))
    }

    /// Oldest first.
    pub fn queries(&self, user: &User) -> Vec<Record> {
        let all = self.remembered.lock();
        let records = all.queries.values().map(|record| record.borrow());
        records.filter(|it| user.may_see(&it.user)).map(|it| it.clone()).collect()
    }

    /// How many queries, of all users, are `Queued`, or `Running`.
    pub fn count(&self, state: State) -> u64 {
        let all = self.remembered.lock();
        let unended = all.unended.iter().filter_map(|&id| all.open(id));
        unended.filter(|record| record.borrow().state == state).count() as u64
    }

    /// The latest `limit` events, oldest first.
    pub fn events(&self, user: &User, limit: usize) -> Vec<Heard> {
        let all = self.remembered.lock();
        let visible = all.events.iter().rev().filter(|it| it.is_visible_to(user));
        let mut latest: Vec<_> = visible.take(limit).cloned().collect();
        latest.reverse();
        latest
    }
}

impl Remembered {
    fn open(&self, id: QueryId) -> Option<&watch::Sender<Record>> {
        self.queries.get(&id).filter(|record| !record.borrow().state.has_ended())
    }

    /// Changes a query's trace, given the microseconds since the query began.
    fn trace(&mut self, id: QueryId, change: impl FnOnce(&mut Trace, u64)) {
        if let Some(record) = self.queries.get(&id) {
            let now = record.borrow().began.elapsed().as_micros() as u64;
            self.traces.change(id, |trace| change(trace, now));
        }
    }

    fn trace_unended(&mut self, change: impl Fn(&mut Trace, u64)) {
        self.unended.clone().into_iter().for_each(|id| self.trace(id, &change));
    }
}
