//! How much the scheduler has in hand, for metrics and for scaling the cluster.

use super::{Gauges, Scheduler};

impl Scheduler {
    /// Visits each executor and stage, but no task.
    pub fn gauges(&self) -> Gauges {
        let mut gauges = Gauges {
            queries: self.queries.len(),
            copies: self.copies.len() + self.relay_copies.len(),
            suspect_tasks: self.suspects.len(),
            ..Gauges::default()
        };
        for member in self.members.values() {
            if member.life.is_alive() {
                gauges.alive_executors += 1;
                gauges.slots += member.cores;
                gauges.used_slots += member.slots_used;
            } else {
                gauges.terminating_executors += 1;
            }
            gauges.running_tasks += member.running.len();
            gauges.outputs += member.holds.len();
        }
        for query in self.queries.values() {
            gauges.waiting_queries += usize::from(query.awaits_coordinator());
            gauges.queued_tasks += query.stages.values().map(|it| it.queue.len()).sum::<usize>();
        }
        gauges
    }
}
