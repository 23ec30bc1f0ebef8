//! The planner's decision whether a query gets another attempt.
//!
//! Losses by chance are bounded by time. A count applies only to attempts that fail unwarned and
//! get the query no further, which is evidence that the query itself is the cause.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ebbtide_proto::interruption::Cause;
use ebbtide_proto::query_error::Kind;
use ebbtide_proto::query_news::{Body, Finished};
use ebbtide_proto::{
    ExecutorId, FetchFailed, Interruption, QueryAttempt, QueryError, QueryId, Submit,
};

use crate::news::News;

/// How many attempts in a row may fail unwarned without finishing a new task.
pub const FRUITLESS_ATTEMPTS: u32 = 10;
/// Executors that died together are found dead one by one. Without a pause, each could be made the
/// coordinator in turn. It doubles with each fruitless attempt after the first.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How many interruptions the last error recounts.
const STORY_LINES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How long an attempt waits for a scheduler and an executor.
    pub executor_wait: Duration,
    /// How long a query may go on losing work without finishing a new task.
    pub recovery_time: Duration,
}

#[derive(Debug)]
pub struct Retry {
    bounds: Bounds,
    attempt: u32,
    /// Set while the attempt has no coordinator.
    waiting_since: Option<Instant>,
    most_tasks_done: u64,
    /// The first setback since the query last got further.
    stuck_since: Option<Instant>,
    /// The attempts since then that count, each with the executor whose result could not be read.
    fruitless: Vec<Option<ExecutorId>>,
    /// How often its coordinator has changed since it last got further.
    handovers: u32,
    /// What the next attempt must avoid.
    fetch_failed: Option<FetchFailed>,
    /// The most tasks done under any scheduler that has been lost.
    furthest: u64,
    /// Since when, and how often, schedulers have been lost short of that.
    restarts: Option<(Instant, u32)>,
    story: VecDeque<String>,
}

impl Retry {
    pub fn new(bounds: Bounds, now: Instant) -> Self {
        Self {
            bounds,
            attempt: 1,
            waiting_since: Some(now),
            most_tasks_done: 0,
            stuck_since: None,
            fruitless: Vec::new(),
            handovers: 0,
            fetch_failed: None,
            furthest: 0,
            restarts: None,
            story: VecDeque::new(),
        }
    }

    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    pub fn submission(&mut self, query: QueryId, plan: Bytes) -> Submit {
        let attempt = QueryAttempt { query, number: self.attempt };
        Submit { attempt, plan, fetch_failed: self.fetch_failed.take() }
    }

    /// Returns how the attempt has ended, if it has. An error is the query's.
    pub fn hear(
        &mut self,
        news: News,
        now: Instant,
    ) -> Result<Option<Result<Finished, Interruption>>, QueryError> {
        if news.started {
            self.started();
        }
        self.progressed(news.tasks_done);
        if news.lost_work && matches!(news.end, None | Some(Body::Interrupted(_))) {
            self.set_back(now)?;
        }
        match news.end {
            Some(Body::Finished(finished)) => Ok(Some(Ok(finished))),
            Some(Body::Interrupted(interruption)) => Ok(Some(Err(interruption))),
            Some(Body::Failed(error)) => Err(error),
            _ => Ok(None),
        }
    }

    /// The result could not be read. That counts against the query until a notice or a death
    /// explains it, which the planner may hear of only later.
    pub fn lose_result(
        &mut self,
        failed: FetchFailed,
        is_alive: impl Fn(ExecutorId) -> bool,
    ) -> Interruption {
        self.fruitless.push(failed.place.executor());
        self.fruitless.retain(|holder| holder.is_none_or(&is_alive));
        let detail = format!("its result was lost: {failed}");
        self.fetch_failed = Some(failed);
        Interruption { cause: Cause::ResultLost.into(), detail }
    }

    fn started(&mut self) {
        self.waiting_since = None;
    }

    fn progressed(&mut self, tasks_done: u64) {
        if tasks_done > self.most_tasks_done {
            (self.most_tasks_done, self.stuck_since, self.handovers) = (tasks_done, None, 0);
            self.fruitless.clear();
        }
    }

    /// Some of the query's work was lost.
    fn set_back(&mut self, now: Instant) -> Result<(), QueryError> {
        let stuck = now - *self.stuck_since.get_or_insert(now);
        if stuck < self.bounds.recovery_time {
            return Ok(());
        }
        Err(self.give_up(format!("it has been losing work as fast as it redid it for {stuck:.0?}")))
    }

    /// Moves on to the next attempt, and returns the pause before it. Or says why there is none.
    pub fn interrupted(
        &mut self,
        why: &Interruption,
        now: Instant,
    ) -> Result<Duration, QueryError> {
        if self.story.len() == STORY_LINES {
            self.story.pop_front();
        }
        self.story.push_back(format!("attempt {}: {}", self.attempt, why.detail));
        match why.cause() {
            Cause::CoordinatorLost | Cause::FetchesFail => self.fruitless.push(None),
            Cause::CoordinatorLeaving | Cause::ResultLost => {}
            Cause::SchedulerLost => self.start_cold(now)?,
        }
        let fruitless = self.fruitless.len() as u32;
        if fruitless >= FRUITLESS_ATTEMPTS {
            return Err(
                self.give_up(format!("{FRUITLESS_ATTEMPTS} attempts in a row got no further"))
            );
        }
        // Tasks run on under the next coordinator, so a few changes of it set nothing back.
        let is_handover = matches!(why.cause(), Cause::CoordinatorLeaving | Cause::CoordinatorLost);
        self.handovers += u32::from(is_handover);
        if !is_handover || self.handovers >= FRUITLESS_ATTEMPTS {
            self.set_back(now)?;
        }
        self.attempt += 1;
        let pause = match (why.cause(), fruitless.checked_sub(2)) {
            (Cause::CoordinatorLeaving | Cause::SchedulerLost, _) | (_, None) => Duration::ZERO,
            (_, Some(doublings)) => LONGEST_PAUSE.min(FIRST_PAUSE * (1 << doublings)),
        };
        self.waiting_since.get_or_insert(now + pause);
        Ok(pause)
    }

    /// A new scheduler counts finished tasks from zero, so redone work looks like progress. Without
    /// a bound of its own, a query that brings schedulers down would be retried for ever.
    fn start_cold(&mut self, now: Instant) -> Result<(), QueryError> {
        let done = std::mem::take(&mut self.most_tasks_done);
        if done > self.furthest {
            (self.furthest, self.restarts) = (done, None);
        }
        let (since, count) = self.restarts.get_or_insert((now, 0));
        *count += 1;
        if *count < FRUITLESS_ATTEMPTS || now - *since < self.bounds.recovery_time {
            return Ok(());
        }
        let reason = format!("the scheduler was lost {count} times before it got any further");
        Err(self.give_up(reason))
    }

    /// When the wait for an executor ends.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting_since.map(|since| since + self.bounds.executor_wait)
    }

    /// The error for a query whose deadline has passed while `missing` was not there.
    pub fn waited_out(&self, missing: &str) -> QueryError {
        self.give_up(format!("no {missing} was available for {:?}", self.bounds.executor_wait))
    }

    fn give_up(&self, reason: String) -> QueryError {
        let story: String = self.story.iter().map(|line| format!("; {line}")).collect();
        QueryError::new(Kind::Unavailable, format!("gave up on the query: {reason}{story}"))
    }
}

#[cfg(test)]
mod tests;
