//! Steers a terminating executor to the point where nothing needs it.

use std::time::Duration;

use ebbtide_proto::event::Kind;
use ebbtide_proto::interruption::Cause;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{Event, ExecutorId, Nothing, Notice, StageId};

use super::Scheduler;
use super::life::{Life, Terminating};
use super::member::Member;
use super::query::{Phase, Query};

/// The longest notice that is taken at its word.
const LONGEST_NOTICE: Duration = Duration::from_secs(24 * 3600);
/// What a task must have to spare before the deadline, for its output to be moved.
const MOVING_TIME: Duration = Duration::from_secs(1);
/// A terminating coordinator keeps its queries this long at most, so that short ones just finish.
const HAND_OVER_AFTER: Duration = Duration::from_millis(500);

impl Scheduler {
    pub(super) fn warn(&mut self, id: ExecutorId, notice: Notice) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let remaining = Duration::from_millis(notice.remaining_millis).min(LONGEST_NOTICE);
        let was_alive = member.life.is_alive();
        let terminating = member.life.warn(self.now, self.now + remaining);
        self.homes.change(member, |it| it.life = Life::Terminating(terminating));
        self.leaving.insert(id);
        self.slots.update(member);
        let detail = format!("{}, with {remaining:.1?} to go", notice.cause);
        let event = Event::new(Kind::Notice, detail).on(id);
        self.out.event(event.clone());
        for (&query_id, query) in self.queries.iter() {
            if was_alive && query.participants.contains(&id) {
                self.out.event(event.clone().of(query_id));
            }
        }
        self.announce(id);
        self.retire_relay(id);
        self.forgive_if_nobody_is_left();
    }

    pub(super) fn continue_drains(&mut self) {
        for id in self.leaving.clone() {
            self.continue_drain(id);
        }
    }

    /// Takes whatever step is due. Does nothing for an executor that is not draining.
    pub(super) fn continue_drain(&mut self, id: ExecutorId) {
        let terminating = self.members.get(&id).and_then(|member| member.life.terminating());
        let Some(terminating) = terminating.filter(|it| !it.is_released()) else { return };
        self.second_late_tasks(id, terminating);
        self.hand_over_queries(id, terminating);
        let holds_needed_outputs = self.move_outputs(id);
        let member = &self.members[&id];
        if holds_needed_outputs
            || !member.running.is_empty()
            || self.queries.values().any(|query| relies_on(query, member))
        {
            return;
        }
        if let Some(member) = self.members.get_mut(&id) {
            member.life = Life::Terminating(terminating.release());
            self.out.executor(id, Body::Release(Nothing {}));
        }
        // It is about to exit, so a move that still reaches it must not count.
        self.abandon_copies(id);
    }

    fn second_late_tasks(&mut self, id: ExecutorId, terminating: Terminating) {
        let remaining = terminating.deadline().saturating_duration_since(self.now);
        for attempt in self.members[&id].running.clone() {
            self.second_attempt_if(
                attempt,
                "may miss its executor's deadline",
                |age, typical, _| {
                    // A task that has outlasted its siblings is assumed to be half done.
                    let to_go = (2 * typical.unwrap_or_default()).saturating_sub(age).max(age);
                    to_go + MOVING_TIME > remaining
                },
            );
        }
    }

    /// A retry is warm, so moving on costs next to nothing.
    fn hand_over_queries(&mut self, id: ExecutorId, terminating: Terminating) {
        let notice = terminating.deadline().saturating_duration_since(terminating.since());
        if self.now < terminating.since() + HAND_OVER_AFTER.min(notice / 4) {
            return;
        }
        let successor = self.alive() > 0;
        let due =
            |query: &&Query| query.coordinator() == Some(id) && (successor || query.running == 0);
        let queries = self.queries.values().filter(due).map(|query| query.attempt.query);
        for query in queries.collect::<Vec<_>>() {
            let detail = format!("its coordinator, {}, was leaving", self.members[&id].holder);
            self.interrupt(query, Cause::CoordinatorLeaving, detail);
        }
    }
}

/// Whether the executor coordinates the query, or someone may still come to it for an output.
fn relies_on(query: &Query, member: &Member) -> bool {
    let has_old_locations = |(moved, &moved_at): (&StageId, &u64)| {
        let readers =
            query.stages.values().filter(|it| it.spec.inputs.contains(&moved.fingerprint));
        moved.query == query.attempt.query
            && readers.filter_map(|it| it.running.first()).any(|&oldest| oldest <= moved_at)
    };
    query.coordinator() == Some(member.id())
        || matches!(&query.phase, Phase::Delivering(holders) if holders.contains(&member.id()))
        || member.moved_at.iter().any(has_old_locations)
}
