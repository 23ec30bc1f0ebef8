//! One write, from its `begin` in the log to its `end`.
//!
//! Only a write that is open and not aborted can commit, and both a commit and an abort are entries
//! in the log. So exactly one of them happens, whoever tries, and however late.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result};
use ebbtide_engine::error::refuse;
use ebbtide_engine::write::{Folder, LEASE, Written};
use ebbtide_proto::QueryId;
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::format::{Catalog, Change, DataFile, Export};
use super::lease::{complain, renew};
use super::{Landing, Warehouse, parts};

pub const FILES_AT_ONCE: usize = 16;
/// How long a client waits for its write's leftovers to be deleted. That goes on without it.
const TIDY_TIME: Duration = Duration::from_secs(5);

/// Dropping it before it has committed aborts it.
pub struct Writing {
    pub(super) id: String,
    /// Where its tasks put their files.
    pub folder: Folder,
    warehouse: Arc<Warehouse>,
    stop_renewing: CancellationToken,
    renewer: Option<JoinHandle<Option<()>>>,
    /// The files in its folder that a table may have got.
    offered: HashSet<String>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Committed,
    Closed,
}

impl Warehouse {
    pub async fn begin(self: &Arc<Self>, id: QueryId, export: Option<Export>) -> Result<Writing> {
        let id = id.to_string();
        let folder = self.folder(&id, export.as_ref())?;
        self.commit(|_| Ok(vec![Change::Begin { write: id.clone(), export: export.clone() }]))
            .await?;
        self.running.lock().insert(id.clone());
        let mut writing = Writing {
            id,
            folder: folder.clone(),
            warehouse: self.clone(),
            stop_renewing: CancellationToken::new(),
            renewer: None,
            offered: HashSet::new(),
            state: State::Open,
        };
        renew(&folder, LEASE).await?;
        let (round, stop) = (self.round, writing.stop_renewing.clone());
        writing.renewer = Some(tokio::spawn(async move {
            // A renewal is never cut short, so none lands after the lease has been removed.
            loop {
                stop.run_until_cancelled(tokio::time::sleep(round)).await?;
                complain("renew the lease of a write", renew(&folder, LEASE).await);
            }
        }));
        Ok(writing)
    }

    pub(super) fn folder(&self, write: &str, export: Option<&Export>) -> Result<Folder> {
        match export {
            Some(export) => export.folder(&self.files)?.child(&parts::staging(write)),
            None => self.data.child(write),
        }
    }

    /// Aborts a write unless it has ended, and then deletes its files.
    pub(super) async fn abandon(self: &Arc<Self>, write: &str) -> Result<()> {
        let if_open = |catalog: &Catalog, aborted: bool, change: Change| {
            let open = catalog.writes.get(write).filter(|it| it.aborted == aborted);
            Ok(Vec::from_iter(open.map(|_| change)))
        };
        self.commit(|it| if_open(it, false, Change::Abort { write: write.into() })).await?;
        let Some(open) = self.known().writes.get(write).cloned() else { return Ok(()) };
        clear(&self.folder(write, open.export.as_ref())?, &HashSet::new()).await?;
        if let Some(export) = open.export.filter(|it| it.fills_folder) {
            parts::take_back(&export.folder(&self.files)?, write).await?;
        }
        self.commit(|it| if_open(it, true, Change::End { write: write.into() })).await.map(drop)
    }
}

impl Writing {
    /// Makes sure that the planner sees the files that the executors say they wrote.
    pub async fn confirm(&self, files: &[Written]) -> Result<()> {
        let confirm = |file: Written| async move {
            match self.folder.find(&file.name).await? {
                Some(found) if found.size == file.bytes => Ok(()),
                _ => {
                    self.end(&*self.warehouse.snapshot().await?)?;
                    Err(self.folder.not_shared())
                }
            }
        };
        stream::iter(files.to_vec()).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, confirm).await
    }

    /// Gives the files to a table. Returns false if that is skipped because the table exists.
    pub async fn commit(&mut self, landing: &Landing, files: &[Written]) -> Result<bool> {
        self.offered = files.iter().map(|it| it.name.clone()).collect();
        let stored = |file: &Written| DataFile {
            path: format!("{}/{}", self.id, file.name),
            rows: file.rows,
            bytes: file.bytes,
        };
        let decide = |catalog: &Catalog| {
            let end = self.end(catalog)?;
            let mut changes = landing.changes(catalog, files.iter().map(stored).collect())?;
            changes.extend((!changes.is_empty()).then_some(end));
            Ok(changes)
        };
        let has_committed = self.warehouse.commit(decide).await?;
        if has_committed {
            self.state = State::Committed;
        }
        Ok(has_committed)
    }

    /// Ends a write whose files have been moved out of its folder.
    pub(super) async fn commit_moved(&mut self) -> Result<()> {
        self.stop_renewing.cancel();
        if let Some(renewer) = self.renewer.take() {
            drop(renewer.await);
        }
        // Once it has ended, nobody knows of its folder.
        clear(&self.folder, &HashSet::new()).await?;
        self.warehouse.commit(|catalog| Ok(vec![self.end(catalog)?])).await?;
        self.state = State::Committed;
        Ok(())
    }

    fn end(&self, catalog: &Catalog) -> Result<Change> {
        if catalog.writes.get(&self.id).is_none_or(|open| open.aborted) {
            return Err(given_up());
        }
        Ok(Change::End { write: self.id.clone() })
    }

    /// Deletes all that was not committed.
    pub async fn close(mut self) {
        drop(tokio::time::timeout(TIDY_TIME, self.tidy()).await);
    }

    fn tidy(&mut self) -> JoinHandle<()> {
        let (warehouse, id, folder) =
            (self.warehouse.clone(), self.id.clone(), self.folder.clone());
        let (renewer, state) =
            (self.renewer.take(), std::mem::replace(&mut self.state, State::Closed));
        let offered = std::mem::take(&mut self.offered);
        self.stop_renewing.cancel();
        tokio::spawn(async move {
            if let Some(renewer) = renewer {
                drop(renewer.await);
            }
            let abandoned =
                if state == State::Open { warehouse.abandon(&id).await } else { Ok(()) };
            // Also after another planner's sweep, since this one may have written on.
            let tidied = abandoned.and(clear(&folder, &offered).await);
            warehouse.running.lock().remove(&id);
            complain("delete what a write has left", tidied);
        })
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        if self.state != State::Closed {
            self.tidy();
        }
    }
}

pub fn given_up() -> DataFusionError {
    refuse(Kind::Conflict, "the write was given up while this planner was silent: run it again")
}

/// The lease goes first: a task that finishes a file after the listing then deletes it itself.
async fn clear(folder: &Folder, kept: &HashSet<String>) -> Result<()> {
    folder.delete(vec![LEASE.into()]).await?;
    let mut names = folder.list().await?;
    names.retain(|name| !kept.contains(name));
    folder.delete(names).await?;
    folder.remove_if_empty();
    Ok(())
}
