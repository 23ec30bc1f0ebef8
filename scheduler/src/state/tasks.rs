//! How attempts end, and when a task gets a second one beside the first.

use std::time::Duration;

use ebbtide_proto::event::Kind;
use ebbtide_proto::task_ended::Outcome;
use ebbtide_proto::timeline::span;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{
    Attempt, AttemptId, Event, ExecutorId, QueryError, Record, StageId, TaskEnded, query_error,
};

use super::Scheduler;
use super::task::Run;

/// A task straggles once half of its stage is done and it has taken this many times their mean.
const STRAGGLER_FACTOR: u32 = 4;
const STRAGGLER_MINIMUM: Duration = Duration::from_secs(1);
/// How often a task runs again because it could not reach a file or a bucket.
const STORE_RETRIES: usize = 3;

impl Scheduler {
    pub(super) fn task_ended(&mut self, from: ExecutorId, ended: TaskEnded) {
        let TaskEnded { id, outcome } = ended;
        // An attempt that is not listed has been told to stop, and to drop its output.
        if !self.members.get(&from).is_some_and(|member| member.running.contains(&id)) {
            return;
        }
        let Some(outcome) = outcome else { return };
        let shown = match outcome {
            Outcome::Finished(_) => span::Outcome::Finished,
            Outcome::Failed(_) => span::Outcome::Failed,
            Outcome::FetchFailed(_) => span::Outcome::FetchFailed,
        };
        let Some(run) = self.take_run(id, shown) else { return };
        match outcome {
            Outcome::Finished(record) => self.finish(id, record, from),
            Outcome::Failed(error) => self.fail(id, run, error),
            Outcome::FetchFailed(failure) => {
                self.retry_task(id, run, &failure.to_string());
                self.distrust(id.stage.query, Some(from), &failure);
            }
        }
    }

    /// A store that is out of reach may be so for a moment, or from one executor. Any other error
    /// would only come again.
    fn fail(&mut self, id: AttemptId, run: Run, error: QueryError) {
        let Some(stage) = self.queries.stage_mut(id.stage) else { return };
        let stranded_on = &mut stage.task(id.attempt.task).stranded_on;
        if error.kind() != query_error::Kind::Unavailable || stranded_on.len() == STORE_RETRIES {
            return self.fail_query(id.stage.query, error);
        }
        stranded_on.push(run.executor);
        self.retry_task(id, run, &error.message);
    }

    fn finish(&mut self, id: AttemptId, record: Record, holder: ExecutorId) {
        let (index, stats) = (id.attempt.task, record.stats);
        self.stop_task(id.stage, index);
        let Some(query) = self.queries.get_mut(&id.stage.query) else { return };
        let Some(stage) = query.stages.get_mut(&id.stage.fingerprint) else { return };
        let is_rerun = stage.task(index).record.is_some();
        let may_differ = is_rerun && !stage.spec.repeatable;
        query.totals.tasks_done += u64::from(!is_rerun);
        query.totals.fetched_bytes += stats.fetched_bytes;
        query.totals.busy_micros += stats.busy_micros;
        stage.finish(index, Record { serial: id.attempt.serial, ..record }, holder);
        query.wake_readers(id.stage.fingerprint, index);
        if may_differ {
            // The coordinator must hear of this before it hears of anything that read it.
            query.told = 0;
            for reader in query.void_readers(id.stage.fingerprint) {
                self.run_only(reader, &[], false);
            }
        }
        if let Some(member) = self.members.get_mut(&holder) {
            member.holds.insert((id.stage, index));
            member.tasks += 1;
            member.busy_micros += stats.busy_micros;
            member.unreported = true;
        }
    }

    /// Takes a task off the queue, and stops its attempts.
    pub(super) fn stop_task(&mut self, id: StageId, task: u32) {
        let Some(stage) = self.queries.stage_mut(id) else { return };
        stage.unwant(task);
        for run in stage.task(task).runs.clone() {
            let attempt = AttemptId { stage: id, attempt: Attempt { task, serial: run.serial } };
            self.take_run(attempt, span::Outcome::Stopped);
            self.out.executor(run.executor, Body::Discard(attempt));
        }
    }

    /// Forgets a running attempt, and frees its slot.
    pub(super) fn take_run(&mut self, id: AttemptId, outcome: span::Outcome) -> Option<Run> {
        let query = self.queries.get_mut(&id.stage.query)?;
        let stage = query.stages.get_mut(&id.stage.fingerprint)?;
        let runs = &mut stage.task(id.attempt.task).runs;
        let run = runs.remove(runs.iter().position(|run| run.serial == id.attempt.serial)?);
        runs.shrink_to_fit();
        stage.running.remove(&run.serial);
        query.running -= 1;
        query.timeline.ended(stage.spec.number, id.attempt.task, &run, outcome, self.now);
        if let Some(member) = self.members.get_mut(&run.executor) {
            member.running.remove(&id);
            member.slots_used -= run.takes_slot as usize;
            self.slots.update(member);
        }
        Some(run)
    }

    /// Queues a task again after an outage ended `run`, unless a second attempt is under way.
    pub(super) fn retry_task(&mut self, id: AttemptId, run: Run, why: &str) {
        let Some(stage) = self.queries.stage_mut(id.stage) else { return };
        let task = id.attempt.task;
        if stage.task(task).runs.is_empty() {
            stage.requeue(task);
            let event = Event::new(Kind::TaskRetry, format!("task {task} runs again: {why}"));
            let event = event.of(id.stage.query).in_stage(stage.spec.number).on(run.executor);
            self.out.event(event.losing(self.now - run.started));
        }
    }

    /// Queues a second attempt if `late` says so, given the first one's age, the stage's mean
    /// time, and whether half of the stage is done. Returns whether it did.
    pub(super) fn second_attempt_if(
        &mut self,
        id: AttemptId,
        why: &str,
        late: impl Fn(Duration, Option<Duration>, bool) -> bool,
    ) -> bool {
        let Some(stage) = self.queries.stage_mut(id.stage) else { return false };
        let task = id.attempt.task;
        let [run] = stage.task(task).runs[..] else { return false };
        let half_done = 2 * stage.finished() >= stage.tasks.len();
        let is_queued =
            late(self.now - run.started, stage.typical_time(), half_done) && stage.requeue(task);
        if is_queued {
            let event = Event::new(Kind::SecondAttempt, format!("task {task} {why}"));
            self.out.event(event.of(id.stage.query).in_stage(stage.spec.number).on(run.executor));
        }
        is_queued
    }

    /// Second attempts use only slots that would otherwise stand idle, on another executor.
    pub(super) fn second_stragglers(&mut self) {
        let mut room = self.slots.free().count();
        let has_other = |id| self.slots.free().any(|free| free != id);
        let members = self.members.values().filter(|member| has_other(member.id()));
        for id in members.flat_map(|member| &member.running).copied().collect::<Vec<_>>() {
            let straggles = |age, typical: Option<Duration>, half_done| {
                let limit = typical.map(|it| (it * STRAGGLER_FACTOR).max(STRAGGLER_MINIMUM));
                room > 0 && half_done && limit.is_some_and(|limit| age > limit)
            };
            room -= usize::from(self.second_attempt_if(id, "straggles", straggles));
        }
    }
}
