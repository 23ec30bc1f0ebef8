//! Deletes the files of abandoned writes, and those that tables have given up.
//!
//! Every planner sweeps. A lapsed lease only decides *when*: a write is aborted in the log before
//! its files go, so a wrong guess can fail a write and can never undo one.

use std::sync::Arc;

use datafusion::common::Result;
use ebbtide_engine::write::{Folder, LEASE};
use tokio::time::sleep;

use super::Warehouse;
use super::garbage::Garbage;
use super::lease::{Silence, complain, renew};

pub async fn run(warehouse: Arc<Warehouse>) {
    // Apart, so that a long sweep does not let this planner's own lease lapse.
    let protect = async {
        loop {
            sleep(warehouse.round).await;
            complain("keep the files of running queries", protect(&warehouse).await);
        }
    };
    let sweep = async {
        let mut sweeper = Sweeper::default();
        loop {
            complain("sweep abandoned writes", sweeper.abandoned(&warehouse).await);
            complain("sweep replaced files", sweeper.replaced(&warehouse).await);
            sleep(warehouse.round).await;
        }
    };
    tokio::join!(protect, sweep);
}

/// Tells other planners of the oldest version that is read here, once its files could be swept.
async fn protect(warehouse: &Warehouse) -> Result<()> {
    let released = warehouse.snapshot().await?.released;
    warehouse.tables.forget_unread();
    match warehouse.oldest_in_use() {
        oldest if oldest < released => renew(&warehouse.readers, &oldest.to_string()).await,
        _ => Ok(()),
    }
}

#[derive(Default)]
struct Sweeper {
    writers: Silence,
    readers: Silence,
    garbage: Garbage,
}

impl Sweeper {
    async fn abandoned(&mut self, warehouse: &Arc<Warehouse>) -> Result<()> {
        let (mut writes, mut leases) = (warehouse.known().writes.clone(), Vec::new());
        writes.retain(|write, _| !warehouse.running.lock().contains(write));
        for (write, open) in writes {
            // One whose place is out of reach must not hold up the others.
            let lease =
                async { warehouse.folder(&write, open.export.as_ref())?.find(LEASE).await }.await;
            leases.push((write, lease.ok().flatten().and_then(|meta| meta.e_tag)));
        }
        let mut outcome = Ok(());
        for write in self.writers.observe(leases) {
            tracing::info!(query = %write, "sweeping a write whose planner has fallen silent");
            outcome = outcome.and(warehouse.abandon(&write).await);
        }
        outcome
    }

    async fn replaced(&mut self, warehouse: &Warehouse) -> Result<()> {
        let (version, released) = {
            let known = warehouse.known();
            (known.version, known.released)
        };
        if self.garbage.begin_round(released) && version > 0 {
            let files = warehouse.data.list().await?;
            let catalog = warehouse.snapshot().await?;
            warehouse.log.confirm(&catalog).await?;
            self.garbage.found(catalog.garbage(files), catalog.released);
        }
        if self.garbage.is_empty() && self.readers.is_empty() {
            return Ok(());
        }
        let oldest = self.oldest_read(&warehouse.readers).await?.min(warehouse.oldest_in_use());
        if let Some(files) = self.garbage.due(oldest) {
            warehouse.log.confirm(&warehouse.known()).await?;
            warehouse.data.delete(files.to_vec()).await?;
            self.garbage.deleted();
        }
        Ok(())
    }

    /// The oldest version that any planner says that it reads. Removes the leases that have lapsed.
    async fn oldest_read(&mut self, readers: &Folder) -> Result<u64> {
        let mut leases = Vec::new();
        let mut names = readers.list().await?;
        names.retain(|name| name.parse::<u64>().is_ok());
        for name in &names {
            leases.push((name.clone(), readers.find(name).await?.and_then(|meta| meta.e_tag)));
        }
        let lapsed = self.readers.observe(leases);
        let held = names.iter().filter(|name| !lapsed.contains(name));
        let oldest = held.filter_map(|name| name.parse().ok()).min();
        readers.delete(lapsed).await?;
        Ok(oldest.unwrap_or(u64::MAX))
    }
}
