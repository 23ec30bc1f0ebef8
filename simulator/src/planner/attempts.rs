//! A model of the planner's loop of attempts, around the real [`Retry`].

use std::time::Duration;

use bytes::Bytes;
use ebbtide_proto::query_news::Finished;
use ebbtide_proto::{Event, FetchFailed, Interruption, QueryId, event};
use ebbtide_recovery::retry::{Bounds, Retry};

use super::{query_id, query_index};
use crate::agenda::{Due, Time, micros};
use crate::jobs::{Job, Purpose};
use crate::network::Node;
use crate::plan::Rows;
use crate::promises::End;
use crate::world::World;

/// Longer than any outage in a scenario, but shorter than the defaults, to keep runs short.
const BOUNDS: Bounds =
    Bounds { executor_wait: Duration::from_secs(60), recovery_time: Duration::from_secs(180) };

pub struct Running {
    pub retry: Retry,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    PausedUntil(Time),
    Attending,
    TakingResult,
}

impl World<'_> {
    pub fn accept_query(&mut self, query: usize) {
        if !self.planner.is_up {
            return self.audit_end(query, End::PlannerDied);
        }
        let retry = Retry::new(BOUNDS, self.agenda.instant());
        self.planner.queries.insert(query, Running { retry, phase: Phase::PausedUntil(0) });
        self.wake_query(query);
    }

    pub fn cancel_query(&mut self, query: usize) {
        self.end_query(query, End::Cancelled);
    }

    pub fn wake_query(&mut self, query: usize) {
        let Some(Running { retry, phase }) = self.planner.queries.get_mut(&query) else { return };
        let wait = retry.deadline().map(|it| it.saturating_duration_since(self.agenda.instant()));
        match *phase {
            Phase::PausedUntil(time) if time <= self.agenda.now => {
                *phase = Phase::Attending;
                self.agenda.after(micros(wait.unwrap_or_default()), Due::Retry(query));
                let sent =
                    self.planner.link.submit(retry.submission(query_id(query), Bytes::new()));
                self.tell_scheduler(sent);
            }
            Phase::Attending if wait == Some(Duration::ZERO) => {
                let error = retry.waited_out("executor");
                self.end_query(query, End::Failed(error));
            }
            _ => {}
        }
    }

    pub(super) fn attend(&mut self, id: QueryId, sent: Time) {
        let query = query_index(id);
        let running = self.planner.queries.get_mut(&query);
        let Some(running) = running.filter(|it| it.phase == Phase::Attending) else { return };
        let news = self.planner.link.take_news(id);
        match running.retry.hear(news, self.agenda.instant()) {
            Ok(None) => {}
            Ok(Some(Ok(finished))) => {
                running.phase = Phase::TakingResult;
                self.take_result(query, sent, finished);
            }
            Ok(Some(Err(interruption))) => self.try_again(query, &interruption),
            Err(error) => self.end_query(query, End::Failed(error)),
        }
    }

    fn take_result(&mut self, query: usize, sent: Time, Finished { result, .. }: Finished) {
        let fetches: Vec<_> =
            result.runs().map(|(place, outputs)| (place, result.stage, outputs)).collect();
        self.audit_places(sent, &fetches);
        self.start_job(Node::Planner, Purpose::Result(query), fetches, 0);
    }

    pub fn end_taking(&mut self, query: usize, job: Job, failed: Option<FetchFailed>) {
        let Some(failed) = failed else {
            let rows = Rows::union(job.fetched.iter().map(|(_, rows)| rows));
            return self.end_query(query, End::Answered(rows));
        };
        let Some(running) = self.planner.queries.get_mut(&query) else { return };
        let why = running.retry.lose_result(failed, |id| self.planner.alive.contains(&id));
        self.try_again(query, &why);
    }

    fn try_again(&mut self, query: usize, why: &Interruption) {
        let Some(running) = self.planner.queries.get_mut(&query) else { return };
        match running.retry.interrupted(why, self.agenda.instant()) {
            Ok(pause) => {
                running.phase = Phase::PausedUntil(self.agenda.now + micros(pause));
                self.agenda.after(micros(pause), Due::Retry(query));
                let event = Event::new(event::Kind::QueryRetry, &why.detail).of(query_id(query));
                self.count(why.cause().as_str_name());
                self.note_event(Node::Planner, &event);
            }
            Err(error) => self.end_query(query, End::Failed(error)),
        }
    }

    fn end_query(&mut self, query: usize, end: End) {
        if self.planner.queries.remove(&query).is_some() {
            self.stop_jobs(Node::Planner, |it| *it == Purpose::Result(query));
            let sent = self.planner.link.end(query_id(query), self.agenda.instant());
            self.tell_scheduler(sent);
            self.audit_end(query, end);
        }
    }
}
