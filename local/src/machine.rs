//! What this machine has.

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn cores_each(executors: usize) -> usize {
    (cores() / executors).max(1)
}

/// What executors may use: four fifths of the container's limit, or else of the machine's memory.
pub fn memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 5 * 4
}
