//! Fills a folder of a bucket, which has no locks and no renames.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::task::block_in_place;

use super::folder::{MARKER, check_marker};
use super::generate;
use super::table::TABLES;

pub struct Bucket {
    pub store: Arc<dyn ObjectStore>,
    pub folder: Path,
}

impl Bucket {
    /// The marker goes first and each table appears whole, so a second run finishes a cut one.
    pub async fn fill(&self, scale: f64) -> anyhow::Result<()> {
        let mut missing = Vec::new();
        for name in TABLES.iter().map(|table| table.file_name()) {
            if found(self.store.head(&self.path(&name)).await)?.is_none() {
                missing.push(name);
            }
        }
        let marker = self.path(MARKER);
        if let Some(held) = found(self.store.get(&marker).await)? {
            check_marker(&String::from_utf8_lossy(&held.bytes().await?), scale)?;
        } else {
            let is_empty = missing.len() == TABLES.len();
            ensure!(is_empty, "it holds other tables of these names; choose another folder");
            self.store.put(&marker, format!("{scale}\n").into()).await?;
        }
        if missing.is_empty() {
            return Ok(());
        }
        let made = tempfile::tempdir()?;
        block_in_place(|| generate(made.path(), scale))?;
        for name in missing {
            self.upload(made.path().join(&name), &name).await?;
            tracing::info!("wrote {name}");
        }
        Ok(())
    }

    async fn upload(&self, file: PathBuf, name: &str) -> std::io::Result<()> {
        let mut object = BufWriter::new(self.store.clone(), self.path(name));
        tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut object).await?;
        object.shutdown().await
    }

    fn path(&self, name: &str) -> Path {
        self.folder.clone().join(name)
    }
}

fn found<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
