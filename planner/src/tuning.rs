//! What a pinned query is told about the cluster, to size its tasks by.

use ebbtide_engine::Tuning;

use crate::Cluster;
use crate::members::Capacity;

/// The cores assumed of a cluster that has fewer, since more may join while a query runs.
const LEAST_CORES: u32 = 2;
/// A stage may hold several broadcasts, each as a table several times the size of its rows.
const MEMORY_PER_BROADCAST: u64 = 48;

impl Cluster {
    pub(crate) fn tuning(&self) -> Tuning {
        let Capacity { executors, cores, least_memory } = self.members.capacity();
        let settings = &self.settings;
        let fits = least_memory.map_or(u64::MAX, |memory| memory / MEMORY_PER_BROADCAST);
        Tuning {
            executors: executors.max(1),
            cores: cores.max(LEAST_CORES),
            split_bytes: settings.split_bytes,
            broadcast_bytes: settings.broadcast_bytes.min(fits),
            small_query_bytes: settings.small_query_bytes,
        }
    }
}
