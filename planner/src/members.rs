//! The planner's copy of the scheduler's list of executors.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use ebbtide_proto::member::State;
use ebbtide_proto::{DEAD_LISTED_FOR, ExecutorId, MOST_DEAD_LISTED, Member};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Members {
    listed: Mutex<HashMap<ExecutorId, Listed>>,
    deaths: Notify,
}

#[derive(Clone)]
pub struct Listed {
    pub member: Member,
    pub deadline: Option<SystemTime>,
    /// When the planner heard of its death.
    pub died: Option<SystemTime>,
    joined: Instant,
    updated: Instant,
}

impl Listed {
    pub fn uptime(&self) -> Duration {
        let since = if self.died.is_some() { Duration::ZERO } else { self.updated.elapsed() };
        Duration::from_millis(self.member.uptime_millis) + since
    }

    pub fn state(&self) -> String {
        self.member.state().as_str_name().to_lowercase()
    }

    pub fn reason(&self) -> Option<String> {
        self.member.reason.map(|_| self.member.reason().as_str_name().to_lowercase())
    }
}

pub fn capacity_name(on_demand: bool) -> &'static str {
    if on_demand { "on-demand" } else { "spot" }
}

impl Members {
    pub fn update(&self, update: ebbtide_proto::Members) {
        let mut listed = self.listed.lock();
        // After a scheduler's restart the living register again, under new ids.
        if update.whole {
            listed.retain(|_, it| it.member.state() == State::Dead);
        }
        let any_died = update.members.iter().any(|member| member.state() == State::Dead);
        for member in update.members {
            let (id, updated) = (member.holder.id, Instant::now());
            let deadline = member
                .remaining_millis
                .map(|millis| SystemTime::now() + Duration::from_millis(millis));
            let joined = listed.get(&id).map_or(updated, |it| it.joined);
            let known_death = listed.get(&id).and_then(|it| it.died);
            let died = known_death.or((member.state() == State::Dead).then(SystemTime::now));
            listed.insert(id, Listed { member, deadline, died, joined, updated });
        }
        if any_died {
            self.deaths.notify_one();
            let dead = listed.iter().filter(|(_, it)| it.member.state() == State::Dead);
            let mut dead: Vec<_> = dead.map(|(&id, it)| (it.updated.elapsed(), id)).collect();
            dead.sort_unstable();
            dead.iter().skip(MOST_DEAD_LISTED).for_each(|(_, id)| drop(listed.remove(id)));
        }
    }

    /// Resolves at once if an executor has died since it last resolved.
    pub async fn next_death(&self) {
        self.deaths.notified().await
    }

    pub fn get(&self, id: ExecutorId) -> Option<Member> {
        self.listed.lock().get(&id).map(|it| it.member.clone())
    }

    /// In the order in which they joined.
    pub fn list(&self) -> Vec<Listed> {
        let mut all = self.listed.lock();
        all.retain(|_, it| it.died.is_none() || it.updated.elapsed() < DEAD_LISTED_FOR);
        let mut listed: Vec<_> = all.values().cloned().collect();
        drop(all);
        listed.sort_by_key(|it| it.joined);
        listed
    }

    pub fn capacity(&self) -> Capacity {
        let listed = self.listed.lock();
        let alive = || listed.values().map(|it| &it.member).filter(|it| it.state() == State::Alive);
        Capacity {
            executors: alive().count() as u32,
            cores: alive().map(|it| it.cores).sum(),
            least_memory: alive().map(|it| it.memory).min(),
        }
    }
}

/// Of the executors that are alive.
pub struct Capacity {
    pub executors: u32,
    pub cores: u32,
    pub least_memory: Option<u64>,
}
