//! A process's memory budget and work folder, which its operators and outputs share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

use super::Output;
use super::disk::Disk;
use super::pool::Pool;

/// The share of a process's memory that operators and outputs reserve from. The rest is for
/// batches on their way, footers and the allocator.
const RESERVABLE: f64 = 0.75;
/// The share of that which outputs may take, so that operators always find room.
const FOR_OUTPUTS: f64 = 0.5;

/// What one fetch may hold: its stream's window, and the message that is being read.
const FETCH_BYTES: f64 = (8 << 20) as f64;
const MOST_FETCHES: usize = 8;

pub struct Store {
    runtime: Arc<RuntimeEnv>,
    pub(super) disk: Disk,
    pub(super) output_limit: u64,
    /// How many places a task fetches from at once, so that all fit in half of what is not reserved.
    pub fetches_at_once: usize,
    pub(super) in_memory: AtomicU64,
    pub(super) disk_limit: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the work folder {}", folder.display())]
pub struct BadWorkDir {
    folder: PathBuf,
    source: std::io::Error,
}

impl Store {
    /// `tasks` is how many run at once.
    pub fn new(memory: u64, tasks: usize, folder: &Path) -> Result<Arc<Self>, BadWorkDir> {
        Self::open(memory, tasks, folder)
            .map_err(|source| BadWorkDir { folder: folder.into(), source })
    }

    fn open(memory: u64, tasks: usize, folder: &Path) -> std::io::Result<Arc<Self>> {
        let disk = Disk::open(folder.into())?;
        let reservable = memory as f64 * RESERVABLE;
        let share = reservable * (1.0 - FOR_OUTPUTS) / tasks as f64;
        let spilling = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(disk.clone()));
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool::new(reservable as usize, share as usize)))
            .with_disk_manager_builder(spilling)
            .build_arc()?;
        let fetches = memory as f64 * (1.0 - RESERVABLE) / 2.0 / FETCH_BYTES / tasks as f64;
        Ok(Arc::new(Self {
            runtime,
            disk,
            output_limit: (reservable * FOR_OUTPUTS) as u64,
            fetches_at_once: (fetches as usize).clamp(1, MOST_FETCHES),
            in_memory: 0.into(),
            disk_limit: u64::MAX.into(),
        }))
    }

    /// Bounds what a planner's results take on disk.
    pub fn limit_disk(&self, bytes: u64) {
        self.disk_limit.store(bytes, Relaxed);
    }

    pub fn runtime(&self) -> &Arc<RuntimeEnv> {
        &self.runtime
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.runtime.memory_pool.reserved() as u64
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.disk.used_bytes()
    }

    pub fn output(self: &Arc<Self>, buckets: u32) -> Output {
        Output::new(self.clone(), buckets)
    }
}
