//! The scheduler's state machine. It has no socket and no clock: inputs and the time go in, and
//! effects come out.

mod blame;
mod by_executor;
mod checkpoints;
mod copies;
mod directory;
mod dispatch;
mod drain;
mod fetches;
mod gauges;
mod interface;
mod life;
mod line;
mod loss;
mod member;
mod membership;
mod queries;
mod query;
mod relays;
mod roster;
mod stage;
mod sweeps;
mod task;
mod tasks;
mod timeline;
mod waiting;
mod wants;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use ebbtide_proto::{
    Event, ExecutorId, StageId, from_executor, from_planner, to_executor, to_planner,
};

use by_executor::ByExecutor;
use copies::Copying;
pub use interface::{Effect, Gauges, Input, PlannerId, Settings, TICK};
use line::Queries;
use member::Member;
use roster::{Homes, Slots};
use sweeps::Sweeps;

pub struct Scheduler {
    settings: Settings,
    now: Instant,
    /// The executors that are alive or terminating.
    members: ByExecutor<Member>,
    /// Those that are terminating.
    leaving: BTreeSet<ExecutorId>,
    /// The dead, oldest first, as they are still listed.
    departed: VecDeque<(Instant, ebbtide_proto::Member)>,
    slots: Slots,
    homes: Homes,
    queries: Queries,
    copies: BTreeMap<u64, Copying>,
    /// The copies that fill relays, each with its stage and its relay.
    relay_copies: BTreeMap<u64, (StageId, ExecutorId)>,
    next_checkpoint: Instant,
    sweeps: Sweeps,
    /// Tasks that were present at too many deaths, each with the executor that is kept for it.
    suspects: BTreeMap<(StageId, u32), Option<ExecutorId>>,
    /// Numbers copies, and turns as a coordinator.
    serial: u64,
    out: Outbox,
}

impl Scheduler {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            now,
            members: ByExecutor::default(),
            leaving: BTreeSet::new(),
            departed: VecDeque::new(),
            slots: Slots::default(),
            homes: Homes::default(),
            queries: Queries::default(),
            copies: BTreeMap::new(),
            relay_copies: BTreeMap::new(),
            next_checkpoint: now,
            sweeps: Sweeps::default(),
            suspects: BTreeMap::new(),
            serial: 0,
            out: Outbox::default(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        self.advance_clock(now);
        match input {
            Input::Register(register) => self.register(register),
            Input::Executor(id, body) => self.hear(id, body),
            Input::ExecutorGone(id) => self.declare_dead(id, "its stream broke"),
            Input::PlannerJoined(id) => self.welcome_planner(id),
            Input::Planner(id, from_planner::Body::Submit(submit)) => self.submit(id, submit),
            Input::Planner(_, from_planner::Body::EndQuery(query)) => self.end_query(query),
            Input::Planner(_, from_planner::Body::HelloVersion(_)) => {}
            Input::PlannerGone(id) => self.forget_planner(id),
            Input::Tick => {
                self.check_members();
                self.continue_drains();
                self.second_stragglers();
                self.checkpoint();
                self.report_progress();
            }
        }
        self.isolate_suspects();
        let touched = self.queries.touched();
        for &query in &touched {
            self.assign_coordinator(query);
            self.report_stages(query);
        }
        self.dispatch(&touched);
        self.queries.settle();
        std::mem::take(&mut self.out.effects)
    }

    fn hear(&mut self, id: ExecutorId, body: from_executor::Body) {
        use from_executor::Body;
        // An executor that comes back after it was declared dead is a stranger.
        let Some(member) = self.members.get_mut(&id) else { return };
        member.last_heard = self.now;
        member.cut_off.clear();
        if std::mem::take(&mut member.is_quiet) {
            self.slots.update(member);
        }
        match body {
            Body::Register(_) | Body::Heartbeat(_) => return,
            Body::TaskEnded(ended) => self.task_ended(id, ended),
            Body::Decision(decision) => self.decide(id, decision),
            Body::Notice(notice) => self.warn(id, notice),
            Body::Rebalance(_) => self.hint_rebalance(id),
            Body::Machine(machine) => self.identify(id, machine),
            Body::MetadataTrouble(trouble) => self.report_trouble(id, trouble),
            Body::CopyEnded(ended) => {
                self.relay_copy_ended(&ended);
                self.copy_ended(ended)
            }
        }
        self.continue_drain(id);
    }

    /// Silence during the scheduler's own stall is not the executors' silence.
    fn advance_clock(&mut self, now: Instant) {
        let gap = now.saturating_duration_since(self.now);
        if gap > 3 * TICK {
            for member in self.members.values_mut() {
                member.last_heard += gap;
                member.proves_alive_at += gap;
            }
        }
        self.now += gap;
    }

    fn alive(&self) -> usize {
        self.members.len() - self.leaving.len()
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

#[derive(Default)]
struct Outbox {
    effects: Vec<Effect>,
    planners: BTreeSet<PlannerId>,
}

impl Outbox {
    fn executor(&mut self, id: ExecutorId, body: to_executor::Body) {
        self.effects.push(Effect::Executor(id, body));
    }

    fn planner(&mut self, id: PlannerId, body: to_planner::Body) {
        self.effects.push(Effect::Planner(id, body));
    }

    fn planners(&mut self, body: to_planner::Body) {
        self.effects.extend(self.planners.iter().map(|&id| Effect::Planner(id, body.clone())));
    }

    fn event(&mut self, event: Event) {
        self.planners(to_planner::Body::Event(event.clone()));
        self.effects.push(Effect::Log(event));
    }
}
