//! Faults on real processes. Each lands at a gate, and each test asserts the answer and the level
//! of the ladder that absorbed the fault.

mod feedback;
mod loss;
mod notice;

use std::path::Path;

use crate::support::gates::Hold;
use crate::support::{Rig, Running, bounded};

/// Stage 1 scans and aggregates in part, and stage 2 finishes the groups.
const TWO_STAGES: &str =
    "select l_partkey, count(*), sum(l_quantity) from lineitem group by l_partkey";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Worker,
    Coordinator,
}

/// What `system.queries` says happened to a query.
#[derive(Debug)]
struct Story {
    attempts: u32,
    moves: u32,
    reruns: u32,
    second_attempts: u32,
}

impl Rig {
    /// Starts a query, and stops it with stage 1 done and a task of stage 2 on each executor.
    async fn half_way(&self) -> (Running, Hold) {
        let executors =
            self.value("select count(*) from system.executors where state = 'alive'").await;
        let hold = self.gates.hold_stage(2);
        let running = self.send(TWO_STAGES).await;
        hold.arrival(executors.parse().unwrap()).await;
        (running, hold)
    }

    /// The address of the coordinator, or of the worker that holds most outputs.
    async fn victim(&self, running: &Running, role: Role) -> String {
        self.until_query(running, "coordinator is not null").await;
        let relation = if role == Role::Coordinator { "=" } else { "<>" };
        self.value(&format!(
            "select e.address from system.executors e, system.usage u, system.queries q \
             where q.id = '{}' and u.executor = e.id and e.id {relation} q.coordinator \
             order by u.outputs desc nulls last limit 1",
            running.id
        ))
        .await
    }

    async fn story(&self, running: &Running) -> Story {
        let count = async |name: &str| {
            self.value(&format!("select {name} from system.queries where id = '{}'", running.id))
                .await
                .parse()
                .unwrap()
        };
        Story {
            attempts: count("attempts").await,
            moves: count("moves").await,
            reruns: count("reruns").await,
            second_attempts: count("second_attempts").await,
        }
    }

    /// How many tasks the events that meet a condition concern.
    async fn events(&self, condition: &str) -> u32 {
        let sql = format!(
            "select coalesce(sum(coalesce(tasks, 1)), 0) from system.events where {condition}"
        );
        self.value(&sql).await.parse().unwrap()
    }

    async fn state(&self, address: &str) -> String {
        self.value(&format!("select state from system.executors where address = '{address}'")).await
    }

    /// Waits until the executor is dead, and returns the reason.
    async fn death(&self, address: &str) -> String {
        let dead = format!("from system.executors where address = '{address}' and state = 'dead'");
        self.until(&format!("select count(*) > 0 {dead}")).await;
        self.value(&format!("select reason {dead}")).await
    }

    async fn assert_drained(&mut self, address: &str) {
        assert_eq!(bounded("a drain", self.executor(address).wait()).await.code(), Some(0));
        assert_eq!(self.death(address).await, "drained");
    }

    fn addresses(&self) -> Vec<String> {
        self.cluster.executors.iter().map(|executor| executor.address().into()).collect()
    }
}

fn is_empty(folder: &Path) -> bool {
    std::fs::read_dir(folder).unwrap().next().is_none()
}
