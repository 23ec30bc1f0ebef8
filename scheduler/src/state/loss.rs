//! The one event through which an executor dies.

use ebbtide_proto::event::Kind;
use ebbtide_proto::interruption::Cause;
use ebbtide_proto::member::{Reason, State};
use ebbtide_proto::timeline::span::Outcome;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{Event, ExecutorId, Members, to_planner};

use super::{Effect, Scheduler};

impl Scheduler {
    /// Every death comes through here, and a second report of it finds nothing to do.
    pub(super) fn declare_dead(&mut self, id: ExecutorId, cause: &str) {
        let Some(member) = self.members.swap_remove(&id) else { return };
        let reason = member.life.end().reason();
        self.slots.remove(id);
        self.homes.remove(&member);
        self.leaving.remove(&id);
        self.out.effects.push(Effect::Disconnect(id));
        let mut listing = member.listing(self.now);
        (listing.state, listing.reason) = (State::Dead.into(), Some(reason.into()));
        listing.remaining_millis = None;
        self.departed.push_back((self.now, listing.clone()));
        self.out.effects.push(Effect::Departed(listing.clone()));
        self.out
            .planners(to_planner::Body::Members(Members { whole: false, members: vec![listing] }));
        let story = match reason {
            Reason::Drained => Event::new(Kind::Drained, "left in good order"),
            Reason::Reclaimed => {
                Event::new(Kind::Dead, format!("reclaimed while draining: {cause}"))
            }
            Reason::Lost => Event::new(Kind::Dead, format!("lost without a notice: {cause}")),
        };
        self.out.event(story.on(id));
        self.members.keys().for_each(|&peer| self.out.executor(peer, Body::PeerDead(id)));

        self.abandon_copies(id);
        self.retire_relay(id);
        self.sweep_again(id);
        for &(stage, task) in &member.holds {
            if let Some(stage) = self.queries.stage_mut(stage) {
                stage.set_holder(task, None);
            }
        }
        let what = format!("{} died ({cause})", member.holder);
        for &attempt in &member.running {
            let Some(run) = self.take_run(attempt, Outcome::Lost) else { continue };
            self.retry_task(attempt, run, &what);
        }
        if reason == Reason::Lost {
            for (attempt, was_alone) in member.present() {
                if let Some(error) = self.suspect(attempt, was_alone) {
                    self.fail_query(attempt.stage.query, error);
                }
            }
        }
        let mut orphans = Vec::new();
        for query in self.queries.values_mut() {
            query.participants.swap_remove(&id);
            query.excuse(id);
            orphans.extend((query.coordinator() == Some(id)).then_some(query.attempt.query));
        }
        let cause =
            if reason == Reason::Lost { Cause::CoordinatorLost } else { Cause::CoordinatorLeaving };
        for query in orphans {
            self.interrupt(query, cause, format!("its coordinator, {what}"));
        }
        self.forgive_if_nobody_is_left();
    }
}
