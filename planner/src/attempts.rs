//! Runs a pinned query on the cluster, attempt after attempt, until one result is whole.
//!
//! The result is taken off the executors before its first row goes out. So a retry never repeats
//! or misses a row, and a slow client holds no spot machine.

use std::time::Instant;

use bytes::Bytes;
use ebbtide_proto::member;
use ebbtide_proto::query_news::Finished;
use ebbtide_proto::{
    Event, ExecutorId, Failure, Interruption, Locations, QueryError, QueryId, Slice, event,
};
use ebbtide_recovery::retry::Retry;
use futures::TryStreamExt;
use tokio::time::{sleep, sleep_until};

use crate::Cluster;
use crate::answer::Answer;
use crate::history::State;
use crate::link::Line;

impl Cluster {
    /// Dropping the future cancels the query. Without `wants_rows`, the result stays unread.
    pub(crate) async fn run(
        &self,
        query: QueryId,
        plan: Bytes,
        wants_rows: bool,
    ) -> Result<Answer, QueryError> {
        let _turn = self.admission.turn().await?;
        let (line, mut retry) = (self.link.line(query), Retry::new(self.bounds(), Instant::now()));
        loop {
            self.history.update(query, |record| {
                (record.attempts, record.state) = (retry.attempt(), State::Queued)
            });
            line.submit(retry.submission(query, plan.clone()));
            let interruption = match self.attend(&line, &mut retry).await? {
                Ok(Finished { report, .. }) if !wants_rows => {
                    return Ok(Answer::empty(self).with_report(report));
                }
                Ok(Finished { result, report }) => match self.take(&result).await {
                    Ok(answer) => return Ok(answer.with_report(report)),
                    Err(Failure::Query(error)) => return Err(error),
                    Err(Failure::Fetch(failed)) => {
                        retry.lose_result(failed, |id| self.is_alive(id))
                    }
                },
                Err(interruption) => interruption,
            };
            let pause = retry.interrupted(&interruption, Instant::now())?;
            let story = format!("attempt {} starts: {}", retry.attempt(), interruption.detail);
            let event = Event::new(event::Kind::QueryRetry, story).of(query);
            event.log();
            self.history.record(event);
            sleep(pause).await;
        }
    }

    fn is_alive(&self, id: ExecutorId) -> bool {
        self.members.get(id).is_some_and(|it| it.state() == member::State::Alive)
    }

    /// Waits for the end of an attempt. The outer error is the query's, the inner only this attempt's.
    async fn attend(
        &self,
        line: &Line<'_>,
        retry: &mut Retry,
    ) -> Result<Result<Finished, Interruption>, QueryError> {
        loop {
            let deadline = retry.deadline();
            let news = tokio::select! {
                news = line.news() => news,
                () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => {
                    return Err(retry.waited_out(if self.link.is_up() { "executor" } else { "scheduler" }));
                }
            };
            if let Some(end) = retry.hear(news, Instant::now())? {
                return Ok(end);
            }
        }
    }

    /// Fetches a result's outputs in task order.
    async fn take(&self, result: &Locations) -> Result<Answer, Failure> {
        let mut answer = Answer::empty(self);
        for (place, outputs) in result.runs() {
            let mut batches = self.fetcher.fetch(place, result.stage, outputs, Slice::WHOLE);
            while let Some(fetched) = batches.try_next().await? {
                answer.push(fetched.batch)?;
            }
        }
        Ok(answer)
    }
}
