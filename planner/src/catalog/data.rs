//! `--data`: each file or folder in it is a read-only table of that name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::TableType;
use ebbtide_engine::error::refuse;
use ebbtide_engine::table::listing::{self, Glob, below, is_hidden};
use ebbtide_engine::table::{Declared, Files, Format, LOCAL, Source};
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use parking_lot::Mutex;

use super::Places;
use ebbtide_engine::table::Place;

/// An object store lists this many files in one answer.
const PAGE: usize = 1000;

pub struct DataFolder {
    root: Option<Root>,
    files: Arc<Files>,
    latest: Mutex<Arc<Look>>,
}

struct Root {
    place: Place,
    store: Arc<dyn ObjectStore>,
    places: Arc<Places>,
    /// Whether one request may list all of it, which saves a round trip for each table.
    fits_a_page: AtomicBool,
}

/// What the folder held at one time.
#[derive(Default)]
struct Look {
    began: Option<Instant>,
    entries: BTreeMap<String, Entry>,
    /// Every file at any depth, if they were listed too.
    all: Option<Vec<ObjectMeta>>,
}

enum Entry {
    File(ObjectMeta),
    Folder(Path),
    /// Several entries have this name.
    Ambiguous,
}

impl DataFolder {
    pub async fn open(
        data: Option<&str>,
        places: Arc<Places>,
        files: Arc<Files>,
    ) -> Result<Arc<Self>> {
        let root = match data {
            Some(data) => Some(Root::open(data, places, &files).await?),
            None => None,
        };
        let folder = Self { root, files, latest: Mutex::default() };
        folder.refresh().await?;
        Ok(Arc::new(folder))
    }

    /// Looks again at which tables there are. Each statement does, so none sees a stale list.
    pub async fn refresh(&self) -> Result<()> {
        let Some(root) = &self.root else { return Ok(()) };
        let look = root.look().await?;
        let mut latest = self.latest.lock();
        // A look that began earlier may end later.
        if look.began > latest.began {
            *latest = Arc::new(look);
        }
        Ok(())
    }
}

impl Root {
    async fn open(data: &str, places: Arc<Places>, files: &Files) -> Result<Self> {
        if std::path::Path::new(data).is_file() {
            let message = format!("--data takes a folder of tables, and {data} is a file");
            return Err(refuse(Kind::Invalid, message));
        }
        let place = Place::find(data)?;
        if let Some(Err(cause)) = place.local().map(std::fs::metadata) {
            return Err(refuse(Kind::Invalid, format!("cannot use {data}: {cause}")));
        }
        let store = files.store(&place.store)?;
        listing::check_above(data, store.as_ref(), &place.path.clone().join("table")).await?;
        Ok(Self { fits_a_page: (place.store != LOCAL).into(), place, store, places })
    }

    async fn look(&self) -> Result<Look> {
        let (began, root, mut all) = (Instant::now(), &self.place.path, None);
        if self.fits_a_page.load(Relaxed) {
            let page: Vec<_> = self.store.list(Some(root)).take(PAGE).try_collect().await?;
            all = Some(page).filter(|page| page.len() < PAGE);
            self.fits_a_page.store(all.is_some(), Relaxed);
        }
        let (mut files, mut folders) = (Vec::new(), BTreeSet::new());
        for meta in all.iter().flatten() {
            match below(root, &meta.location)[..] {
                [] => {}
                [_] => files.push(meta.clone()),
                [folder, ..] => drop(folders.insert(Path::parse(format!("{root}/{folder}"))?)),
            }
        }
        if all.is_none() {
            let listing = self.store.list_with_delimiter(Some(root)).await?;
            (files, folders) = (listing.objects, listing.common_prefixes.into_iter().collect());
        }
        // Some tools mark a folder with an empty object of its name.
        files.retain(|meta| meta.size > 0 || !folders.contains(&meta.location));
        folders.retain(|path| !self.places.in_warehouse(&self.place.store, path));
        files.retain(|meta| !self.places.in_warehouse(&self.place.store, &meta.location));
        Ok(Look { began: Some(began), entries: entries(files, folders), all })
    }

    /// The data files below a table's folder.
    async fn list(&self, table: &str, folder: &Path, look: &Look) -> Result<Vec<ObjectMeta>> {
        let mut all: Vec<_> = match &look.all {
            Some(all) => {
                all.iter().filter(|it| it.location.prefix_matches(folder)).cloned().collect()
            }
            None => self.store.list(Some(folder)).try_collect().await?,
        };
        all.retain(|meta| !self.places.in_warehouse(&self.place.store, &meta.location));
        let files = listing::data_files(table, folder, &Glob::default(), &all)?;
        if files.is_empty() {
            let message = format!("the folder of table {table} has no data files");
            return Err(refuse(Kind::NotFound, message));
        }
        Ok(files)
    }
}

fn entries(files: Vec<ObjectMeta>, folders: BTreeSet<Path>) -> BTreeMap<String, Entry> {
    // The lowest rank has a name, so that `orders.csv` does not hide the `orders.parquet` beside it.
    let files = files.into_iter().filter_map(|meta| {
        let name = meta.location.filename()?;
        let (stem, rank) = match Format::split(name) {
            Some((stem, format)) => (stem, u8::from(format != Format::Parquet)),
            None => (name.rsplit_once('.').map_or(name, |(stem, _)| stem), 2),
        };
        Some((stem.to_owned(), rank, Entry::File(meta)))
    });
    let folders = folders.into_iter().filter_map(|path| {
        let name = path.filename()?;
        Some((
            Format::split(name).map_or(name, |(stem, _)| stem).to_owned(),
            0,
            Entry::Folder(path),
        ))
    });
    let mut entries = BTreeMap::<String, (u8, Entry)>::new();
    for (name, rank, entry) in files.chain(folders).filter(|it| !is_hidden(&it.0)) {
        match entries.get(&name) {
            Some((best, _)) if *best < rank => None,
            Some((best, _)) if *best == rank => entries.insert(name, (rank, Entry::Ambiguous)),
            _ => entries.insert(name, (rank, entry)),
        };
    }
    entries.into_iter().map(|(name, (_, entry))| (name, entry)).collect()
}

impl Look {
    /// SQL lowers unquoted names, so `orders` also finds `Orders.parquet`.
    fn entry(&self, name: &str) -> Option<(&String, &Entry)> {
        let other_case = || self.entries.iter().find(|(it, _)| it.to_lowercase() == name);
        self.entries.get_key_value(name).or_else(other_case)
    }
}

impl fmt::Debug for DataFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DataFolder")
    }
}

#[async_trait]
impl SchemaProvider for DataFolder {
    fn table_names(&self) -> Vec<String> {
        self.latest.lock().entries.keys().cloned().collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.latest.lock().entry(name).is_some()
    }

    /// Listing the tables reads no footer, so one corrupt file does not hide the others.
    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let look = self.latest.lock().clone();
        let (Some(root), Some((name, entry))) = (&self.root, look.entry(name)) else {
            return Ok(None);
        };
        let (folder, listing) = match entry {
            Entry::File(meta) => (None, vec![meta.clone()]),
            Entry::Folder(folder) => (Some(folder.clone()), root.list(name, folder, &look).await?),
            Entry::Ambiguous => {
                let message = format!("more than one file or folder is named {name}");
                return Err(refuse(Kind::Invalid, message));
            }
        };
        let (store, declared) = (root.place.store.clone(), Declared::default());
        Ok(Some(self.files.table(name, Source { store, root: folder, listing, declared }).await?))
    }
}
