//! A planner's end of its stream to the scheduler: what to send, and which news is whose.

use std::collections::BTreeMap;
use std::time::Instant;

use ebbtide_proto::from_planner::Body;
use ebbtide_proto::{Event, QueryAttempt, QueryId, Submit, query_news};

use crate::ended::Ended;
use crate::news::News;

/// Each method returns the messages to send, or the queries that now have news.
#[derive(Debug, Default)]
pub struct Link {
    is_up: bool,
    queries: BTreeMap<QueryId, Route>,
    ended: Ended,
}

#[derive(Debug)]
struct Route {
    attempt: u32,
    /// An attempt that waits for the stream to come up.
    unsent: Option<Submit>,
    news: News,
}

impl Link {
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// From here on, news of the query's earlier attempts is ignored.
    pub fn submit(&mut self, submit: Submit) -> Option<Body> {
        let (QueryAttempt { query, number }, mut unsent) = (submit.attempt, Some(submit));
        let sent = unsent.take_if(|_| self.is_up).map(Body::Submit);
        self.queries.insert(query, Route { attempt: number, unsent, news: News::default() });
        sent
    }

    pub fn end(&mut self, query: QueryId, now: Instant) -> Option<Body> {
        self.queries.remove(&query);
        self.ended.note(query, now);
        self.is_up.then_some(Body::EndQuery(query))
    }

    pub fn connect(&mut self, now: Instant) -> Vec<Body> {
        self.is_up = true;
        let unsent = self.queries.values_mut().filter_map(|route| route.unsent.take());
        let ended = self.ended.connect(now).into_iter().map(Body::EndQuery);
        ended.chain(unsent.map(Body::Submit)).collect()
    }

    /// Ends every attempt that has been sent.
    pub fn lose_scheduler(&mut self, now: Instant) -> Vec<QueryId> {
        if !std::mem::take(&mut self.is_up) {
            return Vec::new();
        }
        self.ended.lose_scheduler(now);
        self.queries.values_mut().for_each(|route| route.news.lose_scheduler());
        self.queries.keys().copied().collect()
    }

    pub fn hear(&mut self, attempt: QueryAttempt, body: query_news::Body) -> Option<QueryId> {
        let route =
            self.queries.get_mut(&attempt.query).filter(|it| it.attempt == attempt.number)?;
        route.news.hear(body);
        Some(attempt.query)
    }

    pub fn see(&mut self, event: &Event) -> Option<QueryId> {
        self.queries.get_mut(&event.query?)?.news.see(event);
        event.query
    }

    pub fn take_news(&mut self, query: QueryId) -> News {
        self.queries.get_mut(&query).map(|it| std::mem::take(&mut it.news)).unwrap_or_default()
    }
}
