//! The warehouse: a catalog that lasts, and the files of its tables.
//!
//! Planners share it with no lock and no leader. Each change is decided on one version of the
//! catalog, and becomes the next version only if no other has. `docs/warehouse.md` has the layout.

mod definition;
mod export;
mod format;
mod garbage;
mod landing;
mod lease;
mod log;
mod parts;
mod state;
mod sweep;
mod tables;
mod writing;

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use datafusion::common::{Result, internal_datafusion_err};
use ebbtide_engine::error::refuse;
use ebbtide_engine::table::{FileTable, Files, Place};
use ebbtide_engine::write::Folder;
use ebbtide_proto::query_error::Kind;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use uuid::Uuid;

pub use definition::{Definition, Dependents, IfExists};
pub use export::Destination;
pub use format::{Catalog, Columns, ExternalTable, Name, Object, Table, View};
use format::{Change, Entry, FORMAT};
pub use landing::{Landing, Mode};
use log::Log;
pub use state::PUBLIC;
use tables::Tables;
pub use tables::listed;
pub use writing::Writing;

const CHECKPOINT_EVERY: u64 = 128;
/// How long a commit may keep losing to other planners.
const COMMIT_TIME: Duration = Duration::from_secs(60);
const MOST_BACKOFF_MICROS: u32 = 20_000;

pub struct Warehouse {
    log: Log,
    /// Has a folder for each write.
    data: Folder,
    /// Has a lease for each old version of the catalog that is still read.
    readers: Folder,
    files: Arc<Files>,
    /// How often a lease is renewed, and looked at.
    round: Duration,
    snapshots: Mutex<Snapshots>,
    /// This planner's commits take turns, so that they lose only to other planners.
    turn: tokio::sync::Mutex<()>,
    prepared: OnceCell<()>,
    /// The writes that this planner is running.
    running: Mutex<HashSet<String>>,
    tables: Tables,
}

struct Snapshots {
    newest: Arc<Catalog>,
    /// Oldest first. A statement holds its snapshot for as long as it may read that one's files.
    older: VecDeque<Weak<Catalog>>,
}

impl Warehouse {
    /// Reads the catalog, and starts to sweep. Nothing is created before the first commit.
    pub async fn open(place: &Place, files: Arc<Files>, lease: Duration) -> Result<Arc<Self>> {
        let log = Log(Folder::at(place, &files)?);
        let newest = Arc::new(log.load().await?);
        let warehouse = Arc::new(Self {
            data: log.0.child("files")?,
            readers: log.0.child("readers")?,
            log,
            files,
            round: (lease / lease::ROUNDS).max(Duration::from_millis(1)),
            snapshots: Mutex::new(Snapshots { newest, older: VecDeque::new() }),
            turn: Default::default(),
            prepared: OnceCell::new(),
            running: Mutex::default(),
            tables: Tables::default(),
        });
        tokio::spawn(sweep::run(warehouse.clone()));
        Ok(warehouse)
    }

    /// The catalog as it was last seen.
    pub fn known(&self) -> Arc<Catalog> {
        self.snapshots.lock().newest.clone()
    }

    /// The catalog with every commit so far. Its files are kept for as long as it is held.
    pub async fn snapshot(&self) -> Result<Arc<Catalog>> {
        let known = self.known();
        Ok(self.log.follow(&known).await?.map_or(known, |newer| self.install(newer)))
    }

    fn install(&self, catalog: Catalog) -> Arc<Catalog> {
        let mut snapshots = self.snapshots.lock();
        if catalog.version > snapshots.newest.version {
            let before = std::mem::replace(&mut snapshots.newest, Arc::new(catalog));
            snapshots.older.retain(|older| older.strong_count() > 0);
            snapshots.older.push_back(Arc::downgrade(&before));
        }
        snapshots.newest.clone()
    }

    /// The oldest version that a statement on this planner may still read.
    fn oldest_in_use(&self) -> u64 {
        let snapshots = self.snapshots.lock();
        let oldest = snapshots.older.iter().find_map(Weak::upgrade);
        oldest.map_or(snapshots.newest.version, |it| it.version)
    }

    pub async fn define(self: &Arc<Self>, definition: &Definition) -> Result<()> {
        self.commit(|catalog| definition.changes(catalog)).await.map(drop)
    }

    /// Commits what `decide` makes of the newest catalog, and returns whether that is anything.
    async fn commit(
        self: &Arc<Self>,
        decide: impl Fn(&Catalog) -> Result<Vec<Change>>,
    ) -> Result<bool> {
        let _turn = self.turn.lock().await;
        let started = Instant::now();
        while started.elapsed() < COMMIT_TIME {
            let base = self.snapshot().await?;
            let changes = decide(&base)?;
            if changes.is_empty() {
                return Ok(false);
            }
            let (id, mut next) = (Uuid::now_v7().to_string(), Catalog::clone(&base));
            let entry = Entry { format: FORMAT, id, changes };
            // An entry that could not be read back would close the warehouse for good.
            let reread = serde_json::to_vec(&entry).and_then(|it| serde_json::from_slice(&it));
            let applied = reread.ok().and_then(|entry| next.apply(entry));
            applied.ok_or_else(|| internal_datafusion_err!("a change does not fit the catalog"))?;
            self.log.confirm(&base).await?;
            self.prepared.get_or_try_init(|| self.log.prepare()).await?;
            if self.log.append(next.version, &entry).await? {
                let is_due = next.version.is_multiple_of(CHECKPOINT_EVERY);
                let catalog = self.install(next);
                if is_due {
                    tokio::spawn(self.clone().checkpoint(catalog));
                }
                return Ok(true);
            }
            // The low bits of a UUID are random.
            let backoff = Uuid::new_v4().as_u128() as u32 % MOST_BACKOFF_MICROS;
            tokio::time::sleep(Duration::from_micros(backoff.into())).await;
        }
        Err(refuse(Kind::Conflict, "other planners kept committing first: run it again"))
    }

    async fn checkpoint(self: Arc<Self>, catalog: Arc<Catalog>) {
        if let Err(error) = self.log.checkpoint(catalog).await {
            tracing::warn!("cannot save a checkpoint of the catalog: {}", error.message());
        }
    }

    /// The files of a table, with their footers.
    pub async fn load(&self, name: &Name, object: &Arc<Object>) -> Result<Option<Arc<FileTable>>> {
        self.tables.load(name, object, &self.data, &self.files).await
    }
}
