//! Executors and planners joining, what they say about themselves, and the watch for silence.

use ebbtide_proto::event::Kind;
use ebbtide_proto::{
    DEAD_LISTED_FOR, Event, ExecutorId, MOST_DEAD_LISTED, Machine, Members, Register, Welcome,
    to_executor, to_planner,
};

use super::member::Member;
use super::{PlannerId, Scheduler};

const HEARTBEATS_BEFORE_DEATH: u32 = 6;

impl Scheduler {
    pub(super) fn register(&mut self, register: Register) {
        let id = register.holder.id;
        if self.members.contains_key(&id) {
            return;
        }
        let heartbeat = self.settings.dead_after / HEARTBEATS_BEFORE_DEATH;
        let welcome = Welcome { heartbeat_millis: heartbeat.as_millis() as u64 };
        self.out.executor(id, to_executor::Body::Welcome(welcome));
        self.out.event(
            Event::new(Kind::Joined, format!("joined at {}", register.holder.address)).on(id),
        );
        let member = Member::new(register, self.now);
        self.slots.update(&member);
        self.homes.insert(&member);
        self.sweeps.learn(&member);
        self.members.insert(id, member);
        self.announce(id);
        self.sweep_spools();
        if self.alive() == 1 {
            // Queries and drains have been waiting for it.
            self.queries.touch_all();
            self.continue_drains();
        }
    }

    pub(super) fn hint_rebalance(&mut self, id: ExecutorId) {
        if let Some(member) = self.members.get_mut(&id).filter(|member| !member.rebalance) {
            self.homes.change(member, |it| it.rebalance = true);
            self.out.event(Event::new(Kind::Rebalance, "the cloud recommends a rebalance").on(id));
            self.announce(id);
        }
    }

    pub(super) fn identify(&mut self, id: ExecutorId, machine: Machine) {
        if let Some(member) = self.members.get_mut(&id) {
            self.homes.change(member, |it| it.machine = machine);
            self.announce(id);
        }
    }

    pub(super) fn report_trouble(&mut self, id: ExecutorId, trouble: String) {
        self.out.event(Event::new(Kind::MetadataTrouble, trouble).on(id));
    }

    pub(super) fn announce(&mut self, id: ExecutorId) {
        let members = self.members.get(&id).map(|it| it.listing(self.now)).into_iter().collect();
        self.out.planners(to_planner::Body::Members(Members { whole: false, members }));
    }

    pub(super) fn announce_counts(&mut self) {
        let mut members = Vec::new();
        for member in self.members.values_mut() {
            if std::mem::take(&mut member.unreported) {
                members.push(member.listing(self.now));
            }
        }
        if !members.is_empty() {
            self.out.planners(to_planner::Body::Members(Members { whole: false, members }));
        }
    }

    pub(super) fn check_members(&mut self) {
        let (now, dead_after) = (self.now, self.settings.dead_after);
        let verdict = |member: &mut Member| {
            let silence = now.saturating_duration_since(member.last_heard);
            if silence > dead_after / 2 && !member.is_quiet {
                member.is_quiet = true;
                self.slots.update(member);
            }
            if silence > dead_after {
                return Some((member.id(), format!("it was silent for {dead_after:?}")));
            }
            let deadline = member.life.terminating()?.deadline();
            (now >= deadline).then(|| (member.id(), "its deadline passed".into()))
        };
        for (id, cause) in self.members.values_mut().filter_map(verdict).collect::<Vec<_>>() {
            self.declare_dead(id, &cause);
        }
        while self.departed.len() > MOST_DEAD_LISTED
            || self.departed.front().is_some_and(|(at, _)| now - *at > DEAD_LISTED_FOR)
        {
            self.departed.pop_front();
        }
        self.announce_counts();
    }

    pub(super) fn welcome_planner(&mut self, id: PlannerId) {
        self.out.planners.insert(id);
        let dead = self.departed.iter().map(|(_, listing)| listing.clone());
        let members = dead.chain(self.members.values().map(|it| it.listing(self.now))).collect();
        self.out.planner(id, to_planner::Body::Members(Members { whole: true, members }));
    }

    /// Nobody is left to read a lost planner's queries, so they end.
    pub(super) fn forget_planner(&mut self, id: PlannerId) {
        self.out.planners.remove(&id);
        let orphans = self.queries.values().filter(|query| query.planner == id);
        for query in orphans.map(|query| query.attempt.query).collect::<Vec<_>>() {
            self.end_query(query);
        }
    }
}
