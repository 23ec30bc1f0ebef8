//! A folder that is written to, on a disk or in a bucket. What it acknowledges is durable.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, fs, io};

use datafusion::common::{DataFusionError, Result};
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::task::spawn_blocking;

use crate::error::{refuse, store_error_kind};
use crate::table::{Files, LOCAL, Place, display};

#[derive(Clone)]
pub struct Folder {
    url: Arc<str>,
    store: Arc<dyn ObjectStore>,
    path: Path,
}

impl Folder {
    /// `path` within the store at `url`. It need not exist.
    pub fn open(url: &str, path: &str, files: &Files) -> Result<Self> {
        let store = match url {
            LOCAL => Arc::new(LocalFileSystem::new().with_fsync(true)),
            _ => files.store(url)?,
        };
        Ok(Self { url: url.into(), store, path: Path::parse(path)? })
    }

    pub fn at(place: &Place, files: &Files) -> Result<Self> {
        Self::open(&place.store, place.path.as_ref(), files)
    }

    pub fn store_url(&self) -> &str {
        &self.url
    }

    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where it is on this machine, unless it is in a bucket.
    pub fn local(&self) -> Option<PathBuf> {
        (*self.url == *LOCAL).then(|| display(LOCAL, &self.path).into())
    }

    /// `name` may have several parts, and is taken as it is.
    pub fn file(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.path))?)
    }

    pub fn child(&self, name: &str) -> Result<Self> {
        Ok(Self { path: self.file(name)?, ..self.clone() })
    }

    pub async fn find(&self, name: &str) -> Result<Option<ObjectMeta>> {
        match self.store.head(&self.file(name)?).await {
            Ok(meta) => Ok(Some(meta)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.unreadable(cause)),
        }
    }

    pub async fn has(&self, name: &str) -> Result<bool> {
        Ok(self.find(name).await?.is_some())
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let put = self.store.put(&self.file(name)?, bytes.into()).await;
        put.map(drop).map_err(|cause| self.unwritable(cause))
    }

    /// The names of all that is below it. On a disk that includes what a store's own listing
    /// hides: half-written files and empty folders. No link is followed.
    pub async fn list(&self) -> Result<Vec<String>> {
        if let Some(root) = self.local() {
            let names = spawn_blocking(move || walk(&root)).await.map_err(io::Error::from)?;
            return names.map_err(|cause| self.unreadable(cause));
        }
        let name = |meta: ObjectMeta| {
            let parts = meta.location.prefix_match(&self.path).into_iter().flatten();
            String::from(Path::from_iter(parts))
        };
        let names: Result<Vec<_>, _> =
            self.store.list(Some(&self.path)).map_ok(name).try_collect().await;
        let names = names.map_err(|cause| self.unreadable(cause))?;
        Ok(names.into_iter().filter(|name| !name.is_empty()).collect())
    }

    /// Deletes those of `names` that are there, and the folders below this one that it empties.
    pub async fn delete(&self, names: Vec<String>) -> Result<()> {
        if let Some(root) = self.local() {
            let delete = move || names.iter().try_for_each(|name| remove(&root, name));
            let deleted = spawn_blocking(delete).await.map_err(io::Error::from)?;
            return deleted.map_err(|cause| self.unwritable(cause));
        }
        let paths = names.iter().map(|name| self.file(name)).collect::<Result<Vec<_>>>()?;
        let mut deleted = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            match outcome {
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(cause) => return Err(self.unwritable(cause)),
            }
        }
        Ok(())
    }

    pub fn remove_if_empty(&self) {
        drop(self.local().map(fs::remove_dir));
    }

    pub fn unreadable(&self, cause: impl std::error::Error + 'static) -> DataFusionError {
        refuse(store_error_kind(&cause), format!("cannot read {self}: {cause}"))
    }

    pub fn unwritable(&self, cause: impl std::error::Error + 'static) -> DataFusionError {
        refuse(store_error_kind(&cause), format!("cannot write to {self}: {cause}"))
    }

    pub fn not_shared(&self) -> DataFusionError {
        let message = format!(
            "the write is refused: an executor does not see the same folder as the planner at \
             {self}. Mount one shared folder at that path on every machine, or use a bucket"
        );
        refuse(Kind::Invalid, message)
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&display(&self.url, &self.path))
    }
}

/// Nothing is below a file, or has a name that is too long.
fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename)
}

fn walk(folder: &std::path::Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let below = if entry.file_type()?.is_dir() { walk(&entry.path())? } else { Vec::new() };
        names.extend(below.iter().map(|inner| format!("{name}/{inner}")));
        names.extend(below.is_empty().then_some(name));
    }
    Ok(names)
}

fn remove(root: &std::path::Path, name: &str) -> io::Result<()> {
    let path = root.join(name);
    match fs::remove_file(&path) {
        Err(error) if !is_absent(&error) && !path.is_dir() => {
            return Err(error);
        }
        _ => {}
    }
    // Only an empty folder can be removed so.
    path.ancestors().take_while(|it| *it != root).for_each(|it| drop(fs::remove_dir(it)));
    Ok(())
}
