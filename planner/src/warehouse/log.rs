//! The catalog's log: numbered entries, each made by one write that fails if the number is taken.
//!
//! No entry is ever changed or deleted. So a missing number always means "nothing newer", and a
//! planner that has been frozen for a week can neither miss a commit nor take a used number.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use ebbtide_engine::error::refuse;
use ebbtide_engine::write::Folder;
use ebbtide_proto::VERSION;
use ebbtide_proto::query_error::Kind;
use futures::future::try_join_all;
use futures::{TryFutureExt, TryStreamExt};
use object_store::{Error, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::{Catalog, Checkpoint, Entry, FORMAT, Header};

const LOG: &str = "log";
const CHECKPOINTS: &str = "checkpoints";
const LABEL: &str = "ebbtide-warehouse.txt";
const MOST_READS_AT_ONCE: u64 = 32;
/// How often an entry is sent while it is neither known to be there nor known to have lost.
const SENDS: u32 = 5;
const SEND_PAUSE: Duration = Duration::from_millis(100);

pub struct Log(pub Folder);

impl Log {
    /// The newest catalog. Reading makes no file and no folder.
    pub async fn load(&self) -> Result<Catalog> {
        let checkpoint = match self.checkpoints().await?.last() {
            Some(&version) => self.read::<Checkpoint>(CHECKPOINTS, version).await?,
            None => None,
        };
        let start = checkpoint.map(|it| Arc::unwrap_or_clone(it.catalog)).unwrap_or_default();
        // Listed first, so that whatever it shows must be reached by reading on.
        let (log, after) = (self.0.file(LOG)?, self.0.file(&name(LOG, start.version))?);
        let listed = self.0.store().list_with_offset(Some(&log), &after);
        let listed: Vec<_> = listed.try_collect().await.map_err(|it| self.0.unreadable(it))?;
        let newest = listed.iter().filter_map(|it| number(it.location.filename()?)).max();
        let catalog = self.follow(&start).await?.unwrap_or(start);
        match newest > Some(catalog.version) {
            true => Err(self.damaged(&name(LOG, catalog.version + 1), "it is missing")),
            false => Ok(catalog),
        }
    }

    /// The newest catalog, unless that is `known`, which costs one look at a missing file.
    pub async fn follow(&self, known: &Catalog) -> Result<Option<Catalog>> {
        let (mut newer, mut next, mut at_once) = (None::<Catalog>, known.version + 1, 1);
        loop {
            let entries = (next..next + at_once).map(|version| self.read::<Entry>(LOG, version));
            for entry in try_join_all(entries).await? {
                let Some(entry) = entry else { return Ok(newer) };
                let applied = newer.get_or_insert_with(|| known.clone()).apply(entry);
                applied.ok_or_else(|| self.damaged(&name(LOG, next), "it fits no catalog"))?;
                next += 1;
            }
            at_once = MOST_READS_AT_ONCE.min(at_once * 2);
        }
    }

    /// Refuses to go on from a catalog that is not of this log.
    pub async fn confirm(&self, known: &Catalog) -> Result<()> {
        if known.version == 0 {
            return Ok(());
        }
        let entry = self.read::<Entry>(LOG, known.version).await?;
        if entry.is_none_or(|entry| entry.id != known.entry) {
            let message = format!("the warehouse {} was removed or replaced", self.0);
            return Err(refuse(Kind::Conflict, format!("{message}: restart the planner")));
        }
        Ok(())
    }

    /// Returns whether `entry` became `version`, or another did.
    pub async fn append(&self, version: u64, entry: &Entry) -> Result<bool> {
        let (name, bytes, mut sends) = (name(LOG, version), Bytes::from(json(entry)?), 0);
        loop {
            let Err(cause) = self.create(&name, bytes.clone()).await? else { return Ok(true) };
            // Even "it exists" may be the answer to a second try of a first that went through.
            let found = self.read::<Entry>(LOG, version).await;
            sends += 1;
            match found {
                Ok(Some(found)) => return Ok(found.id == entry.id),
                _ if sends < SENDS => tokio::time::sleep(SEND_PAUSE * sends).await,
                Ok(None) if self.0.local().is_some() => return Err(self.0.unwritable(cause)),
                _ => {
                    let doubt = "the statement may or may not have taken effect";
                    let message = format!("cannot write to {}: {doubt}: {cause}", self.0);
                    return Err(refuse(Kind::Unavailable, message));
                }
            }
        }
    }

    /// Labels the warehouse, and refuses a store that would let two planners take one number.
    pub async fn prepare(&self) -> Result<()> {
        let text = Bytes::from("An Ebbtide warehouse. Copy it whole, and change nothing in it.\n");
        for _ in 0..2 {
            match self.create(LABEL, text.clone()).await? {
                Ok(()) => {}
                Err(Error::AlreadyExists { .. }) => return Ok(()),
                Err(cause) => return Err(self.0.unwritable(cause)),
            }
        }
        let message = format!("{} cannot be a warehouse: it ignores conditional writes", self.0);
        Err(refuse(Kind::Unsupported, message))
    }

    /// Saves later starts from reading the log up to here.
    pub async fn checkpoint(&self, catalog: Arc<Catalog>) -> Result<()> {
        let file = name(CHECKPOINTS, catalog.version);
        self.0.put(&file, json(&Checkpoint { format: FORMAT, catalog })?).await?;
        let older = self.checkpoints().await?.into_iter().rev().skip(2);
        self.0.delete(older.map(|version| name(CHECKPOINTS, version)).collect()).await
    }

    /// Oldest first.
    async fn checkpoints(&self) -> Result<Vec<u64>> {
        let names = self.0.child(CHECKPOINTS)?.list().await?;
        let mut versions: Vec<_> = names.iter().filter_map(|name| number(name)).collect();
        versions.sort_unstable();
        Ok(versions)
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<Result<(), Error>> {
        let path = self.0.file(name)?;
        Ok(self.0.store().put_opts(&path, bytes.into(), PutMode::Create.into()).await.map(drop))
    }

    async fn read<T: DeserializeOwned>(&self, folder: &str, version: u64) -> Result<Option<T>> {
        let name = name(folder, version);
        let path = self.0.file(&name)?;
        let bytes = match self.0.store().get(&path).and_then(|found| found.bytes()).await {
            Ok(bytes) => bytes,
            Err(Error::NotFound { .. }) => return Ok(None),
            Err(cause) => return Err(self.0.unreadable(cause)),
        };
        let damaged = |cause: serde_json::Error| self.damaged(&name, cause);
        let Header { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if format > FORMAT {
            let message = format!(
                "the warehouse {} has format {format}, and Ebbtide {VERSION} reads only up to \
                 format {FORMAT}: use a newer release",
                self.0
            );
            return Err(refuse(Kind::Unsupported, message));
        }
        serde_json::from_slice(&bytes).map(Some).map_err(damaged)
    }

    fn damaged(&self, name: &str, cause: impl std::fmt::Display) -> DataFusionError {
        refuse(Kind::BadData, format!("the warehouse {} is damaged at {name}: {cause}", self.0))
    }
}

fn name(folder: &str, version: u64) -> String {
    format!("{folder}/{version:020}.json")
}

fn number(name: &str) -> Option<u64> {
    name.strip_suffix(".json").filter(|digits| digits.len() == 20)?.parse().ok()
}

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| internal_datafusion_err!("{cause}"))
}
