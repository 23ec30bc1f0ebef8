//! Indexes of the executors, so that placing a task or an output does not visit them all.

use std::collections::{BTreeMap, BTreeSet};

use ebbtide_proto::ExecutorId;

use super::by_executor::ByExecutor;
use super::member::Member;

/// The executors with a free slot, in the order in which they take their turn.
#[derive(Default)]
pub struct Slots {
    line: BTreeMap<u64, ExecutorId>,
    turns: ByExecutor<u64>,
    last_turn: u64,
}

impl Slots {
    /// Sends the executor to the back of the line, or out of it.
    pub fn update(&mut self, member: &Member) {
        self.remove(member.id());
        if member.takes_tasks() && member.slots_used < member.cores {
            self.last_turn += 1;
            self.line.insert(self.last_turn, member.id());
            self.turns.insert(member.id(), self.last_turn);
        }
    }

    pub fn remove(&mut self, id: ExecutorId) {
        if let Some(turn) = self.turns.swap_remove(&id) {
            self.line.remove(&turn);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.line.is_empty()
    }

    pub fn has(&self, id: ExecutorId) -> bool {
        self.turns.contains_key(&id)
    }

    pub fn free(&self) -> impl Iterator<Item = ExecutorId> {
        self.line.values().copied()
    }
}

/// The executors that may adopt outputs, by whether they are spot and by pool, and then by how many
/// bytes they have adopted.
#[derive(Default)]
pub struct Homes(BTreeMap<(bool, String), BTreeSet<(u64, ExecutorId)>>);

impl Homes {
    pub fn insert(&mut self, member: &Member) {
        if member.life.is_alive() && !member.rebalance {
            self.0.entry(group(member)).or_default().insert((member.adopted_bytes, member.id()));
        }
    }

    pub fn remove(&mut self, member: &Member) {
        let group = group(member);
        let Some(homes) = self.0.get_mut(&group) else { return };
        homes.remove(&(member.adopted_bytes, member.id()));
        if homes.is_empty() {
            self.0.remove(&group);
        }
    }

    /// Makes a change to what a member is ranked by.
    pub fn change(&mut self, member: &mut Member, change: impl FnOnce(&mut Member)) {
        self.remove(member);
        change(member);
        self.insert(member);
    }

    /// By preference on-demand, then outside `pool`, then the one that has adopted least.
    pub fn best(&self, pool: &str, suits: impl Fn(ExecutorId) -> bool) -> Option<ExecutorId> {
        let firsts = self.0.iter().filter_map(|((is_spot, its_pool), homes)| {
            Some((is_spot, its_pool == pool, homes.iter().find(|(_, id)| suits(*id))?))
        });
        firsts.min().map(|(.., &(_, id))| id)
    }
}

fn group(member: &Member) -> (bool, String) {
    (!member.machine.on_demand, member.machine.pool.clone())
}
